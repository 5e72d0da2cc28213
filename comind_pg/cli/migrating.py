"""Commands that install, migrate, distribute and remove the schema."""

import sys
from typing import Annotated

import typer

import comind_pg
from comind_pg import schema
from comind_pg.cli.terminal import out

citus = typer.Typer(no_args_is_help=True, help="Spread the database over a Citus cluster.")

Url = Annotated[str | None, typer.Argument(help="The default is COMIND_DATABASE_URL, or else the embedded database.")]
To = Annotated[str, typer.Option("--to", help="A revision, such as 0001. base is before the first, head the last.")]
Owner = Annotated[str | None, typer.Option(help="The user who will migrate. The default is the database's owner.")]
DropData = Annotated[bool, typer.Option("--drop-data", help="Go on even if stored data is lost.")]
LockTimeout = Annotated[float, typer.Option(help="Seconds to wait for a table.")]
Wait = Annotated[float, typer.Option(help="Seconds to wait for another migration.")]


def prepare(url: Url = None, owner: Owner = None) -> None:
    """As an administrator, make the extension, the roles and the schemas, so that an ordinary user can migrate."""
    schema.prepare(url, owner=owner)
    out.print("The database is ready for `comind-pg migrate`.")


def migrate(
    url: Url = None, to: To = "head", lock_timeout: LockTimeout = schema.LOCK_TIMEOUT, wait: Wait = schema.WAIT
) -> None:
    """Bring a database up to the current schema."""
    out.print(f"The schema is at revision {comind_pg.migrate(url, to=to, lock_timeout=lock_timeout, wait=wait)}.")


def downgrade(
    to: To,
    url: Url = None,
    drop_data: DropData = False,
    lock_timeout: LockTimeout = schema.LOCK_TIMEOUT,
    wait: Wait = schema.WAIT,
) -> None:
    """Take a database back to an earlier revision."""
    reached = schema.downgrade(url, to=to, drop_data=drop_data, lock_timeout=lock_timeout, wait=wait)
    out.print(f"The schema is at revision {reached}.")


def uninstall(
    url: Url = None,
    drop_data: DropData = False,
    lock_timeout: LockTimeout = schema.LOCK_TIMEOUT,
    wait: Wait = schema.WAIT,
) -> None:
    """Remove the comind schemas from a database."""
    schema.uninstall(url, drop_data=drop_data, lock_timeout=lock_timeout, wait=wait)
    out.print("The schemas are gone. pgvector and the roles comind_owner and comind_app stay, as others may use them.")


def sql(
    start: Annotated[str, typer.Option("--from", help="The database's revision. A later one than --to goes down.")] = (
        "base"
    ),
    to: To = "head",
    privileged: Annotated[bool, typer.Option("--privileged", help="Print what `prepare` runs instead.")] = False,
    owner: Owner = None,
    drop_data: DropData = False,
    lock_timeout: LockTimeout = schema.LOCK_TIMEOUT,
    wait: Wait = schema.WAIT,
) -> None:
    """Print a migration for psql to run. It connects to nothing."""
    if privileged:
        if (start, to, drop_data, lock_timeout, wait) != ("base", "head", False, schema.LOCK_TIMEOUT, schema.WAIT):
            raise typer.BadParameter("--privileged takes no other option than --owner")
        script = schema.privileged_sql(owner=owner)
    elif owner is not None:
        raise typer.BadParameter("--owner goes with --privileged")
    else:
        script = schema.migration_sql(start=start, to=to, drop_data=drop_data, lock_timeout=lock_timeout, wait=wait)
    # The script says that it is UTF-8, whatever the locale.
    sys.stdout.buffer.write(script.encode())


@citus.command()
def distribute(
    url: Annotated[str | None, typer.Argument(help="The coordinator. The default is COMIND_DATABASE_URL.")] = None,
    shards: Annotated[
        int | None, typer.Option(help="Shards of each table, for good. The default is citus.shard_count.")
    ] = None,
) -> None:
    """Shard every table by tenant, and send each call to its tenant's worker. Run it again after a migration."""
    schema.distribute(url, shards=shards)
    out.print("The tables are sharded by tenant, and each call runs on its tenant's worker.")
