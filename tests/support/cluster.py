"""A plugin: with COMIND_TEST_CITUS_URL, a superuser's URL of a coordinator, these test files run on that cluster."""

import os
import uuid
from contextlib import ExitStack, contextmanager
from functools import cache

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

import comind_pg
from comind_pg import schema
from tests.support.helpers import at_once

URL = os.environ.get("COMIND_TEST_CITUS_URL")
SHARDS = 2
STORE = "remember recall ranking conclusions merging provenance embedding lens lifecycle erasure audit clients"
READING = "brief entities embedder_faults costs traces"
CONVERSATION = "messages statements updates extraction waiting"
UPKEEP = "retention reembedding export doctor erasure_by_use erasure_of_lens context_export"
ISOLATION = "isolation analysts analytics within keys locks"
TURNS = "turn thread_order verified_turns tool_calls resuming branches recommendations model_profiles origins standing"
JOBS = "engine consolidation degraded trace_storage"
GROUPS = ("citus", STORE, READING, CONVERSATION, ISOLATION, TURNS, JOBS, UPKEEP)
FILES = {f"test_{name}.py" for group in GROUPS for name in group.split()}
# These run too, and must fail, each for what Citus does differently.
DIFFERENT = {
    "test_the_chain_survives_dump_and_restore_in_another_time_zone": "a cluster's dump does not work on one server",
    "test_who_may_be_an_analyst_and_who_may_make_one": "a session's comind.tenant does not reach the workers",
    "test_what_an_old_snapshot_wrote_is_mended_by_the_next_run": "a worker takes its snapshot at its first call",
    "test_beginning_a_turn_reads_a_bounded_number_of_rows": "it counts the rows that the coordinator reads",
    "test_erasure_does_not_read_the_turns_that_never_showed_the_memory": "it counts the coordinator's reads too",
    "test_the_callers_lock_timeout_is_obeyed_and_left_as_it_was": "a session's lock_timeout does not reach the workers",
    "test_in_sql_only_an_explicit_choice_makes_a_statement": "a call with a subquery for an argument is not delegated",
    "test_roles_that_bypass_row_security": "comind_owner has to log in",
    "test_each_breach_of_the_schema_is_found_and_its_fix_mends_it": "Citus refuses the DDL that it breaks things with",
    "test_the_catalogue_holds_nothing_that_an_import_cannot_translate": "Citus refuses the DDL that it ends with",
}

on_cluster = pytest.mark.skipif(
    not URL, reason="COMIND_TEST_CITUS_URL names no Citus cluster, for these or for the store, isolation and turn tests"
)


def url_at(dbname, node=None):
    from tests.conftest import url_of

    return url_of(**conninfo_to_dict(URL) | {"dbname": dbname} | (node or {}))


def run(url, *statements):
    with psycopg.connect(url, autocommit=True) as connection:
        for statement in statements:
            connection.execute(statement)


@cache
def nodes():
    """The coordinator, and then the workers."""
    with psycopg.connect(URL) as connection:
        found = connection.execute("SELECT nodename, nodeport FROM pg_dist_node ORDER BY groupid").fetchall()
    return [{"host": host, "port": port} for host, port in found]


def on_each_node(*statements, among=None):
    urls = [url_at(conninfo_to_dict(URL)["dbname"], node) for node in among or nodes()]
    at_once(len(urls), lambda index: run(urls[index], "SET citus.enable_ddl_propagation = off", *statements))


def shut(name):
    """Each node's maintenance daemon keeps connecting to the others."""
    on_each_node(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    on_each_node(f"SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE datname = '{name}'")


@contextmanager
def roles_to_ourselves():
    """Roles belong to the whole server, and Citus writes them to the workers again for each database."""
    with psycopg.connect(URL, autocommit=True) as connection:
        connection.execute("SELECT pg_advisory_lock(hashtext('comind test roles'))")
        yield


@contextmanager
def database(template="template0"):
    """Citus leaves it to its user to make a database on every node."""
    name = f"comind_{uuid.uuid4().hex[:12]}"
    on_each_node(f"CREATE DATABASE {name} TEMPLATE {template}")
    try:
        yield name
    finally:
        shut(name)
        on_each_node(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def empty_cluster(workers=None):
    """A database with Citus on every node. The coordinator knows that many of the workers, or all."""
    with database() as name:
        coordinator, *others = nodes()
        for node in nodes():
            run(url_at(name, node), "CREATE EXTENSION citus")
        run(
            url_at(name),
            "SELECT citus_set_coordinator_host('{host}', {port})".format(**coordinator),
            *["SELECT citus_add_node('{host}', {port})".format(**worker) for worker in others[:workers]],
        )
        yield name


@contextmanager
def migrated_cluster(workers=None):
    """The schema is there, and not yet distributed."""
    with empty_cluster(workers) as name:
        comind_pg.migrate(url_at(name))
        run(url_at(name), "ALTER ROLE comind_owner LOGIN")
        yield name


@contextmanager
def distributed_cluster(shards):
    with ExitStack() as stack:
        with roles_to_ourselves():
            name = stack.enter_context(migrated_cluster())
            schema.distribute(url_at(name), shards=shards)
        yield name


@pytest.fixture(scope="session")
def distributed_template():
    with distributed_cluster(SHARDS) as name:
        shut(name)
        yield name


def _url(distributed_template):
    with database(distributed_template) as name:
        # So every test also shows that its calls keep to one shard. A copy has lost the other setting.
        for setting in ("citus.multi_task_query_log_level = error", "check_function_bodies = off"):
            on_each_node(f"ALTER DATABASE {name} SET {setting}", among=nodes()[1:])
        yield url_at(name)


def _one_shard_url():
    """So the two tenants of test_isolation.py share every table, with only row-level security between them."""
    with distributed_cluster(shards=1) as name:
        yield url_at(name)


def _worker_url(shared_url):
    with psycopg.connect(shared_url) as connection:
        [host, port] = connection.execute(
            "SELECT nodename, nodeport FROM citus_shards WHERE table_name = 'comind_private.memories'::regclass"
        ).fetchone()
        worker = url_at(connection.info.dbname, {"host": host, "port": port})
    return worker + "&options=-ccitus.enable_ddl_propagation%3Doff"


def pytest_collectstart(collector):
    # A module's own fixtures take the place of those in conftest.py.
    if URL and isinstance(collector, pytest.Module) and collector.path.name in FILES:
        collector.obj.url = pytest.fixture(_url, name="url")
        collector.obj.shared_url = pytest.fixture(_url, name="shared_url", scope="module")
        if hasattr(collector.obj, "probed_url"):
            collector.obj.shared_url = pytest.fixture(_one_shard_url, name="shared_url", scope="module")
            collector.obj.probed_url = pytest.fixture(_worker_url, name="probed_url", scope="module")


def pytest_collection_modifyitems(items):
    for item in items:
        if URL and item.name in DIFFERENT:
            item.add_marker(pytest.mark.xfail(reason=DIFFERENT[item.name], strict=True))
