"""A migration holds every table until it commits. So it must get them without harm, and do nothing that takes long."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

import comind_pg
from comind_pg import ComindError, schema
from comind_pg.store.migrations import revisions, scripts
from scripts import ROOT
from scripts.schema import upgrade_fixture
from scripts.schema.databases import database_at
from tests.support.helpers import eventually

FIRST, HEAD = revisions.numbers()[0], revisions.numbers()[-1]
PREVIOUS = revisions.numbers()[-2]

# The tables that grow with tenants' data, and their indexes. A rewrite gives a relation a new file.
GROWING = """
    SELECT t.oid, t.relname, r.relfilenode, pg_stat_get_xact_numscans(r.oid)
    FROM pg_class t
    JOIN pg_attribute a ON a.attrelid = t.oid AND a.attname = 'tenant'
    JOIN pg_class r ON r.oid = t.oid OR r.oid IN (SELECT indexrelid FROM pg_index WHERE indrelid = t.oid)
    WHERE t.relnamespace = 'comind_private'::regnamespace AND t.relkind = 'r'
"""
WAITING_FOR = "SELECT FROM pg_locks WHERE relation = %s::regclass AND NOT granted AND mode = 'AccessExclusiveLock'"


@pytest.fixture(scope="module")
def populated_url(server_url):
    """The first release's database, with data. Tests roll back what they do to it."""
    with database_at(server_url, FIRST) as url:
        upgrade_fixture.restore(url, ROOT / upgrade_fixture.FOLDER / f"{FIRST}.sql")
        yield url


@pytest.fixture
def old_url(url):
    schema.downgrade(url, to=PREVIOUS)
    return url


def slow_tables(url, *, also=""):
    """Those that the migration, and then more statements, would rewrite, scan or index."""
    with psycopg.connect(url) as connection, connection.transaction(force_rollback=True):
        # Row-level security hides every row from a migration, and an index scan that can find none is not counted.
        connection.execute("SET LOCAL enable_indexscan = off; SET LOCAL enable_bitmapscan = off")
        before = set(connection.execute(GROWING))
        connection.execute(scripts.upgrade(FIRST, HEAD, scripts.Timeouts(), prepares=False))
        connection.execute(revisions.read("sql/session.sql") + also)
        existed = {oid for oid, *_ in before}
        return {name for oid, name, *_ in set(connection.execute(GROWING)) - before if oid in existed}


def test_a_migration_takes_no_longer_with_more_data(populated_url):
    assert slow_tables(populated_url) == set(), 'see "No long locks" in docs/development.md'


@pytest.mark.parametrize(
    "statement",
    [
        "CREATE INDEX ON memories (tenant, speaker)",
        "ALTER TABLE memories ADD CHECK (importance >= 0)",
        "UPDATE memories SET title = 'new'",
        "ALTER TABLE memories ADD chance float8 DEFAULT random()",
        "CREATE TABLE comind_private.copied AS SELECT id FROM memories",
    ],
)
def test_a_slow_statement_is_caught(populated_url, statement):
    assert slow_tables(populated_url, also=statement) == {"memories"}


def test_the_quick_alternatives_pass(populated_url):
    quick = """
        ALTER TABLE memories ADD is_new boolean NOT NULL DEFAULT false;
        ALTER TABLE memories ADD CHECK (importance >= 0) NOT VALID;
        CREATE TABLE comind_private.added (
            tenant text COLLATE "C", id uuid, FOREIGN KEY (tenant, id) REFERENCES memories);
        CREATE INDEX ON added (tenant, id);
    """
    assert slow_tables(populated_url, also=quick) == set()


@pytest.mark.parametrize(("held", "wanted"), [("memories", "turns"), ("turns", "memories")])
def test_a_client_goes_on_while_a_migration_waits_for_it(old_url, admin, held, wanted):
    with ThreadPoolExecutor() as pool, psycopg.connect(old_url) as client:
        client.execute(f"DELETE FROM comind_private.{held}")
        migration = pool.submit(comind_pg.migrate, old_url, lock_timeout=60)
        eventually(lambda: migration.done() or admin.execute(WAITING_FOR, [f"comind_private.{held}"]).rowcount)
        assert not migration.done()
        # Had the migration kept this table while it waits, the two would now deadlock.
        client.execute(f"LOCK comind_private.{wanted} IN ROW EXCLUSIVE MODE NOWAIT")
        client.commit()
        assert migration.result() == HEAD


def test_a_migration_gives_up_on_a_table_that_stays_busy(old_url):
    definition = "SELECT pg_get_functiondef('comind_private.is_tenant_here'::regproc)"
    with psycopg.connect(old_url) as client:
        without_gate = client.execute(definition).fetchone()
        client.execute("SELECT FROM comind_private.turns")
        with pytest.raises(ComindError, match="nothing was changed, since a transaction held a lock for over 300 ms"):
            comind_pg.migrate(old_url, lock_timeout=0.3)
        assert client.execute("SELECT comind.schema_version()").fetchone() == (PREVIOUS,)
        assert client.execute(definition).fetchone() == without_gate
