"""What an administrator does to a database, beside `comind_pg.migrate`, and the same as SQL for psql."""

from comind_pg.errors import ConfigurationError, InvalidInputError
from comind_pg.settings import load_settings
from comind_pg.store import citus
from comind_pg.store.connecting import libpq_url
from comind_pg.store.migrations import scripts
from comind_pg.store.migrations.revisions import BASE, rank, resolve
from comind_pg.store.migrations.running import BEGIN, run_script
from comind_pg.store.migrations.scripts import LOCK_TIMEOUT, WAIT, Timeouts

__all__ = ["LOCK_TIMEOUT", "WAIT", "distribute", "downgrade", "migration_sql", "prepare", "privileged_sql", "uninstall"]


def prepare(url: str | None = None, *, owner: str | None = None) -> None:
    """The privileged step: make pgvector, the roles and the schemas, and let `owner`, or the database's, migrate."""
    run_script(url, scripts.privileged(owner, Timeouts()))


def downgrade(
    url: str | None = None, *, to: str, drop_data: bool = False, lock_timeout: float = LOCK_TIMEOUT, wait: float = WAIT
) -> str:
    """Undo the revisions after `to`, which may be "base", and return the revision reached."""
    return run_script(url, scripts.downgrade("head", to, Timeouts(lock_timeout, wait), drop_data=drop_data))


def uninstall(
    url: str | None = None, *, drop_data: bool = False, lock_timeout: float = LOCK_TIMEOUT, wait: float = WAIT
) -> None:
    """Undo every revision and drop the schemas. The roles and pgvector stay, since others may use them."""
    run_script(url, scripts.downgrade("head", BASE, Timeouts(lock_timeout, wait), drop_data=drop_data, uninstalls=True))


def distribute(url: str | None = None, *, shards: int | None = None) -> None:
    """Shard a migrated database by tenant over a Citus cluster. Call it again after a migration or a new worker.

    With no URL it is the database of the settings. `shards` cannot be changed afterwards.
    """
    settings = load_settings(database_url=url)
    if settings.database_url is None:
        raise ConfigurationError("the embedded database has no Citus: give the URL of a cluster's coordinator")
    citus.distribute(libpq_url(settings.database_url), settings.connect_timeout, shards)


def privileged_sql(*, owner: str | None = None) -> str:
    """What `prepare` runs."""
    return _for_psql("the privileged step", scripts.privileged(owner, Timeouts()))


def migration_sql(
    *,
    start: str = BASE,
    to: str = "head",
    drop_data: bool = False,
    lock_timeout: float = LOCK_TIMEOUT,
    wait: float = WAIT,
) -> str:
    """A script that takes a prepared database from one revision to another, up or down, and records that."""
    start, to, timeouts = resolve(start), resolve(to), Timeouts(lock_timeout, wait)
    if start == to:
        raise InvalidInputError(f"there is nothing to do from {start} to {to}: name the database's revision in --from")
    if rank(start) < rank(to):
        script = scripts.upgrade(start, to, timeouts, prepares=False)
    else:
        script = scripts.downgrade(start, to, timeouts, drop_data=drop_data)
    return _for_psql(f"from revision {start} to {to}", script)


def _for_psql(title: str, script: str) -> str:
    return (
        f"-- comind-pg: {title}. Run it with psql -v ON_ERROR_STOP=1 -f FILE.\n"
        f"{BEGIN}\nSET LOCAL client_encoding = 'UTF8';\n\n{script}\n\nCOMMIT;\n"
    )
