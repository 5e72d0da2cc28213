"""Row types can gain attributes, and a weight cannot be half declared."""

import psycopg
import pytest

from scripts import ROOT


def run(connection, *scripts):
    for script in scripts:
        connection.execute(script)


def source(name):
    return (ROOT / "sql" / name).read_text(encoding="utf-8")


@pytest.fixture
def scratch(empty_database):
    """A database with only the roles, the schemas and create_constructor."""
    run(empty_database, source("privileged.sql"), source("session.sql"), source("foundation/constructors.sql"))
    return empty_database


def test_a_constructor_fills_a_row_by_name(scratch):
    run(
        scratch,
        "CREATE TYPE comind_private.base AS (a text, later text)",
        "CREATE TYPE comind_private.wider AS (a text, b text, c text, later text)",
        "CALL create_constructor('wider', p_base => 'base')",
    )
    row = scratch.execute("SELECT * FROM make_wider(('A', 'LATER'), c => 'C', b => 'B')").fetchone()
    assert row == ("A", "B", "C", "LATER")
    with pytest.raises(psycopg.errors.UndefinedFunction):
        scratch.execute("SELECT * FROM make_wider(('A', 'LATER'), b => 'B')")


def test_a_type_must_keep_up_with_its_base(scratch):
    run(scratch, "CREATE TYPE comind_private.base AS (a text, later text)")
    run(scratch, "CREATE TYPE comind_private.wider AS (a text, b text)")
    with pytest.raises(psycopg.errors.RaiseException, match="wider must have every attribute of base"):
        scratch.execute("CALL create_constructor('wider', p_base => 'base')")


def test_constructors_are_inlined_and_repeat_no_lookup(admin):
    admin.execute("SET search_path = comind_private")
    query = "EXPLAIN SELECT r.* FROM memories m, shown(ROW(m.*)::memories) s, make_remembered(s, outcome => 'x') r"
    plan = "\n".join(line for (line,) in admin.execute(query))
    assert "Function Scan" not in plan
    assert plan.count(" on unembedded ") == 1


@pytest.mark.parametrize(
    ("before", "added"),
    [("    ('words', ", "    ('novelty', 0, 0, 1, 'New.'),\n"), ("    words float8", "    novelty float8,\n")],
    ids=["only in the table", "only in the type"],
)
def test_a_half_declared_weight_stops_the_build(scratch, before, added):
    with pytest.raises(psycopg.errors.RaiseException, match=r"a weight needs a row .*: novelty"):
        scratch.execute(source("recall/weights.sql").replace(before, added + before))


def test_an_unknown_weight_in_a_shipped_profile_stops_the_build(scratch):
    run(scratch, source("recall/weights.sql"))
    with pytest.raises(psycopg.errors.RaiseException, match="ranking_weights lacks: finalist\n"):
        scratch.execute(source("recall/profiles.sql").replace('"finalists"', '"finalist"', 1))
