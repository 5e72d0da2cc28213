"""Commands that look after a database or a tenant."""

from typing import Annotated

import typer

import comind_pg
from comind_pg.cli.options import Tenant, open_mind
from comind_pg.cli.terminal import err, out


def migrate(
    url: Annotated[
        str | None, typer.Argument(help="The default is COMIND_DATABASE_URL, or else the embedded database.")
    ] = None,
) -> None:
    """Bring a database to the current schema."""
    out.print(f"The schema is at revision {comind_pg.migrate(url)}.")


def reembed(tenant: Tenant = "default") -> None:
    """Embed what has no vectors from the configured embedder, and make that embedder the tenant's."""
    with open_mind(tenant) as mind, err.status("Embedding") as progress:
        count = mind.reembed(on_progress=lambda done: progress.update(f"Embedded {done:,}"))
    out.print(f"Memories embedded: {count:,}.")
