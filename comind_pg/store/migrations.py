"""Runs a migration script in a transaction of its own."""

import psycopg

from comind_pg.store.connecting import connection_options
from comind_pg.store.failures import translated

# Whoever waited for the lock must see what its holder committed, and a role's limit for queries is not meant for this.
BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED;\nSET LOCAL statement_timeout = 0;"


def apply(url: str, timeout: float, script: str) -> str:
    """Returns the revision that the script left the database at."""
    with translated(), psycopg.connect(url, **connection_options(url, timeout)) as connection:
        connection.execute(BEGIN)
        connection.execute(script)
        [[revision]] = connection.execute("SELECT current_setting('comind.revision')").fetchall()
    return str(revision)
