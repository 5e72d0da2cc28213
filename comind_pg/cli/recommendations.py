"""Commands for what traces recommend."""

from typing import Annotated

import typer
from rich.console import Group
from rich.text import Text

from comind_pg.cli.options import AsJson, Tenant, open_mind, print_json
from comind_pg.cli.terminal import fields, out, status
from comind_pg.results import Recommendation

app = typer.Typer(no_args_is_help=True, help="Budgets, routes and tiers that a tenant's traces recommend.")

RecommendationId = Annotated[str, typer.Argument(help="The id of a recommendation.")]

_COMPARISON = "{previous} was verified in {verified} of {turns} turns, {value} in {other_verified} of {other_turns}"
# For each kind: the change, and its evidence.
_WORDING = {
    "budget": ("give {model} {value} {subject} a turn, not {previous}", "{ran_out} of {turns} turns ran out"),
    "route": ("send {subject} to {value} first, not {previous}", _COMPARISON),
    "tier": ("answer {subject} with a model of at least the {value} tier", _COMPARISON),
}


@app.command("list")
def list_recommendations(tenant: Tenant = "default", as_json: AsJson = False) -> None:
    """Show what is recommended, with its evidence, and what has been applied."""
    with open_mind(tenant) as mind:
        found = mind.recommendations()
    if as_json:
        print_json(found)
        return
    if not found:
        out.print("This tenant's traces recommend nothing.")
    for recommendation in found:
        _show(recommendation)


@app.command()
def apply(id: RecommendationId, tenant: Tenant = "default", as_json: AsJson = False) -> None:
    """Put a recommendation in force for the tenant's later turns, in every process."""
    with open_mind(tenant) as mind:
        _print_change(mind.apply_recommendation(id), as_json=as_json)


@app.command()
def revert(id: RecommendationId, tenant: Tenant = "default", as_json: AsJson = False) -> None:
    """Take a recommendation back, so that what held before it holds again."""
    with open_mind(tenant) as mind:
        _print_change(mind.revert_recommendation(id), as_json=as_json)


def _print_change(changed: Recommendation, *, as_json: bool) -> None:
    if as_json:
        print_json(changed)
    else:
        _show(changed)


def _show(shown: Recommendation) -> None:
    change, evidence = (text.format(**dict(shown), **shown.evidence) for text in _WORDING[shown.kind])
    rows: list[tuple[str | Text, str | Text | None]] = [
        (shown.kind, change),
        ("evidence", evidence),
        ("sample", f"{shown.sample_size:,} turns"),
        *(("trace", trace) for trace in shown.evidence["traces"]),
        ("applied", f"{shown.applied_at:%Y-%m-%d %H:%M:%S} UTC" if shown.applied_at else None),
    ]
    out.print(Group(Text.assemble((f"{shown.id}  ", "bold"), status(shown.status)), fields(rows, indent=2)))
