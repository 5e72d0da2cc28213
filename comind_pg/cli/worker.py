"""Commands for the background engine."""

import signal
import threading
from typing import Annotated

import typer

from comind_pg import Comind, InvalidInputError
from comind_pg.cli.options import AsJson, Tenant, open_mind, print_json
from comind_pg.cli.terminal import err, out
from comind_pg.results import Status
from comind_pg.text import printable


def worker(
    once: Annotated[bool, typer.Option("--once", help="Do what is due, and exit.")] = False,
    back_off: Annotated[
        bool,
        typer.Option("--back-off", help="Let a serverless database sleep. New work may then wait for up to an hour."),
    ] = False,
) -> None:
    """Run the background jobs of every tenant, until SIGTERM or Ctrl-C."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with Comind(autonomy=not once, idle_seconds=None if back_off else 0) as db:
            if not once:
                err.print("The worker is running.")
                threading.Event().wait()
            report = db.run_jobs()
    except KeyboardInterrupt:
        return
    for job in sorted(report.done | report.failed):
        out.print(f"{job:<13}done {report.done[job]:<7}failed {report.failed[job]}")
    if report.failed:
        raise typer.Exit(1)
    if not report.done:
        out.print("Nothing is due.")


def status(tenant: Tenant = "default", as_json: AsJson = False) -> None:
    """Show how much a tenant holds, what waits to be done, and how its background jobs fare."""
    with open_mind(tenant) as mind:
        report = mind.status()
    if as_json:
        print_json(report)
        return
    for name, value in report:
        if not isinstance(value, list):
            out.print(printable(f"{name:<17}{'-' if value is None else value}"))
    _show_jobs(report)
    if report.unembedded:
        out.print("Unembedded memories are found by words alone. `comind-pg reembed` embeds them now.")
    if report.unembeddable:
        out.print("The embedder has rejected the unembeddable ones. Only `reembed`, or an edit, tries them again.")
    if report.capped:
        waiting = "Extraction" if report.capped == "all" else "The backlog"
        out.print(f"{waiting} waits for the next day in UTC. `comind-pg set-spend-cap` raises the cap.")
    if report.is_degraded or report.set_aside:
        out.print("The worker's log has the cause. Once it is mended, run `comind-pg resume`.")


def _show_jobs(report: Status) -> None:
    for job in report.jobs:
        parts = [
            "running" if job.is_running else job.last_outcome,
            job.last_run_at and f"at {job.last_run_at:%Y-%m-%d %H:%M:%S} UTC",
            job.stalls and f"stalls: {job.stalls} ({job.last_error})",
            job.not_before and f"not again before {job.not_before:%Y-%m-%d %H:%M:%S}",
        ]
        out.print(printable(f"job {job.job:<13}{', '.join(str(part) for part in parts if part)}"), soft_wrap=True)
    for item in report.remediations:
        line = f"remediation of {item.job}: {item.status} ({item.error}), repairs: {', '.join(item.repairs) or 'none'}"
        out.print(printable(line), soft_wrap=True)


def resume(tenant: Tenant = "default") -> None:
    """End a tenant's degraded mode, and put back in line the work that was set aside."""
    with open_mind(tenant) as mind:
        has_resumed = mind.resume()
    out.print("Resumed." if has_resumed else printable(f"Nothing was degraded or set aside in tenant {tenant!r}."))


def set_spend_cap(
    tokens: Annotated[str, typer.Argument(help='A number of tokens, or "default" for the worker\'s setting.')],
    tenant: Tenant = "default",
) -> None:
    """Set the most that background jobs may spend on a tenant's model calls in a UTC day."""
    if tokens != "default" and not tokens.isdecimal():
        raise InvalidInputError(f'the cap is a whole number or "default", not {tokens!r}')
    with open_mind(tenant) as mind:
        mind.set_spend_cap(None if tokens == "default" else int(tokens))
    out.print(f"Daily tokens: {tokens}.")
