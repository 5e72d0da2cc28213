"""Commands that move a whole tenant."""

import sys
from typing import Annotated

import typer

from comind_pg.cli.options import Tenant, open_mind
from comind_pg.cli.terminal import err, out
from comind_pg.results import Export
from comind_pg.text import printable

app = typer.Typer(no_args_is_help=True, help="Export a whole tenant, and import it elsewhere.")


def _summary(verb: str, export: Export) -> str:
    memories, rows = export.rows.get("memories", 0), sum(export.rows.values())
    return printable(f"{verb} tenant {export.tenant!r}. Memories: {memories:,}. Rows in all: {rows:,}.")


@app.command()
def export(
    file: Annotated[str, typer.Argument(help="Where to write it, or - for standard output.")],
    tenant: Tenant = "default",
) -> None:
    """Write all that a tenant holds to a file, as of one moment. The audit key is not in it."""
    with open_mind(tenant) as mind:
        target = sys.stdout.buffer if file == "-" else file
        with err.status("Exporting") as status:
            written = mind.export_tenant(target, on_progress=lambda step: status.update(f"Exported {step.done:,} rows"))
    # The summary must not land in an export that goes to standard output.
    console = err if file == "-" else out
    console.print(_summary("Exported", written))


@app.command("import")
def import_tenant(
    file: Annotated[str, typer.Argument(help="A file from `tenant export`, or - for standard input.")],
    tenant: Tenant = "default",
    verify: Annotated[bool, typer.Option(help="Refuse an audit chain that does not verify here.")] = True,
) -> None:
    """Load an export into an empty tenant of the same name: all of it, or nothing."""
    source = sys.stdin.buffer if file == "-" else file
    with open_mind(tenant) as mind, err.status("Importing") as status:
        read = mind.import_tenant(
            source, verify=verify, on_progress=lambda step: status.update(f"Imported {step.done:,} rows")
        )
    out.print(_summary("Imported", read))
