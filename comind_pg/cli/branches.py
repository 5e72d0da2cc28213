"""Commands for branches."""

from collections.abc import Iterator
from typing import Annotated

import typer
from rich.console import Group, RenderableType
from rich.text import Text

from comind_pg.cli.options import AsJson, Tenant, Within, open_mind, print_json
from comind_pg.cli.terminal import fields, out, spending, status
from comind_pg.results import Branch

app = typer.Typer(no_args_is_help=True, help="Side runs, whose memory is apart until they are settled.")


@app.command("list")
def list_branches(
    tenant: Tenant = "default",
    within: Within = None,
    as_json: AsJson = False,
    limit: Annotated[int, typer.Option(help="The most branches to list.")] = 100,
) -> None:
    """Show the branches, newest first."""
    with open_mind(tenant, within) as mind:
        branches = mind.branches(limit=limit)
    if as_json:
        print_json(branches)
        return
    if not branches:
        out.print("This tenant has no branches.")
    for branch in branches:
        out.print(Group(*drawn_branch(branch)))


@app.command()
def settle(
    id: Annotated[str, typer.Argument(help="The id of a branch.")],
    tenant: Tenant = "default",
    within: Within = None,
    verified: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="A conclusion to merge as well. Repeat it for several.")
    ] = None,
    discard: Annotated[bool, typer.Option("--discard", help="Merge nothing.")] = False,
    as_json: AsJson = False,
) -> None:
    """End a branch, once. The conclusions of its completed turns merge, and the rest expires."""
    with open_mind(tenant, within) as mind:
        branch = mind.settle(id, verified=verified or (), discard=discard)
    if as_json:
        print_json(branch)
    else:
        out.print(Group(*drawn_branch(branch)))


def drawn_branch(branch: Branch) -> Iterator[RenderableType]:
    yield Text.assemble((f"{branch.id}  ", "bold"), status(branch.status))
    rows: list[tuple[str | Text, str | Text | None]] = [
        ("opened", f"{branch.opened_at:%Y-%m-%d %H:%M:%S} UTC"),
        ("expires", f"{branch.expires_at:%Y-%m-%d %H:%M:%S} UTC" if branch.status == "open" else None),
        ("context", branch.context),
        ("thread", branch.thread),
        ("turn", branch.turn_id),
        ("tools", ", ".join(branch.tools)),
        ("budget", spending(branch.budget)),
        ("spent", spending(branch.spent)),
    ]
    if branch.status == "settled":
        rows.append(("merged", Text("\n".join(branch.merged) or "nothing")))
    rows += [(Text("refused", "red"), f"{conflict.id}: {conflict.reason}") for conflict in branch.conflicts]
    yield fields(rows, indent=2)
