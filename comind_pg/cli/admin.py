"""Commands that look after a database or a tenant."""

from typing import Annotated

import typer

import comind_pg
from comind_pg.cli.options import AsJson, Tenant, open_mind, print_json
from comind_pg.cli.terminal import err, out
from comind_pg.text import printable


def migrate(
    url: Annotated[
        str | None, typer.Argument(help="The default is COMIND_DATABASE_URL, or else the embedded database.")
    ] = None,
) -> None:
    """Bring a database to the current schema."""
    out.print(f"The schema is at revision {comind_pg.migrate(url)}.")


def status(tenant: Tenant = "default", as_json: AsJson = False) -> None:
    """Show how much a tenant holds, and what waits to be done."""
    with open_mind(tenant) as mind:
        report = mind.status()
    if as_json:
        print_json(report)
        return
    for name, value in report:
        out.print(printable(f"{name:<17}{'-' if value is None else value}"))
    if report.unembedded:
        out.print("Unembedded memories are found by words alone. `comind-pg reembed` embeds them now.")


def reembed(tenant: Tenant = "default") -> None:
    """Embed what has no vectors from the configured embedder, and make that embedder the tenant's."""
    with open_mind(tenant) as mind, err.status("Embedding") as progress:
        count = mind.reembed(on_progress=lambda done: progress.update(f"Embedded {done:,}"))
    out.print(f"Memories embedded: {count:,}.")
