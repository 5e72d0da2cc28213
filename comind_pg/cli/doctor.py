"""The command that checks a deployment."""

from collections import Counter
from typing import Annotated

import typer

import comind_pg
from comind_pg.cli.options import AsJson, print_json
from comind_pg.cli.terminal import out
from comind_pg.results import Checkup
from comind_pg.text import printable

_STYLES = {"skipped": "dim", "warning": "yellow", "error": "red"}


def doctor(
    tenants: Annotated[
        list[str] | None, typer.Option("--tenant", help="A tenant to check as well. Repeat it for several.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check the database, and name the fix for each problem. It changes nothing, and warnings alone exit 0."""
    checkup = comind_pg.doctor(tenants=tenants or ())
    if as_json:
        print_json(checkup)
    else:
        _show(checkup)
    if not checkup.ok:
        raise typer.Exit(1)


def _show(checkup: Checkup) -> None:
    for finding in checkup.findings:
        subject = finding.check if finding.tenant is None else f"{finding.check} of {finding.tenant!r}"
        line = f"{finding.level:8} {subject}: {finding.message}"
        # Unwrapped, so that a fix can be pasted.
        out.print(printable(" ".join(line.splitlines())), style=_STYLES.get(finding.level), soft_wrap=True)
        if finding.fix:
            out.print(printable(f"{'':8} fix: {finding.fix}"), soft_wrap=True)
    levels = Counter(finding.level for finding in checkup.findings)
    out.print(f"\nErrors: {levels['error']}. Warnings: {levels['warning']}.")
