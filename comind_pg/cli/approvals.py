"""Commands for the tool calls that wait for the owner."""

import json
from typing import Annotated

import typer
from rich.text import Text

from comind_pg.cli.options import AsJson, Tenant, Within, open_mind, print_json
from comind_pg.cli.terminal import fields, out, status
from comind_pg.results import ToolCall

app = typer.Typer(no_args_is_help=True, help="Tool calls that wait for your decision.")

CallId = Annotated[str, typer.Argument(help="The id of a tool call.")]


@app.command("list")
def list_approvals(
    tenant: Tenant = "default",
    within: Within = None,
    as_json: AsJson = False,
    limit: Annotated[int, typer.Option(help="The most calls to list.")] = 100,
) -> None:
    """Show the calls that wait, oldest first, with their whole arguments."""
    with open_mind(tenant, within) as mind:
        calls = mind.approvals(limit=limit)
    if as_json:
        print_json(calls)
        return
    for call in calls:
        _print_call(call)
    if calls:
        out.print("Decide with comind-pg approvals approve ID, or reject ID.")
        out.print("Your program then calls resume_turn with the turn's id.")
    else:
        out.print("No call waits for approval.")


@app.command()
def approve(id: CallId, tenant: Tenant = "default", within: Within = None, as_json: AsJson = False) -> None:
    """Let a call run once, with exactly its arguments, when your program calls resume_turn."""
    with open_mind(tenant, within) as mind:
        _print_decision(mind.approve(id), as_json)


@app.command()
def reject(
    id: CallId,
    tenant: Tenant = "default",
    within: Within = None,
    reason: Annotated[str | None, typer.Option(help="The model is told it.")] = None,
    as_json: AsJson = False,
) -> None:
    """Refuse a call, or withdraw an unused approval. Your program then calls resume_turn."""
    with open_mind(tenant, within) as mind:
        _print_decision(mind.reject(id, reason=reason), as_json)


def _print_decision(call: ToolCall, as_json: bool) -> None:
    if as_json:
        print_json(call)
        return
    _print_call(call)
    out.print("The call has not run. The turn goes on when your program calls")
    out.print(f'  mind.resume_turn("{call.turn_id}", tools=...)', soft_wrap=True)


def _print_call(call: ToolCall) -> None:
    out.print(Text.assemble((f"{call.id}  ", "bold"), status(call.status)))
    rows = [
        ("tool", f"{call.tool} v{call.version}, {call.effect}"),
        ("turn", call.turn_id),
        ("asked", f"{call.at:%Y-%m-%d %H:%M:%S} UTC" if call.at else None),
        ("why", call.problem),
    ]
    out.print(fields(rows, indent=2))
    # Not through the console, which would wrap the lines.
    print(_exact_arguments(call), end="\n\n")


def _exact_arguments(call: ToolCall) -> str:
    """JSON in which any script is legible, and control, zero-width and odd space characters are escaped."""
    spelled = json.dumps(call.arguments, ensure_ascii=False, indent=2)
    escaped = "".join(each if each.isprintable() or each == "\n" else json.dumps(each)[1:-1] for each in spelled)
    return "  " + escaped.replace("\n", "\n  ")
