"""Migrations, and the rules that every table and function must keep."""

import shutil

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

import comind_pg
from comind_pg import Comind, DatabaseError, SchemaError
from comind_pg.testing import HashEmbedder
from scripts import ROOT
from scripts.schema.databases import build_from_source, source_files
from scripts.schema.snapshot import difference, snapshot
from tests.support.helpers import at_once, contents

# The only tables that are not divided by tenant. None holds anything that a user stored.
GLOBAL_TABLES = {"alembic_version", "ranking_weights", "ranking_profiles", "audit_keys", "model_probes"}

TENANT_TABLES = """
    WITH tables AS (
        SELECT c.*, a.attnum AS tenant_column FROM pg_class c
        LEFT JOIN pg_attribute a ON a.attrelid = c.oid AND a.attname = 'tenant' AND a.attnotnull
        WHERE c.relnamespace::regnamespace::text LIKE 'comind%%' AND c.relkind IN ('r', 'p')
            AND c.relname <> ALL (%(global)s)
    ), functions AS (SELECT * FROM pg_proc WHERE pronamespace::regnamespace::text LIKE 'comind%%')
"""

# Each rule: a query for what breaks it, and a change that does break it.
RULES = {
    "tables are private and have a tenant": (
        "SELECT relname FROM tables WHERE tenant_column IS NULL OR relnamespace <> 'comind_private'::regnamespace",
        "CREATE TABLE stray (id int)",
    ),
    "row-level security is forced": (
        "SELECT relname FROM tables t WHERE NOT (relrowsecurity AND relforcerowsecurity)"
        " OR NOT EXISTS (SELECT FROM pg_policy WHERE polrelid = t.oid AND polname = 'one_tenant')",
        "ALTER TABLE memories NO FORCE ROW LEVEL SECURITY",
    ),
    "there is a primary key": (
        "SELECT relname FROM tables t WHERE NOT EXISTS (SELECT FROM pg_index WHERE indrelid = t.oid AND indisprimary)",
        "ALTER TABLE postings DROP CONSTRAINT postings_pkey",
    ),
    "the tenant leads every unique key": (
        "SELECT relname FROM tables t JOIN pg_index ON indrelid = t.oid"
        " WHERE indisunique AND indkey[0] <> tenant_column",
        "CREATE UNIQUE INDEX ON memories (id)",
    ),
    "the tenant leads every foreign key, and none sets null": (
        "SELECT conname FROM tables t JOIN pg_constraint ON conrelid = t.oid WHERE contype = 'f'"
        " AND (conkey[1] <> tenant_column OR confdeltype IN ('n', 'd') OR confupdtype <> 'a')",
        "ALTER TABLE postings ADD FOREIGN KEY (tenant, memory_key)"
        " REFERENCES memories (tenant, key) ON DELETE SET NULL",
    ),
    "there are no triggers": (
        "SELECT tgname FROM tables t JOIN pg_trigger ON tgrelid = t.oid WHERE NOT tgisinternal",
        "CREATE TRIGGER t BEFORE UPDATE ON memories FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()",
    ),
    "no policy has a subquery": (
        "SELECT polname FROM tables t JOIN pg_policy ON polrelid = t.oid"
        " WHERE concat(polqual, polwithcheck) ~ 'SUBLINK'",
        "CREATE POLICY p ON memories USING (tenant = (SELECT 'a'))",
    ),
    "identity columns are bigint, and no column is an enum": (
        "SELECT attname FROM tables t JOIN pg_attribute ON attrelid = t.oid JOIN pg_type y ON y.oid = atttypid"
        " WHERE typtype = 'e' OR attidentity <> '' AND typname <> 'int8'",
        "ALTER TABLE postings ADD n int GENERATED ALWAYS AS IDENTITY",
    ),
    "no function gives an identity column its value, which a shard of Citus would draw anew": (
        "SELECT proname FROM functions WHERE prosrc ~* 'OVERRIDING SYSTEM VALUE'",
        "CREATE FUNCTION f() RETURNS void LANGUAGE plpgsql"
        " AS 'BEGIN INSERT INTO schedule OVERRIDING SYSTEM VALUE SELECT; END'",
    ),
    "a function that reads a row's field, and passes a row on, has a quoted body, or Citus sees a cycle": (
        "SELECT field.objid::regproc FROM tables t"
        " JOIN pg_depend field ON field.classid = 'pg_proc'::regclass AND field.refobjid = t.oid"
        " JOIN pg_depend call ON (call.classid, call.objid) = (field.classid, field.objid)"
        " JOIN functions callee ON callee.oid = call.refobjid"
        " WHERE callee.proargtypes::oid[] && ARRAY(SELECT reltype FROM tables)",
        "CREATE FUNCTION f(m memories) RETURNS text RETURN (m).tier || status_of(m)",
    ),
    "public functions run as the owner, on a pinned path": (
        "SELECT proname FROM functions WHERE pronamespace = 'comind'::regnamespace AND NOT (prosecdef"
        " AND proowner = 'comind_owner'::regrole"
        " AND coalesce(proconfig[1], '') LIKE 'search_path=pg_catalog,%%pg_temp')",
        "ALTER FUNCTION comind.get RESET search_path",
    ),
    "public functions take the tenant first, and are described": (
        "SELECT proname FROM functions WHERE pronamespace = 'comind'::regnamespace"
        " AND (proargnames[1] <> 'tenant' AND proname NOT IN ('register_audit_key', 'record_probe', 'due_tenants',"
        " 'seconds_to_next_job')"
        " AND proname <> 'check_database'"
        " OR obj_description(oid, 'pg_proc') IS NULL)",
        "COMMENT ON FUNCTION comind.get IS NULL",
    ),
    "views run as their reader, and they and their columns are described": (
        "SELECT attname FROM pg_class c JOIN pg_attribute ON attrelid = c.oid"
        " WHERE relnamespace = 'comind_analytics'::regnamespace AND (reloptions @> '{security_invoker=true}'"
        " AND obj_description(c.oid, 'pg_class') <> '' AND col_description(c.oid, attnum) <> '') IS NOT TRUE",
        "ALTER VIEW comind_analytics.turns RESET (security_invoker)",
    ),
    "the application may call the public functions, and reach nothing else": (
        "SELECT proname FROM functions WHERE has_function_privilege('public', oid, 'EXECUTE')"
        " OR has_function_privilege('comind_app', oid, 'EXECUTE') <> (pronamespace = 'comind'::regnamespace)"
        " UNION SELECT relname FROM pg_class WHERE relnamespace::regnamespace::text LIKE 'comind%%'"
        " AND has_table_privilege('comind_app', oid, 'SELECT, INSERT, UPDATE, DELETE')",
        "GRANT EXECUTE ON FUNCTION comind.get TO PUBLIC",
    ),
}


