"""The privileged step, migrating by command and by psql, and the way back."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

import comind_pg
from comind_pg import Comind, SchemaError, schema
from comind_pg.store import versions
from comind_pg.store.connecting import REQUIRED_REVISION as HEAD
from comind_pg.store.migrations.statements import statements
from tests.support.helpers import eventually
from tests.support.migration_helpers import psql, value

LOCK = "hashtextextended('comind migration', 0)"
SCHEMAS = "SELECT count(*) FROM pg_namespace WHERE nspname LIKE 'comind%'"


def test_a_dba_runs_the_two_scripts_and_later_the_way_back(cli, empty_url, new_role):
    owner, owner_url = new_role(empty_url)
    script = cli("sql").stdout
    assert "CREATE EXTENSION" not in script and "CREATE ROLE %I" not in script
    assert "comind-pg sql --privileged" in psql(owner_url, script, fails=True)
    psql(empty_url, cli("sql", "--privileged", "--owner", owner).stdout)
    psql(owner_url, script + script)
    assert value(owner_url, "SELECT comind.schema_version()") == HEAD == comind_pg.migrate(owner_url)

    psql(owner_url, "SELECT comind.remember('acme', 'kept')")
    back = ["sql", "--from", HEAD, "--to", "base"]
    assert "--drop-data" in psql(owner_url, cli(*back).stdout, fails=True)
    psql(owner_url, cli(*back, "--drop-data").stdout)
    with pytest.raises(SchemaError, match="comind-pg migrate"):
        Comind(owner_url)
    # This owner cannot create a schema, so the downgrade must have left them.
    assert cli("migrate", owner_url, "--to", HEAD).stdout == f"The schema is at revision {HEAD}.\n"
    assert value(empty_url, "SELECT count(*) FROM comind_private.memories") == 0


def test_prepare_admits_the_databases_owner(cli, empty_url, new_role):
    owner, owner_url = new_role(empty_url)
    psql(empty_url, f"ALTER DATABASE {conninfo_to_dict(empty_url)['dbname']} OWNER TO {owner}")
    assert "comind-pg prepare" in cli("migrate", owner_url).stderr
    assert "no role 'o''; --'" in cli("prepare", empty_url, "--owner", "o'; --").stderr
    assert cli("prepare", empty_url).exit_code == cli("migrate", owner_url).exit_code == 0
    assert cli("uninstall", owner_url).exit_code == 0 and value(empty_url, SCHEMAS) == 0


def test_a_deploy_waits_for_another_but_not_for_a_table(cli, url, admin):
    admin.execute(f"SELECT pg_advisory_lock({LOCK})")
    assert "another migration was still running" in cli("migrate", "--wait", 0.02).stderr
    waited = "SELECT FROM pg_locks WHERE locktype = 'advisory' AND waitstart < now() - interval '100 ms'"
    with ThreadPoolExecutor() as pool:
        second = pool.submit(comind_pg.migrate, url, lock_timeout=0.05)
        eventually(lambda: second.done() or admin.execute(waited).rowcount)
        admin.execute(f"SELECT pg_advisory_unlock({LOCK})")
        assert second.result() == HEAD
    with admin.transaction():
        admin.execute("LOCK comind_private.alembic_version")
        assert "held a lock for over 20 ms" in cli("migrate", "--lock-timeout", 0.02).stderr


def test_uninstall_spares_data_until_told_and_the_hosts_objects_always(cli, url, admin, new_role):
    analyst, _ = new_role(url)
    admin.execute("SELECT comind.remember('acme', 'kept')")
    admin.execute("SELECT comind_analytics.grant_analyst(%s, '{acme}')", [analyst])
    assert "would drop data from" in cli("uninstall").stderr
    with pytest.raises(SchemaError, match="memories"):
        schema.downgrade(url, to="base", drop_data="false")

    admin.execute("""
        CREATE VIEW report AS SELECT * FROM comind_analytics.memories;
        CREATE TABLE notes (tenant text, id uuid, copy comind.goal,
            CONSTRAINT noted FOREIGN KEY (tenant, id) REFERENCES comind_private.memories (tenant, id));
        CREATE TABLE comind.lodger ();
        CREATE FUNCTION revision() RETURNS text RETURN comind.schema_version()""")
    refusal = cli("uninstall", "--drop-data").stderr
    for dependent in ("view report", "constraint noted", "column copy", "comind.lodger", "function revision()"):
        assert dependent in refusal
    assert value(url, "SELECT content FROM report") == "kept"

    admin.execute("DROP VIEW report; DROP TABLE notes, comind.lodger; DROP FUNCTION revision")
    assert cli("uninstall", "--drop-data").exit_code == cli("uninstall").exit_code == 0
    left = "SELECT count(*) FROM pg_shdepend JOIN pg_database d ON d.oid = dbid WHERE datname = current_database()"
    assert value(url, SCHEMAS) == value(url, left + " AND refobjid::regrole::text ~ '^(comind_|user_)'") == 0
    assert value(url, "SELECT 'comind_owner'::regrole IS NOT NULL AND '[1]'::vector IS NOT NULL")


def test_a_later_revision_is_not_undone_blindly(cli, url, admin):
    admin.execute("UPDATE comind_private.alembic_version SET version_num = '9999'")
    assert "only a later comind-pg" in cli("downgrade", "--to", "base", "--drop-data").stderr


def test_a_stale_snapshot_cannot_pass_for_an_empty_database(url):
    script = schema.migration_sql(start="head", to="base").replace("READ COMMITTED;", "REPEATABLE READ;", 1)
    with psycopg.connect(url, autocommit=True) as connection, pytest.raises(psycopg.Error, match="read committed"):
        connection.execute(script)


def test_bad_options_are_named(cli):
    for arguments, problem in [
        ("migrate --to 7", "no revision '7'"),
        ("migrate --to base", "comind-pg downgrade"),
        ("migrate --lock-timeout 0", "lock_timeout must be"),
        ("migrate --wait nan", "wait must be"),
        ("sql --to base", "--from"),
        ("sql --owner ann", "goes with"),
        ("sql --privileged --to 0001", "no other option"),
    ]:
        result = cli(*arguments.split())
        assert result.exit_code and problem in result.stderr and not result.stdout


def test_a_server_older_than_those_tested_is_refused_and_a_newer_one_passes(url, admin, monkeypatch):
    major = admin.info.server_version // 10_000
    monkeypatch.setattr(versions, "TESTED_MAJORS", (major + 1, major + 2))
    for step in (schema.prepare, comind_pg.migrate):
        with pytest.raises(SchemaError, match=f"needs PostgreSQL {major + 1} or later, and this server is {major}"):
            step(url)
    monkeypatch.setattr(versions, "TESTED_MAJORS", (major - 1,))
    assert comind_pg.migrate(url) == HEAD


def test_a_script_is_split_only_where_a_statement_ends():
    each = [
        "SELECT 'a;''b', E'\\';', \"c;\" /* ; */;",
        "\n-- it's; here\nDO $x$ BEGIN PERFORM $1, $$;$$; END $x$;",
        " CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT CASE WHEN true THEN 1 END; SELECT 2; END;",
        "\nSELECT 3",
    ]
    assert list(statements("".join(each))) == each
