"""`comind-pg stats` and `comind-pg analysts`."""

from typing import Annotated

import typer

from comind_pg import Comind
from comind_pg.cli.options import AsJson, Context, Tenant, Within, open_mind, print_json
from comind_pg.cli.terminal import out
from comind_pg.results import Analyst, Stats
from comind_pg.text import printable

app = typer.Typer(no_args_is_help=True, help="Database roles that can read some tenants in comind_analytics.")

Role = Annotated[str, typer.Argument(help="A role of the database, as it is spelled there.")]


def stats(
    tenant: Tenant = "default",
    within: Within = None,
    context: Context = "",
    since: Annotated[str | None, typer.Option(help="Count the turns from this date or time on.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show what models cost, how many turns were verified, and how much of what was recalled was used."""
    with open_mind(tenant, within) as mind:
        report = mind.stats(since=since, context=context)
    if as_json:
        print_json(report)
        return
    memories = f"{report.memories:,}"
    if report.tiers:
        tiers = ", ".join(f"{count:,} {tier}" for tier, count in report.tiers.items())
        memories += f" ({tiers})"
    for name, value in {"memories": memories, **_figures(report)}.items():
        out.print(f"{name:<20}{value}")
    if not report.turns:
        scope = " in that period or context" if since or context else ""
        advice = "Turns come from run_agent or record_turn; --tenant chooses another tenant."
        out.print(printable(f"The tenant {tenant!r} has had no turn{scope}. {advice}"))


def _spelled(figure: float | None, form: str) -> str:
    return "-" if figure is None else format(figure, form)


def _figures(report: Stats) -> dict[str, str]:
    tokens = f"{report.tokens:,}"
    if report.background_tokens:
        tokens += f" ({report.background_tokens:,} outside turns)"
    if not report.turns:
        return {"turns": "0", "tokens": tokens}
    times = {"p50": report.p50_milliseconds, "p95": report.p95_milliseconds, "p99": report.p99_milliseconds}
    return {
        "turns": f"{report.turns:,} ({report.verified:,} verified, {report.failed:,} failed)",
        "tokens": tokens,
        "tokens per success": _spelled(report.tokens_per_success, ",.0f"),
        "context ratio": f"{_spelled(report.context_ratio, '.2f')} (compiled prompts over full transcripts)",
        "cited of recalled": f"{_spelled(report.cited_ratio, '.1%')} ({report.cited:,} of {report.recalled:,})",
        "milliseconds a turn": ", ".join(f"{name} {_spelled(time, ',.0f')}" for name, time in times.items()),
    }


def _show(analyst: Analyst) -> None:
    out.print(printable(f"{analyst.role} reads {', '.join(map(repr, analyst.tenants)) or 'nothing'}."), soft_wrap=True)


@app.command()
def grant(role: Role, tenants: Annotated[list[str], typer.Argument(help="The tenants to add.")]) -> None:
    """Let a role read these tenants, with the text of their memories."""
    with Comind(embedder="none", autonomy=False) as db:
        _show(db.grant_analyst(role, tenants))


@app.command()
def revoke(
    role: Role, tenants: Annotated[list[str] | None, typer.Argument(help="The default is all of them.")] = None
) -> None:
    """Take tenants from an analyst."""
    with Comind(embedder="none", autonomy=False) as db:
        _show(db.revoke_analyst(role, tenants or None))


@app.command("list")
def list_analysts(as_json: AsJson = False) -> None:
    """Show each analyst, with its tenants."""
    with Comind(embedder="none", autonomy=False) as db:
        analysts = db.analysts()
    if as_json:
        print_json(analysts)
        return
    if not analysts:
        out.print("There are no analysts. `comind-pg analysts grant ROLE TENANT` makes one.")
    for analyst in analysts:
        _show(analyst)
