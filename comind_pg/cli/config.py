"""Commands about the settings."""

from collections.abc import Iterable, Sequence

import typer
from rich.table import Table

from comind_pg import check_config
from comind_pg.cli.options import AsJson, print_json
from comind_pg.cli.terminal import err, out
from comind_pg.results import ConfigReport, ModelSummary
from comind_pg.text import printable

app = typer.Typer(no_args_is_help=True, help="Look at the settings.")


@app.command()
def check(as_json: AsJson = False) -> None:
    """Load the settings as a client would, and show models, routes and limits. It connects to nothing."""
    report = check_config()
    for name in report.unknown_variables:
        err.print(printable(f"warning: {name} is not a setting, and has no effect"), style="yellow")
    if as_json:
        print_json(report)
        return
    _show_models(report)
    _table(
        ["tier", "steps", "tokens", "seconds", "effects", "tools"],
        (
            [tier, f"{own.steps}", f"{own.tokens:,}", f"{own.seconds:g}", _listed(own.effects), _listed(own.tools)]
            for tier, own in report.envelopes.items()
        ),
    )
    _table(["policy", "tools and effects"], ([rule, _listed(entries)] for rule, entries in report.policy))
    out.print("The settings are valid.")


def _show_models(report: ConfigReport) -> None:
    if not report.models:
        out.print("No language model is configured.\n")
        return
    _table(["model", "tier", "provider", "window", "tool calls"], map(_model_row, report.models))
    _table(
        ["role or task class", "minimum", "models, in order"],
        ([route.name, route.minimum, _listed(route.models)] for route in report.routes),
    )
    if report.forced is not None:
        out.print(printable(f"Every call is forced to {report.forced}."), end="\n\n")
    else:
        out.print(f"A model that fails is passed over for {report.cooldown_seconds:g} s.\n")


def _model_row(model: ModelSummary) -> list[str]:
    if not model.enabled:
        return [model.name, model.tier, f"{model.llm} (disabled)", "-", "-"]
    provider = f"{model.llm} at {model.server}" if model.server else model.llm
    return [model.name, model.tier, provider, f"{model.window:,}", "native" if model.native_tools else "JSON"]


def _listed(names: Sequence[str] | None) -> str:
    return "all that are passed" if names is None else ", ".join(names) or "none"


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row))
    out.print(table)
    out.print()