@pytest.mark.parametrize("rule", RULES)
def test_catalogue(admin, rule):
    query, breach = RULES[rule]

    def offenders():
        return admin.execute(TENANT_TABLES + query, {"global": list(GLOBAL_TABLES)}).fetchall()

    assert offenders() == []
    admin.execute("SET search_path = comind_private")
    admin.execute(breach)
    assert offenders() != []


def test_row_security_binds_even_the_owner(db, admin):
    for tenant in "ab":
        db.tenant(tenant).remember(f"of {tenant}")
    powers = "SELECT rolcanlogin OR rolbypassrls OR rolsuper FROM pg_roles WHERE rolname = 'comind_owner'"
    assert admin.execute(powers).fetchone() == (False,)
    admin.execute("SET ROLE comind_owner")
    everything = "SELECT content FROM comind_private.memories"
    assert admin.execute(everything).fetchall() == []
    admin.execute("SET comind.tenant = 'a'")
    assert admin.execute(everything).fetchall() == [("of a",)]
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match="row-level security"):
        admin.execute("UPDATE comind_private.memories SET tenant = 'b'")


def test_the_migrations_build_the_schema_in_the_sql_folder(server_url, url, empty_url):
    build_from_source(empty_url)
    migrated = snapshot(url)
    assert "CREATE FUNCTION comind.recall" in migrated.schema and any("bm25_k1" in row for row in migrated.rows)
    assert difference(server_url, expected=snapshot(empty_url), found=migrated) == "", "run `make schema`"


def test_every_sql_file_is_part_of_the_schema(tmp_path):
    shutil.copytree(ROOT / "sql", tmp_path / "sql")
    assert set(source_files(tmp_path)) == set(tmp_path.glob("sql/*/*.sql")) - set(tmp_path.glob("sql/citus/*"))
    (tmp_path / "sql/autonomy/new_job.sql").touch()
    with pytest.raises(SystemExit, match=r"schema\.sql: sql/autonomy/new_job\.sql"):
        source_files(tmp_path)


def test_a_database_is_never_migrated_unasked(empty_url, empty_database):
    with pytest.raises(SchemaError, match="comind-pg migrate"):
        Comind(empty_url)
    assert empty_database.execute("SELECT to_regnamespace('comind')").fetchone() == (None,)


def test_an_old_schema_names_the_command_and_a_newer_one_works(url, admin):
    admin.execute("UPDATE comind_private.alembic_version SET version_num = '0000'")
    with pytest.raises(SchemaError, match=r"revision 0000.*comind-pg migrate"):
        Comind(url)
    admin.execute("UPDATE comind_private.alembic_version SET version_num = '9999'")
    Comind(url).close()
    assert comind_pg.migrate(url) == "9999"


def test_migrating_again_changes_nothing(empty_url):
    assert len(set(at_once(3, lambda index: comind_pg.migrate(empty_url)))) == 1
    with Comind(empty_url, embedder="none") as db:
        db.tenant("t").remember("kept")
        comind_pg.migrate(empty_url)
        assert db.tenant("t").status().memories == 1


def test_an_ordinary_owner_is_told_what_to_ask_for(empty_url, empty_database, new_role):
    empty_database.autocommit = True
    owner, owner_url = new_role(empty_url)
    empty_database.execute(f"ALTER DATABASE {conninfo_to_dict(empty_url)['dbname']} OWNER TO {owner}")
    for advice, remedy in [
        ("CREATE EXTENSION vector", "CREATE SCHEMA extensions; CREATE EXTENSION vector SCHEMA extensions"),
        (f"GRANT comind_owner TO {owner}", None),
        ("GRANT USAGE ON SCHEMA extensions TO comind_owner", None),
    ]:
        with pytest.raises(SchemaError, match=advice):
            comind_pg.migrate(owner_url)
        empty_database.execute(remedy or advice)
    comind_pg.migrate(owner_url)

    app, app_url = new_role(empty_url)
    with pytest.raises(DatabaseError, match="GRANT comind_app"):
        Comind(app_url)
    empty_database.execute(f"GRANT comind_app TO {app}")
    with Comind(app_url, embedder=HashEmbedder()) as db:
        db.tenant("t").remember("hello")
        assert contents(db.tenant("t").recall("hello", profile="vector_only")) == ["hello"]
