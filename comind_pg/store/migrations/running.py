"""Runs a migration script, in a transaction of its own, on the database that a URL or else the settings name."""

from contextlib import suppress

import psycopg

from comind_pg.errors import ComindError
from comind_pg.settings import Settings, load_settings
from comind_pg.store.connecting import connection_options
from comind_pg.store.embedded import EmbeddedServer
from comind_pg.store.failures import translated
from comind_pg.store.migrations import scripts
from comind_pg.store.migrations.revisions import BASE
from comind_pg.store.migrations.scripts import LOCK_TIMEOUT, WAIT, Timeouts
from comind_pg.store.urls import libpq_url

# Whoever waited for the lock must see what its holder committed, and a role's limit for queries is not meant for this.
BEGIN = (
    "BEGIN ISOLATION LEVEL READ COMMITTED;\n"
    "SET LOCAL statement_timeout = 0;\n"
    "SET LOCAL standard_conforming_strings = on;"
)


def apply(url: str, settings: Settings, script: str) -> str:
    """Returns the revision that the script left the database at."""
    with translated(), psycopg.connect(url, **connection_options(url, settings)) as connection:
        connection.execute(BEGIN)
        connection.execute(script)
        [[revision]] = connection.execute("SELECT current_setting('comind.revision')").fetchall()
    return str(revision)


def run_script(url: str | None, script: str) -> str:
    settings = load_settings(database_url=url)
    url = EmbeddedServer(settings.home).start() if settings.database_url is None else settings.database_url
    return apply(libpq_url(url), settings, script)


def migrate(url: str | None = None, *, to: str = "head", lock_timeout: float = LOCK_TIMEOUT, wait: float = WAIT) -> str:
    """Apply the revisions that a database lacks, in one transaction, and return its revision. It never goes back.

    Args:
        url: A libpq URL. The default is the setting `database_url`, or else the embedded database.
        to: The revision to stop at, such as "0001". "head" is the newest.
        lock_timeout: The seconds to wait for the tables. Other queries queue behind that wait, so keep it short.
        wait: The seconds to wait for another migration.

    Raises:
        SchemaError: The database needs `comind_pg.schema.prepare` first, and this user is no superuser.
        DatabaseError: One of the waits ran out. Nothing has changed.
    """
    timeouts = Timeouts(lock_timeout, wait)
    upgrade = scripts.upgrade(BASE, to, timeouts, prepares=True)
    run_script(url, scripts.add_gate(to, timeouts))
    try:
        return run_script(url, upgrade)
    finally:
        # The upgrade's own outcome is the one to report, and the next migration removes a gate that stays.
        with suppress(ComindError):
            run_script(url, scripts.remove_gate(timeouts))
