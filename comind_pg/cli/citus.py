"""Commands for a Citus cluster."""

from typing import Annotated

import typer

from comind_pg import schema
from comind_pg.cli.terminal import out

app = typer.Typer(no_args_is_help=True, help="Spread the database over a Citus cluster.")


@app.command()
def distribute(
    url: Annotated[str | None, typer.Argument(help="The coordinator. The default is COMIND_DATABASE_URL.")] = None,
    shards: Annotated[
        int | None, typer.Option(help="Shards of each table, for good. The default is citus.shard_count.")
    ] = None,
) -> None:
    """Shard every table by tenant, and send each call to its tenant's worker. Run it again after a migration."""
    schema.distribute(url, shards=shards)
    out.print("The tables are sharded by tenant, and each call runs on its tenant's worker.")
