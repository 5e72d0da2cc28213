"""Databases on a Citus cluster that last for one benchmark."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from urllib.parse import quote, urlsplit

import psycopg

import comind_pg
from comind_pg import schema

_NODES = "SELECT nodename, nodeport FROM pg_dist_node WHERE noderole = 'primary' AND isactive ORDER BY groupid"
_LOCALLY = "SET citus.enable_ddl_propagation = off"


def run(url: str, *statements: str) -> None:
    with psycopg.connect(url, autocommit=True) as admin:
        for statement in statements:
            admin.execute(statement)


def nodes_of(coordinator_url: str) -> list[str]:
    """The same user and database on each node: the coordinator, and then the workers."""
    given = urlsplit(coordinator_url)
    user, at, _ = given.netloc.rpartition("@")
    with psycopg.connect(coordinator_url) as admin:
        found = admin.execute(_NODES).fetchall()
    return [given._replace(netloc=f"{user}{at}{quote(host)}:{port}").geturl() for host, port in found]


@contextmanager
def database_on(servers: Sequence[str]) -> Iterator[list[str]]:
    """The URLs of a new, empty database on each of the servers."""
    name = f"bench_{uuid.uuid4().hex[:12]}"
    with ExitStack() as stack:
        for server in servers:
            run(server, _LOCALLY, f"CREATE DATABASE {name} TEMPLATE template0")
            stack.callback(run, server, _LOCALLY, f"DROP DATABASE {name} (FORCE)")
        # Or each node's maintenance daemon would keep connecting to the others.
        for server in servers:
            stack.callback(run, server, _LOCALLY, f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        yield [urlsplit(server)._replace(path=name).geturl() for server in servers]


def distribute(urls: Sequence[str], shards: int) -> None:
    """Joins empty databases that have Citus, with the first as coordinator, and gives them the schema."""
    with psycopg.connect(urls[0], autocommit=True) as admin:
        for url in urls:
            function = "citus_set_coordinator_host" if url == urls[0] else "citus_add_node"
            admin.execute(f"SELECT {function}(%s, %s)", [urlsplit(url).hostname, urlsplit(url).port])
    comind_pg.migrate(urls[0])
    run(urls[0], "ALTER ROLE comind_owner LOGIN")
    schema.distribute(urls[0], shards=shards)


@contextmanager
def distributed_database(coordinator_url: str, shards: int) -> Iterator[str]:
    with database_on(nodes_of(coordinator_url)) as urls:
        for url in urls:
            run(url, "CREATE EXTENSION citus")
        distribute(urls, shards)
        yield urls[0]
