"""Spreads a migrated database over a Citus cluster."""

import psycopg

from comind_pg.store.connecting import check_schema, connection_options
from comind_pg.store.failures import translated
from comind_pg.store.migrations import BEGIN
from comind_pg.store.revisions import read


def distribute(url: str, timeout: float, shards: int | None) -> None:
    with translated(), psycopg.connect(url, **connection_options(url, timeout)) as connection:
        connection.execute(read("sql/citus/needs.sql"))
        check_schema(url, timeout)
        connection.execute(BEGIN)
        if shards is not None:
            connection.execute("SELECT set_config('citus.shard_count', %s, true)", [str(shards)])
        connection.execute(read("sql/citus/distribute.sql"))
        connection.execute("COMMIT")
        connection.execute(read("sql/citus/workers.sql"))
