"""The rewriting of the functions for a shard of Citus, which one server is enough to check."""

import psycopg
import pytest
from psycopg.types.json import Jsonb

from comind_pg.store.migrations.revisions import read

# Each statement, and what it becomes in shard 7.
EXAMPLES = {
    "SELECT m.id INTO v FROM memories m JOIN comind_private.edges e ON true, turns t": (
        "SELECT m.id INTO v FROM memories_7 m JOIN edges_7 e ON true, turns_7 t"
    ),
    "INSERT INTO edges SELECT v.* ON CONFLICT ON CONSTRAINT edges_pkey DO NOTHING RETURNING to_jsonb(edges)": (
        "INSERT INTO edges_7 AS edges SELECT v.* ON CONFLICT ON CONSTRAINT edges_pkey_7 DO NOTHING "
        "RETURNING to_jsonb(edges)"
    ),
    "DELETE FROM edges e USING memories m": "DELETE FROM edges_7 e USING memories_7 m",
    "UPDATE model_probes p SET at = (SELECT 1 FROM ranking_weights)": (
        "UPDATE model_probes p SET at = (SELECT 1 FROM ranking_weights_7 AS ranking_weights)"
    ),
    "v := (SELECT m FROM memories m)": "v := (SELECT ROW(m.*)::comind_private.memories FROM memories_7 m)",
    "PERFORM FROM comind_analytics.turns t": "PERFORM FROM comind_private_7.view_of_turns() t",
    "PERFORM comind.get(v), settings_of(v), digest(v)": (
        "PERFORM comind_7.get(v), comind_private_7.settings_of(v), digest(v)"
    ),
}
UNCHANGED = [
    "SELECT NULL::memories, 1 AS turns INTO memories, turns",
    "v := v IS DISTINCT FROM goals OR f(v, vectors, goals => goals)",
    "WITH turns AS (SELECT 1) SELECT * INTO v FROM turns t",
    "v := 'it''s FROM memories m' || E'\\' FROM memories m' -- it's FROM memories m\n",
]
NAMES = """
    SELECT jsonb_object_agg(name, name || %s) FROM (
        SELECT oid::regclass::text FROM pg_class WHERE relnamespace = 'comind_private'::regnamespace AND relkind = 'r'
        UNION SELECT conname FROM pg_constraint WHERE connamespace = 'comind_private'::regnamespace) names (name)
"""
SCHEMAS = {"comind": "comind_7", "comind_private": "comind_private_7"}
# A table's alias, alone, as an argument of one of our functions. An alias may be used again for something else.
BARE_ROWS = """
    SELECT DISTINCT argument.routine::regproc::text, argument.word
    FROM relation_names n
    JOIN mentions USING (routine, place)
    JOIN tokens argument ON (argument.routine, argument.statement, argument.word) = (n.routine, n.statement, n.after)
    WHERE argument.after IN (',', ')')
        AND (argument.before IN (',', '>')
            OR (argument.routine, argument.place - 1) IN (SELECT routine, place FROM calls))
        AND NOT EXISTS (
            SELECT FROM tokens other
            WHERE (other.routine, other.statement, other.word) = (n.routine, n.statement, n.after)
                AND other.before = ')')
"""


@pytest.fixture(scope="module")
def rewritten(shared_url):
    """A transaction that holds the templates of the schema, of the examples, and of a function with a bare row."""
    with psycopg.connect(shared_url) as admin:
        admin.execute("SET LOCAL search_path = pg_catalog; SET LOCAL check_function_bodies = off")
        bodies = {f"example_{number}": each for number, each in enumerate([*EXAMPLES, *UNCHANGED])}
        for name, body in (bodies | {"example_of_a_bare_row": "PERFORM shown(m) FROM memories m"}).items():
            admin.execute(
                f"CREATE FUNCTION comind_private.{name}() RETURNS void LANGUAGE plpgsql"
                f" AS $$BEGIN PERFORM wake(''); <{body}>; END$$"
            )
        admin.execute(read("sql/citus/rewrite.sql"))
        yield admin
        admin.rollback()


def copies(admin, suffix, pattern):
    [names] = admin.execute(NAMES, [suffix]).fetchone()
    query = "SELECT pg_temp.filled(statement, %s) FROM templates JOIN routines USING (id) WHERE name ~ %s"
    return [statement for [statement] in admin.execute(query, [Jsonb(names | SCHEMAS), pattern])]


@pytest.mark.parametrize("number, given", list(enumerate([*EXAMPLES, *UNCHANGED])))
def test_only_tables_and_what_leads_to_them_are_renamed(rewritten, number, given):
    [statement] = copies(rewritten, "_7", f"^example_{number}$")
    [body] = rewritten.execute(f"SELECT {statement.partition(' AS ')[2]}").fetchone()
    found = body[body.index("<") + 1 : body.rindex(">")]
    for table in ("memories", "edges", "turns", "ranking_weights"):
        found = found.replace(f"comind_private.{table}_7", f"{table}_7")
    assert found == EXAMPLES.get(given, given)


def test_every_copy_compiles(rewritten):
    # The tables stand for their own shards.
    statements = copies(rewritten, "", "^(?!example_)")
    with rewritten.transaction(force_rollback=True):
        rewritten.execute("CREATE SCHEMA comind_7; CREATE SCHEMA comind_private_7")
        rewritten.execute("SET LOCAL search_path = pg_catalog, comind_private, public")
        for checks in ("off", "on"):
            rewritten.execute(f"SET LOCAL check_function_bodies = {checks}")
            for statement in statements:
                rewritten.execute(statement)
        uncopied = """
            SELECT proname FROM pg_proc WHERE pronamespace = 'comind'::regnamespace AND proargnames[1] = 'tenant'
            EXCEPT SELECT proname FROM pg_proc WHERE pronamespace = 'comind_7'::regnamespace"""
        assert rewritten.execute(uncopied).fetchall() == []


def test_a_tables_row_is_passed_as_a_row_constructor(rewritten):
    """Write `ROW(m.*)`. A bare `m` has the shard's type, which no function takes."""
    assert rewritten.execute(BARE_ROWS).fetchall() == [("comind_private.example_of_a_bare_row", "m")]
