"""A real coordinator with two workers. tests/support/cluster.py runs the other files on it."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

import comind_pg
from benchmarks.faults.long_transaction import writers_behind
from comind_pg import Comind, ConfigurationError, DatabaseError, InvalidInputError, SchemaError, schema
from comind_pg.store.migrations.revisions import numbers, read
from comind_pg.testing import HashEmbedder
from tests.conftest import url_for
from tests.sql.test_schema import GLOBAL_TABLES
from tests.support import cluster
from tests.support.cluster import on_cluster
from tests.support.helpers import ScriptedEmbedder, at_once, columns_holding, contents, eventually, notes

PLACEMENT = """
    SELECT s.shardid, s.nodename, s.nodeport FROM pg_dist_shard_placement s
    WHERE s.shardid = get_shard_id_for_distribution_column('comind_private.vectors', %s::text)
"""


def home_of(admin, tenant):
    shard, host, port = admin.execute(PLACEMENT, [tenant]).fetchone()
    return shard, {"host": host, "port": port}


def one_on_each_worker(admin):
    return list({home_of(admin, f"t{number}")[1]["port"]: f"t{number}" for number in range(20)}.values())


def test_a_database_without_citus_says_so(migrated_database, cli, monkeypatch):
    result = cli("citus", "distribute", url_for(migrated_database))
    assert (result.exit_code, "this database has no Citus" in result.stderr) == (1, True)
    monkeypatch.delenv("COMIND_DATABASE_URL")
    with pytest.raises(ConfigurationError, match="embedded database has no Citus"):
        schema.distribute()


@on_cluster
def test_tables_and_functions_are_placed_by_the_catalogue(admin):
    tables = admin.execute("""
        SELECT c.relname, t.citus_table_type, t.distribution_column, t.colocation_id
        FROM pg_class c LEFT JOIN citus_tables t ON t.table_name = c.oid
        WHERE c.relnamespace = 'comind_private'::regnamespace AND c.relkind = 'r'""").fetchall()
    [group] = {row[3] for row in tables if row[0] == "memories"}
    assert {row[1:] for row in tables if row[0] not in GLOBAL_TABLES} == {("distributed", "tenant", group)}
    assert {row[0] for row in tables if row[1] == "reference"} == GLOBAL_TABLES
    functions = admin.execute("""
        SELECT DISTINCT o.colocationid, o.distribution_argument_index, o.force_delegation
        FROM pg_proc p LEFT JOIN pg_dist_object o ON o.classid = 'pg_proc'::regclass AND o.objid = p.oid
        WHERE p.pronamespace = 'comind'::regnamespace AND p.proargnames[1] = 'tenant'""").fetchall()
    assert functions == [(group, 0, True)]
    assert len(one_on_each_worker(admin)) == 2


@on_cluster
def test_a_worker_allows_no_more_than_the_coordinator(admin):
    rights = """
        SELECT r, concat(oid::regprocedure, proowner::regrole) FROM pg_proc, unnest('{public,comind_app}'::text[]) r
        WHERE pronamespace::regnamespace::text ~ '^comind' AND has_function_privilege(r, oid, 'EXECUTE')
        UNION SELECT r || ' ' || p, relname FROM pg_class, unnest('{public,comind_app,comind_owner}'::text[]) r,
            unnest('{SELECT,UPDATE,DELETE,TRUNCATE}'::text[]) p
        WHERE oid IN (SELECT logicalrelid FROM pg_dist_partition) AND has_table_privilege(r, oid, p)"""
    for worker in cluster.nodes()[1:]:
        with psycopg.connect(cluster.url_at(admin.info.dbname, worker)) as connection:
            assert set(connection.execute(rights)) == set(admin.execute(rights)) != set()
    may_delete = "SELECT has_table_privilege('comind_owner', '%s', 'DELETE')"
    shards = admin.execute("SELECT result FROM run_command_on_shards('comind_private.audit_events', %s)", [may_delete])
    assert shards.fetchall() == [("f",)] * cluster.SHARDS


@on_cluster
def test_a_call_is_one_statement_on_one_worker(db, url, admin):
    for tenant in one_on_each_worker(admin):
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute("SET citus.log_remote_commands = on")
            mind, sent = db.tenant(tenant).using(connection), []
            connection.add_notice_handler(lambda n, sent=sent: sent.append((n.message_primary, n.message_detail)))
            mind.remember("Ann keeps bees")
            sent.clear()
            assert contents(mind.recall("bees")) == ["Ann keeps bees"]
        [(statement, server)] = sent
        assert "comind.recall(" in statement and f":{home_of(admin, tenant)[1]['port']} " in server


@on_cluster
def test_a_worker_asks_citus_only_where_the_tenant_is(db, admin):
    with psycopg.connect(cluster.url_at(admin.info.dbname, home_of(admin, "acme")[1]), autocommit=True) as worker:
        mind, planned = db.tenant("acme").using(worker), []
        source = mind.remember("I keep bees")
        worker.execute("SET citus.log_local_commands = on")
        worker.add_notice_handler(lambda notice: planned.append(notice.message_primary))
        mind.conclude("FACT", "Ann keeps bees", sources=[mind.remember("I have three hives").id, source.id])
        assert mind.recall("bees") and mind.brief("bees").memories and mind.stats().memories == 3
        assert mind.forget(source.id).derived
    assert planned and all("pg_postmaster_start_time()" in query for query in planned)


@on_cluster
def test_a_call_needs_no_other_worker(db, admin):
    here, there = one_on_each_worker(admin)
    mind = db.tenant(here)
    with psycopg.connect(cluster.url_at(admin.info.dbname, home_of(admin, there)[1]), autocommit=True) as other:
        before = other.execute("SELECT clock_timestamp()").fetchone()
        mind.conclude("FACT", "Ann keeps bees", sources=[mind.remember("I keep bees").id])
        assert mind.recall("bees")
        asked = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND query_start > %s AND query ~ %s"
        assert other.execute(asked, [*before, "comind"]).rowcount == 0
        db.tenant(there).remember("I keep goats")
        assert other.execute(asked, [*before, "comind"]).rowcount > 0


@on_cluster
def test_sql_gets_the_right_answer_or_an_error(db, admin):
    db.tenant("acme").remember("Ann keeps bees")
    for form in [
        "SELECT content FROM comind.recall('acme', 'bees')",
        "SELECT max(content) FROM comind.recall(query => 'bees', tenant => 'acme')",
    ]:
        assert admin.execute(form).fetchall() == [("Ann keeps bees",)]
    for _ in range(8):
        rows = admin.execute("SELECT content FROM comind.recall(%s, 'bees')", ["acme"], prepare=True).fetchall()
        assert rows == [("Ann keeps bees",)]
    for form in [
        "SELECT content FROM comind.recall('acme', 'bees') WHERE score > 0",
        "SELECT r.content FROM unnest('{acme}'::text[]) t, comind.recall(t, 'bees') r",
        "WITH r AS MATERIALIZED (SELECT * FROM comind.recall('acme', 'bees')) SELECT content FROM r",
    ]:
        with pytest.raises(psycopg.errors.FeatureNotSupported, match="did not send this call"):
            admin.execute(form)


@on_cluster
def test_a_hosts_transaction_spans_its_own_table_and_both_workers(db, url, admin):
    admin.execute("CREATE TABLE orders (id int)")
    minds = [db.tenant(tenant) for tenant in one_on_each_worker(admin)]
    with psycopg.connect(url) as connection:
        for end, kept in [(connection.rollback, 0), (connection.commit, 1)]:
            connection.execute("INSERT INTO orders VALUES (1)")
            for mind in minds:
                mind.using(connection).remember("An order")
                with pytest.raises(InvalidInputError):
                    mind.using(connection).recall("order", limit=5000)
                assert (len(mind.using(connection).recall("order")), mind.recall("order")) == (1, [])
            end()
            assert [admin.execute("TABLE orders").rowcount, *(mind.status().memories for mind in minds)] == [kept] * 3


@on_cluster
def test_the_engine_finds_work_on_both_workers(client, admin, monkeypatch):
    monkeypatch.delenv("COMIND_AUTONOMY")
    tenants = one_on_each_worker(admin)
    for tenant in tenants:
        client(embedder="none", autonomy=False).tenant(tenant).remember_many(notes(50))
    db = client()
    for tenant in tenants:
        eventually(lambda t=tenant: (s := db.tenant(t).status()).unembedded + s.unsealed + s.unconsolidated == 0)
        assert len(db.tenant(tenant).recall("note", profile="vector_only")) == 10


@on_cluster
def test_a_large_context_is_packed_and_uses_the_graph_of_its_shard(url, admin):
    def vector_of(text):
        generator = random.Random(text)
        return [generator.gauss(0, 1) for _ in range(8)]

    with Comind(url, embedder=ScriptedEmbedder(vector_of)) as db:
        for start in range(0, 6200, 1000):
            db.tenant("large").remember_many([{"content": f"note{n}"} for n in range(start, min(start + 1000, 6200))])
        left = """SELECT (SELECT count(*) - count(graph) FROM comind_private.vectors)
            + (SELECT count(*) FROM comind_private.posting_batches)"""
        while admin.execute(left).fetchone()[0]:
            admin.execute("SELECT comind.fold_counters('large')")
        assert contents(db.tenant("large").recall("note7", profile="words_only")) == ["note7"]
        shard, home = home_of(admin, "large")
        with psycopg.connect(cluster.url_at(admin.info.dbname, home)) as worker:
            assert contents(db.tenant("large").using(worker).recall("note6100", profile="vector_only"))[0] == "note6100"
            scans = f"SELECT pg_stat_get_xact_numscans('comind_private.vectors_graph_384_{shard}'::regclass)"
            assert worker.execute(scans).fetchone() == (1,)


def move(admin, tenant):
    shard, home = home_of(admin, tenant)
    [target] = [worker for worker in cluster.nodes()[1:] if worker != home]
    admin.execute(
        "SELECT citus_move_shard_placement(%s, %s, %s, %s, %s, 'block_writes')",
        [shard, *home.values(), *target.values()],
    )
    assert home_of(admin, tenant) == (shard, target)


def write_during(change, mind):
    """The ids that were written, and read back, while the change ran."""
    has_ended = threading.Event()

    def run():
        try:
            change()
        finally:
            has_ended.set()

    def use():
        written = []
        while not has_ended.is_set() and len(written) < 2000:
            written.append(mind.remember(f"note {len(written)}").id)
            assert mind.get(written[-1]).id == written[-1]
        return written

    written, _ = at_once(2, lambda index: run() if index else use())
    return written


@on_cluster
def test_a_shard_moves_with_its_data_while_it_is_used(mind, admin):
    source = mind.remember("I keep bees")
    fact = mind.conclude("FACT", "Ann keeps bees", sources=[source.id])
    mind.verify_audit()
    written = write_during(lambda: move(admin, "acme"), mind)
    mind.remember("after the move")
    assert written and mind.status().memories == len(written) + 3
    assert mind.recall("bees")[0].id == fact.id and mind.verify_audit().ok
    assert mind.forget(source.id).derived == [fact.id]


@on_cluster
def test_an_old_snapshot_cannot_write_to_what_a_move_left_behind(mind, admin):
    mind.remember("I keep bees")
    with psycopg.connect(cluster.url_at(admin.info.dbname, home_of(admin, "acme")[1])) as old_home:
        old_home.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        old_home.execute("SELECT FROM pg_dist_placement")
        move(admin, "acme")
        # The WHERE keeps the call here, as if it had been waiting for the move.
        with pytest.raises(psycopg.errors.SerializationFailure, match="has just moved"):
            old_home.execute("SELECT FROM comind.remember('acme', 'I keep goats') WHERE id IS NOT NULL")


@on_cluster
def test_a_call_waits_for_a_migration_only_so_long(mind, url, admin):
    with (
        psycopg.connect(url) as migration,
        psycopg.connect(cluster.url_at(admin.info.dbname, home_of(admin, "acme")[1]), autocommit=True) as worker,
    ):
        migration.execute("LOCK comind_private.memories")
        worker.execute("SET lock_timeout = '50ms'")
        with pytest.raises(DatabaseError, match=r"after waiting 50ms .* the shard of tenant 'acme'"):
            mind.using(worker).goals()
        migration.rollback()
        assert mind.using(worker).goals() == []


@on_cluster
def test_the_fault_benchmark_sees_a_write_that_waits_on_a_worker(url, new_role):
    with cluster.roles_to_ourselves():
        _, app_url = new_role(url, "IN ROLE comind_app")
    with Comind(app_url, embedder="none") as db, ThreadPoolExecutor(1) as threads, psycopg.connect(app_url) as holder:
        db.tenant("acme").using(holder).set_language("german")
        assert writers_behind(holder) == set()
        threads.submit(db.tenant("acme").remember, "The depot closes at five")
        eventually(lambda: writers_behind(holder) == {"comind-pg"})


@on_cluster
def test_a_worker_is_added_while_calls_go_on(new_role):
    with cluster.roles_to_ourselves(), cluster.migrated_cluster(workers=1) as name:
        url, second = cluster.url_at(name), cluster.nodes()[2]
        schema.distribute(url, shards=1)
        with (
            Comind(new_role(url, "IN ROLE comind_app")[1], embedder=HashEmbedder()) as db,
            psycopg.connect(url, autocommit=True) as admin,
        ):

            def add_worker():
                cluster.on_each_node(f"ALTER DATABASE {name} SET check_function_bodies = off", among=[second])
                admin.execute("SELECT citus_add_node(%s, %s)", list(second.values()))
                schema.distribute(url)
                admin.execute("SELECT replicate_reference_tables('block_writes')")
                move(admin, "acme")

            mind = db.tenant("acme")
            written = write_during(add_worker, mind)
            mind.remember("I keep bees")
            assert mind.status().memories == len(written) + 1 > 1
            assert contents(mind.recall("bees"))[0] == "I keep bees" and mind.verify_audit().ok


@on_cluster
def test_a_database_with_data_is_distributed_and_again_after_a_migration(cli):
    with cluster.roles_to_ourselves(), cluster.migrated_cluster() as name:
        url = cluster.url_at(name)
        with Comind(url, embedder=HashEmbedder()) as db, psycopg.connect(url, autocommit=True) as admin:
            mind = db.tenant("acme")
            source = mind.remember("The code is zx91")
            fact = mind.conclude("FACT", "Ann's code is zx91", sources=[source.id])
            with pytest.raises(SchemaError, match="connect to its coordinator"):
                schema.distribute(cluster.url_at(name, cluster.nodes()[1]))
            with pytest.raises(InvalidInputError, match="shard_count"):
                schema.distribute(url, shards=0)
            assert cli("citus", "distribute", url, "--shards", 3).exit_code == 0
            with pytest.raises(InvalidInputError, match="already have 3 shards"):
                schema.distribute(url, shards=4)
            assert "cannot be downgraded" in cli("uninstall", url, "--drop-data").stderr
            on_worker = comind_pg.doctor(cluster.url_at(name, cluster.nodes()[1]))
            assert "not its coordinator" in on_worker.findings[0].message
            assert mind.recall("code")[0].id == fact.id and mind.verify_audit().ok
            assert admin.execute("SELECT pg_relation_size('comind_private.memories')").fetchone() == (0,)

            with admin.transaction():
                for script in ("citus/migration", "session", "citus/drop_copies"):
                    admin.execute(read(f"sql/{script}.sql"))
                admin.execute(LATER_REVISION)
            with pytest.raises(SchemaError, match="citus distribute"):
                mind.recall("code")
            schema.distribute(url)
            assert comind_pg.migrate(url) == numbers()[-1]
            assert admin.execute("SELECT * FROM comind.note_later('acme')").fetchall() == [(2,)]
            shards = "SELECT shard_count FROM citus_tables WHERE table_name = 'comind_private.later'::regclass"
            assert admin.execute(shards).fetchone() == (3,)
            mind.forget(mind.remember("zx91 again").id)
            mind.forget(source.id)
            assert columns_holding(admin, "zx91") == set()


LATER_REVISION = """
    CREATE TABLE comind_private.later (
        tenant text COLLATE "C" NOT NULL, id uuid NOT NULL, PRIMARY KEY (tenant, id),
        FOREIGN KEY (tenant, id) REFERENCES comind_private.memories ON DELETE CASCADE);
    CALL comind_private.isolate_by_tenant('comind_private.later');
    CREATE FUNCTION comind_private.count_later(m comind_private.memories) RETURNS bigint
    LANGUAGE sql STABLE AS $$ SELECT count(*) FROM later l WHERE l.tenant = m.tenant $$;
    CREATE FUNCTION comind.note_later(tenant text) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
    DECLARE
        v_outer text := enter_tenant(tenant);
        v memories;
    BEGIN
        INSERT INTO later SELECT m.tenant, m.id FROM memories m WHERE m.tenant = note_later.tenant;
        v.tenant := tenant;
        RETURN count_later(v);
    END $$;
    CALL comind_private.keep_plans_light();
"""
