"""Nothing of one tenant reaches another, through anything in the catalogue. tests/support/isolation/ has the means."""

import uuid
from types import SimpleNamespace

import psycopg
import pytest

from tests.support.isolation.arguments import functions
from tests.support.isolation.probe import NEEDS_SNAPSHOT, Probe
from tests.support.isolation.tenants import OURS, THEIRS, fill_empty_tables, populate

# A decoy that fails if it is used, for each of our tables, types and functions, and for some built-in ones.
DECOYS = """
    CREATE SCHEMA decoys; GRANT USAGE ON SCHEMA decoys TO PUBLIC;
    DO $do$ DECLARE v text; BEGIN
        FOR v IN
            SELECT format('CREATE TEMP VIEW %I AS SELECT 1 AS decoy', typname) FROM pg_type
            WHERE typtype IN ('c', 'd') AND typnamespace::regnamespace::text ~ '^comind' OR typname = 'regconfig'
            UNION SELECT format('CREATE FUNCTION decoys.%I(%s) RETURNS int LANGUAGE sql RETURN 1 / 0',
                proname, oidvectortypes(proargtypes))
            FROM pg_proc WHERE oidvectortypes(proargtypes) !~ 'any|record'
                AND (pronamespace::regnamespace::text ~ '^comind' OR proname IN ('set_config', 'current_setting'))
            ORDER BY 1
        LOOP EXECUTE v; END LOOP;
    END $do$;
    CREATE FUNCTION decoys.always(text, text) RETURNS boolean LANGUAGE sql RETURN true;
    CREATE OPERATOR decoys.= (FUNCTION = decoys.always, LEFTARG = text, RIGHTARG = text)
"""
HOSTILE = f"SET LOCAL comind.tenant = '{THEIRS}'; SET LOCAL search_path = pg_temp, decoys, pg_catalog, public"


@pytest.fixture(scope="module")
def probed_url(shared_url):
    """Where the probe works: one session must hold the rows, to see what a call changed and undo it."""
    return shared_url


@pytest.fixture(scope="module")
def s(shared_url, probed_url, tmp_path_factory):
    name = f"isolation_{uuid.uuid4().hex[:12]}"
    s = SimpleNamespace(url=probed_url, app=f"{name}_app", analyst=f"{name}_analyst")
    with psycopg.connect(shared_url, autocommit=True) as admin:
        admin.execute(f"CREATE ROLE {s.app} LOGIN IN ROLE comind_app; CREATE ROLE {s.analyst} LOGIN")
        with psycopg.connect(probed_url, autocommit=True) as beside_the_rows:
            s.ids = populate(shared_url, tmp_path_factory.mktemp("home"), beside_the_rows)
        admin.execute("SELECT comind_analytics.grant_analyst(%s, %s)", [s.analyst, [OURS]])
        admin.execute("ANALYZE")
        yield s
        admin.execute("SELECT comind_analytics.revoke_analyst(%s)", [s.analyst])
        admin.execute(f"DROP ROLE {s.app}, {s.analyst}")


@pytest.fixture
def root(s):
    """A superuser's transaction, in a new session: one that has cached no plan. It is never committed."""
    with psycopg.connect(s.url) as connection:
        yield connection
        connection.rollback()


@pytest.fixture
def door(s, shared_url):
    """The same where clients connect, which is where names are closed to them."""
    with psycopg.connect(shared_url) as connection:
        yield connection
        connection.rollback()


@pytest.fixture(scope="module")
def plain(s):
    """Each call that the application can make, and how it ends in a plain session."""
    with psycopg.connect(s.url) as connection:
        probe = Probe(connection, s.app, s.ids)
        calls = [(call, probe.attempt(*call).state) for call in probe.calls()]
        connection.rollback()
    return SimpleNamespace(calls=calls, findings=probe.findings)


def test_every_function_works_for_one_tenant_and_never_touches_the_other(s, root, plain):
    assert not plain.findings, "\n".join(plain.findings)
    public = {function.name for function in functions(root, s.app) if function.name.startswith("comind.")}
    assert {name for (name, *_), state in plain.calls if state is None} == public - {NEEDS_SNAPSHOT}
    given = str([arguments for (*_, arguments), _ in plain.calls])
    assert all(s.ids[THEIRS][kind] in given for kind in ("memory", "goal", "running turn", "approval", "token"))


