"""Commands for model profiles."""

from collections.abc import Iterator
from typing import Annotated

import typer
from rich.console import Group, RenderableType

from comind_pg import Comind
from comind_pg.cli.options import AsJson, Tenant, open_mind, print_json
from comind_pg.cli.terminal import counted, excerpt, fields, out
from comind_pg.results import Choices, ModelProfile, Probe

app = typer.Typer(no_args_is_help=True, help="Test language models, and see how they have done.")


@app.command()
def probe(
    name: Annotated[str | None, typer.Argument(help="A configured model. The default is the primary.")] = None,
    as_json: AsJson = False,
) -> None:
    """Test a model's JSON, native tools, obedience and latency, and store its profile for every tenant."""
    with Comind(autonomy=False) as db:
        found = db.probe_model(name)
    if as_json:
        print_json(found)
    else:
        out.print(Group(_title(found), fields(_probe_rows(found), indent=2)))


@app.command("list")
def list_models(tenant: Tenant = "default", as_json: AsJson = False) -> None:
    """Show each model's probe, its rates in a tenant's turns, and what they choose."""
    with open_mind(tenant) as mind:
        profiles = mind.model_profiles()
    if as_json:
        print_json(profiles)
        return
    if not profiles:
        out.print("No model is configured, and none has been probed.")
    for profile in profiles:
        out.print(Group(_title(profile), fields(_profile_rows(profile), indent=2)))


def choice_rows(choices: Choices) -> Iterator[tuple[str, str]]:
    values = {"tool_format": choices.tool_format, "prompt_style": choices.prompt_style}
    values_and_budgets = values | {name: f"{amount:,.10g}" for name, amount in choices.budget}
    for name, value in values_and_budgets.items():
        if value:
            yield name.replace("_", " "), f"{value} (by {choices.chosen_by[name]})"
    if route := choices.chosen_by.get("route"):
        yield "route", f"by {route}"


def _title(shown: Probe | ModelProfile) -> RenderableType:
    return excerpt(shown.model, "bold").append("  ").append(excerpt(shown.provider, "dim"))


def _probe_rows(found: Probe) -> Iterator[tuple[str, str]]:
    yield "probed", f"{found.probed_at:%Y-%m-%d %H:%M:%S} UTC, {found.milliseconds:,.0f} ms a call"
    shares = {"JSON schema": found.json_schema, "native tools": found.native_tools, "instructions": found.instructions}
    yield "trials passed", ", ".join(f"{name} {share:.0%}" for name, share in shares.items())


def _profile_rows(profile: ModelProfile) -> Iterator[tuple[str, str]]:
    if profile.probe:
        yield from _probe_rows(profile.probe)
    else:
        yield "probed", "never"
    for name, rate, form in [
        ("valid JSON", profile.rates.valid_json, "{:.0%}"),
        ("valid tool calls", profile.rates.valid_tool_calls, "{:.0%}"),
        ("verified", profile.rates.verified, "{:.0%}"),
        ("latency", profile.rates.milliseconds, "{:,.0f} ms"),
    ]:
        yield name, "no turns" if rate.value is None else f"{form.format(rate.value)} in {counted(rate.turns, 'turn')}"
    if profile.choices:
        yield from choice_rows(profile.choices)
    else:
        yield "choices", "none: it is not enabled here"
