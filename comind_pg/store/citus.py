"""Spreads a migrated database over a Citus cluster."""

from typing import Any

import psycopg

from comind_pg.errors import InvalidInputError
from comind_pg.settings import Settings
from comind_pg.store.connecting import check_schema, connection_options
from comind_pg.store.failures import translated
from comind_pg.store.migrations.revisions import read
from comind_pg.store.migrations.running import BEGIN

_SHARDS = "SELECT count(*) FROM pg_dist_shard WHERE logicalrelid = 'comind_private.memories'::regclass"


def is_worker(connection: psycopg.Connection[Any]) -> bool:
    has_citus = connection.execute("SELECT FROM pg_catalog.pg_extension WHERE extname = 'citus'").rowcount > 0
    return (
        has_citus and connection.execute("SELECT FROM pg_catalog.pg_dist_local_group WHERE groupid <> 0").rowcount > 0
    )


def distribute(url: str, settings: Settings, shards: int | None) -> None:
    with translated(), psycopg.connect(url, **connection_options(url, settings)) as connection:
        connection.execute(read("sql/citus/prerequisites.sql"))
        check_schema(url, settings)
        connection.execute(BEGIN)
        if shards is not None:
            [(present,)] = connection.execute(_SHARDS).fetchall()
            if present not in (0, shards):
                raise InvalidInputError(f"the tables already have {present} shards, and cannot be given {shards}")
            connection.execute("SELECT set_config('citus.shard_count', %s, true)", [str(shards)])
        _run(connection, "session", "tables", "identities", "functions")
        # The workers get the rest on connections of their own, which must see all that.
        connection.execute(BEGIN)
        connection.execute("SET LOCAL citus.enable_ddl_propagation = off")
        _run(connection, "session", "workers", "rewrite", "copies")


def _run(connection: psycopg.Connection[Any], *scripts: str) -> None:
    for script in scripts:
        connection.execute(read(f"sql/citus/{script}.sql"))
    connection.execute("COMMIT")
