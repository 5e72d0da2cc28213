"""Count the pages that a call reads. Unlike its time, that does not depend on the machine or its load."""

from collections.abc import Callable

import psycopg

from comind_pg import Mind

_FETCHED = """
    SELECT sum(pg_stat_get_xact_blocks_fetched(c.oid))::bigint FROM pg_class c
    WHERE c.relnamespace IN ('comind_private'::regnamespace, 'pg_toast'::regnamespace)"""


def buffers(connection: psycopg.Connection, mind: Mind, call: Callable[[Mind], object]) -> int:
    """Runs the call in one transaction of a superuser's connection, and commits it."""
    with connection.transaction():
        # The counts may still hold those of earlier transactions.
        [before] = connection.execute(_FETCHED).fetchone()
        call(mind.using(connection))
        [after] = connection.execute(_FETCHED).fetchone()
    return after - before
