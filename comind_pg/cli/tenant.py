"""Commands that list tenants, and export a whole tenant or one context."""

import sys
from typing import Annotated

import typer

from comind_pg import Comind
from comind_pg.cli.options import AsJson, Tenant, Within, open_mind, print_json
from comind_pg.cli.terminal import err, out
from comind_pg.results import Export
from comind_pg.text import printable

app = typer.Typer(no_args_is_help=True, help="List tenants, export one, and import it elsewhere.")


def _summary(verb: str, export: Export) -> str:
    memories, rows = export.rows.get("memories", 0), sum(export.rows.values())
    return printable(f"{verb} tenant {export.tenant!r}. Memories: {memories:,}. Rows in all: {rows:,}.")


@app.command("list")
def list_tenants(as_json: AsJson = False) -> None:
    """List the tenants, with their sizes."""
    with Comind(embedder="none", autonomy=False) as db:
        sizes = db.tenants()
    if as_json:
        print_json(sizes)
        return
    for size in sizes:
        figures = f"{size.memories:,} memories, {size.text_bytes:,} bytes of text, {size.turns:,} turns"
        out.print(printable(f"{size.name!r}: {figures}"), soft_wrap=True)
    if not sizes:
        out.print("No tenant has written yet.")


def export_context(
    context: Annotated[str, typer.Argument(help="A context, such as users/ann.")],
    file: Annotated[str, typer.Argument(help="Where to write it, or - for standard output.")] = "-",
    tenant: Tenant = "default",
    within: Within = None,
) -> None:
    """Write all that is held about a context and those below it, as readable JSON."""
    with open_mind(tenant, within) as mind:
        written = mind.export_context(context, sys.stdout.buffer if file == "-" else file)
    counts = ", ".join(f"{section}: {count:,}" for section, count in written.items.items())
    err.print(printable(f"Exported {context!r} ({counts})."), soft_wrap=True)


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
