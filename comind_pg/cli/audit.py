"""The audit commands."""

import json
from pathlib import Path
from typing import Annotated

import typer

from comind_pg import Comind, InvalidInputError, NotFoundError
from comind_pg.cli.options import AsJson, Tenant, open_mind, print_json
from comind_pg.cli.terminal import err, out
from comind_pg.results import AuditReport, Checkpoint
from comind_pg.text import printable

app = typer.Typer(no_args_is_help=True, help="The tamper-evident log of every change.")

EarlierCheckpoint = Annotated[Path | None, typer.Option("--checkpoint", help="A file from `audit checkpoint`.")]


def _verified(tenant: str, path: Path | None) -> AuditReport:
    try:
        checkpoint = Checkpoint.model_validate_json(path.read_bytes()) if path else None
    except OSError as error:
        raise InvalidInputError(f"{path} cannot be read: {error.strerror}") from None
    except ValueError:
        raise InvalidInputError(f"{path} is not a file from `comind-pg audit checkpoint`") from None
    with open_mind(tenant) as mind:
        return mind.verify_audit(checkpoint)


def _stop_if_broken(report: AuditReport) -> None:
    if not report.ok:
        err.print(printable(f"The audit log does not verify: {report.problem}"), style="red")
        raise typer.Exit(1)


@app.command()
def verify(tenant: Tenant = "default", earlier: EarlierCheckpoint = None, as_json: AsJson = False) -> None:
    """Seal what waits, and check the chain. Exits with 1 if it is broken."""
    report = _verified(tenant, earlier)
    if as_json:
        print_json(report)
    _stop_if_broken(report)
    if not as_json and not report.entries:
        out.print(printable(f"Tenant {tenant!r} has no audit log."))
    elif not as_json:
        out.print(f"The audit log is whole. Entries: {report.entries}. Still unsealed: {report.unsealed}.")


@app.command()
def checkpoint(tenant: Tenant = "default", earlier: EarlierCheckpoint = None) -> None:
    """Check the chain, and print its end. Keep that outside the database."""
    report = _verified(tenant, earlier)
    _stop_if_broken(report)
    if not (report.entries and report.checkpoint):
        raise NotFoundError(f"tenant {tenant!r} has no audit log, so a checkpoint would prove nothing")
    print_json(report.checkpoint)


@app.command()
def log(
    tenant: Tenant = "default",
    after: Annotated[int, typer.Option(help="Start after this position.")] = 0,
    limit: Annotated[int, typer.Option(help="The most entries to show.")] = 100,
    as_json: AsJson = False,
) -> None:
    """Show sealed entries, oldest first."""
    with open_mind(tenant) as mind:
        entries = mind.audit_log(after=after, limit=limit)
    if as_json:
        print_json(entries)
        return
    for entry in entries:
        payload = "(erased)" if entry.erased else json.dumps(entry.payload or {}, ensure_ascii=False)
        at = entry.at and entry.at.isoformat(timespec="seconds")
        out.print(printable(f"{entry.position}  {at}  {entry.action}  {entry.subject}  {payload}"), soft_wrap=True)


@app.command()
def rotate(
    old_key_lost: Annotated[bool, typer.Option("--old-key-lost", help="Go on without the present key.")] = False,
) -> None:
    """Seal with a new key from now on, for every tenant."""
    with Comind(autonomy=False) as db:
        out.print(
            f"The audit key is now {db.rotate_audit_key(old_key_lost=old_key_lost)}. Keep the old one, to verify."
        )
