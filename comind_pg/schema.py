"""What an administrator does to a database, beside `comind_pg.migrate`, and the same as SQL for psql."""

from comind_pg.errors import ConfigurationError, InvalidInputError
from comind_pg.settings import load_settings
from comind_pg.store import citus
from comind_pg.store.migrations import scripts
from comind_pg.store.migrations.revisions import BASE, rank, resolve
from comind_pg.store.migrations.running import BEGIN, run_script
from comind_pg.store.migrations.scripts import LOCK_TIMEOUT, WAIT, Timeouts
from comind_pg.store.urls import libpq_url

__all__ = ["LOCK_TIMEOUT", "WAIT", "distribute", "downgrade", "migration_sql", "prepare", "privileged_sql", "uninstall"]


def prepare(url: str | None = None, *, owner: str | None = None) -> None:
    """Take the privileged step: create pgvector, the roles and the schemas, so that an ordinary user can migrate.

    Args:
        url: A libpq URL with an administrator as its user. The default is the setting `database_url`, or else the
            embedded database.
        owner: The role that will migrate, which is granted `comind_owner`. The default is the database's owner.
    """
    run_script(url, scripts.privileged(owner, Timeouts()))


def downgrade(
    url: str | None = None, *, to: str, drop_data: bool = False, lock_timeout: float = LOCK_TIMEOUT, wait: float = WAIT
) -> str:
    """Undo the later revisions of a database, and return the revision reached.

    Args:
        url: A libpq URL. The default is the setting `database_url`, or else the embedded database.
        to: The last revision to keep. "base" leaves the schemas empty.
        drop_data: Go on even if a table or a column that goes holds a tenant's data.
        lock_timeout: The seconds to wait for a table. Other queries queue behind that wait, so keep it short.
        wait: The seconds to wait for another migration.

    Raises:
        SchemaError: Data would be lost, and `drop_data` is not set.
    """
    return run_script(url, scripts.downgrade("head", to, Timeouts(lock_timeout, wait), drop_data=drop_data))


def uninstall(
    url: str | None = None, *, drop_data: bool = False, lock_timeout: float = LOCK_TIMEOUT, wait: float = WAIT
) -> None:
    """Undo every revision and drop the schemas. The roles and pgvector stay, since others may use them.

    Args:
        url: A libpq URL. The default is the setting `database_url`, or else the embedded database.
        drop_data: Go on even if the tables hold a tenant's data.
        lock_timeout: The seconds to wait for a table. Other queries queue behind that wait, so keep it short.
        wait: The seconds to wait for another migration.

    Raises:
        SchemaError: Data would be lost, and `drop_data` is not set.
    """
    run_script(url, scripts.downgrade("head", BASE, Timeouts(lock_timeout, wait), drop_data=drop_data, uninstalls=True))


def distribute(url: str | None = None, *, shards: int | None = None) -> None:
    """Shard a migrated database by tenant over a Citus cluster. Call it again after a migration or a new worker.

    Args:
        url: A superuser's libpq URL of the coordinator. The default is the setting `database_url`.
        shards: The number of shards, which cannot be changed afterwards. The default is Citus's own setting
            `citus.shard_count`.

    Raises:
        ConfigurationError: There is no URL, here or in the settings.
        InvalidInputError: The tables already have another number of shards.
    """
    settings = load_settings(database_url=url)
    if settings.database_url is None:
        raise ConfigurationError("the embedded database has no Citus: give the URL of a cluster's coordinator")
    citus.distribute(libpq_url(settings.database_url), settings, shards)


def privileged_sql(*, owner: str | None = None) -> str:
    """Give what `prepare` runs, as a script for psql. It connects to nothing.

    Args:
        owner: The role that will migrate, which is granted `comind_owner`. The default is the database's owner.
    """
    return _for_psql("the privileged step", scripts.privileged(owner, Timeouts()))


def migration_sql(
    *,
    start: str = BASE,
    to: str = "head",
    drop_data: bool = False,
    lock_timeout: float = LOCK_TIMEOUT,
    wait: float = WAIT,
) -> str:
    """Give a script for psql that takes a prepared database from one revision to another. It connects to nothing.

    Args:
        start: The revision that the database is at. "base" means that it has none.
        to: The revision to reach. "head" is the newest, and one before `start` makes the script a downgrade.
        drop_data: Let a downgrade go on even if a table or a column that goes holds a tenant's data.
        lock_timeout: The seconds that the script waits for a table, while other queries queue behind it.
        wait: The seconds that the script waits for another migration.

    Raises:
        InvalidInputError: A revision is unknown, or both are the same.
    """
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
