"""Migrates the database that a URL, or else the settings, name."""

from comind_pg.settings import load_settings
from comind_pg.store import migration_scripts as scripts
from comind_pg.store.connecting import libpq_url
from comind_pg.store.embedded import EmbeddedServer
from comind_pg.store.migration_scripts import LOCK_TIMEOUT, WAIT, Patience
from comind_pg.store.migrations import apply
from comind_pg.store.revisions import BASE


def run_script(url: str | None, script: str) -> str:
    settings = load_settings(database_url=url)
    url = EmbeddedServer(settings.home).start() if settings.database_url is None else settings.database_url
    return apply(libpq_url(url), settings.connect_timeout, script)


def migrate(url: str | None = None, *, to: str = "head", lock_timeout: float = LOCK_TIMEOUT, wait: float = WAIT) -> str:
    """Bring a database up to the current schema, or to revision `to`, and return its revision. It never goes back.

    With no URL it is the database of the settings, or else the embedded one. It waits `lock_timeout` seconds
    for a table, and `wait` seconds for another migration.
    """
    return run_script(url, scripts.upgrade(BASE, to, Patience(lock_timeout, wait), prepares=True))