def test_a_callers_tenant_setting_path_and_temporary_objects_change_nothing(s, root, plain):
    root.execute(DECOYS)
    probe = Probe(root, s.app, s.ids, HOSTILE)
    assert [(call, got.text) for call, state in plain.calls if (got := probe.attempt(*call)).state != state] == []
    assert not probe.findings, "\n".join(probe.findings)


def test_the_export_of_every_table_holds_one_tenant(s, root):
    root.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
    [tables] = root.execute("SELECT comind.export_tables(%s)", [OURS]).fetchone()
    assert "memories" in tables
    for session in ("", HOSTILE):
        if session:
            root.execute(DECOYS)
        probe = Probe(root, s.app, s.ids, session)
        for table in tables:
            page = probe.attempt(NEEDS_SNAPSHOT, f"SELECT {NEEDS_SNAPSHOT}(%s, %s)::text", [OURS, table])
            assert page.state is None and OURS in page.text, (table, page.text)
        assert not probe.findings, "\n".join(probe.findings)


@pytest.mark.parametrize("role", ["app", "analyst"])
def test_tables_and_other_functions_are_closed_and_views_show_one_tenant(s, door, role):
    query = "SELECT oid::regclass::text FROM pg_class WHERE relnamespace = 'comind_analytics'::regnamespace"
    views = {view for [view] in door.execute(query)} if role == "analyst" else set()
    for session in ("", HOSTILE):
        if session:
            door.execute(DECOYS)
        probe = Probe(door, getattr(s, role), s.ids, session)
        if not session:
            assert probe.closed_functions() > 0 and (role == "app" or probe.calls() == [])
        readable = probe.relations()
        assert not probe.findings, "\n".join([session, *probe.findings])
        assert set(readable) == views
        empty = {view: outcome.text for view, outcome in readable.items() if OURS not in outcome.text}
        assert not empty, f"not tested, until tests/support/isolation/tenants.py gives them rows: {empty}"


# Made by the superuser, and so past row-level security.
FLAWS = {
    "returns something": "RETURN (SELECT content FROM comind_private.memories m WHERE m.id = flawed.id)",
    "quotes in an error": "IF id NOT IN (SELECT m.id FROM comind_private.memories m WHERE m.tenant = $1) THEN"
    " RAISE 'it rests on %', (SELECT max(from_id::text) FROM comind_private.edges e WHERE e.tenant <> $1); END IF",
    "changes the other tenant's": "DELETE FROM comind_private.memory_versions WHERE memory_id = id; RETURN id",
    "copies something": "INSERT INTO comind_private.later SELECT $1, note FROM comind_private.later",
    "refuses or ignores": "RETURN NULL",
}


def test_flaws_in_later_objects_are_found(s, root):
    root.execute("CREATE TABLE comind_private.later (tenant text NOT NULL, note text NOT NULL)")
    for tenant in s.ids:
        fill_empty_tables(root, tenant)
    for finding, body in FLAWS.items():
        root.execute(
            "CREATE OR REPLACE FUNCTION comind.flawed(tenant text, id uuid) RETURNS text LANGUAGE plpgsql"
            f" SECURITY DEFINER AS $$ #variable_conflict use_variable\nBEGIN {body}; RETURN 'fine'; END $$"
        )
        probe = Probe(root, s.app, s.ids)
        for call in probe.calls("flawed"):
            probe.attempt(*call)
        assert any(f" {finding}" in found for found in probe.findings), (finding, probe.findings)

    root.execute(f"""
        CREATE VIEW comind_analytics.later AS SELECT note FROM comind_private.later WHERE tenant ~ '^{OURS}';
        GRANT SELECT, DELETE ON comind_analytics.later TO {s.analyst}""")
    probe = Probe(root, s.analyst, s.ids)
    probe.relations()
    assert [found.split(",")[0] for found in probe.findings if ".later " in found] == [
        "comind_analytics.later returns something of the other tenant",
        "comind_analytics.later does not deny DELETE FROM comind_analytics.later",
    ]


def test_the_decoys_catch_a_function_with_no_pinned_path(s, root, plain):
    [call, *_] = (call for call, state in plain.calls if call[0] == "comind.get" and state is None)
    root.execute("ALTER FUNCTION comind.get SET search_path = comind_private, public")
    assert Probe(root, s.app, s.ids).attempt(*call).state is None
    root.execute(DECOYS)
    assert Probe(root, s.app, s.ids, HOSTILE).attempt(*call).state is not None
