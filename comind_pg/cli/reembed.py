"""`comind-pg reembed`."""

from collections.abc import Callable
from typing import Annotated

import typer
from rich.status import Status

from comind_pg.cli.options import Tenant, open_mind
from comind_pg.cli.terminal import err, out
from comind_pg.results import Progress


def reembed(
    tenant: Tenant = "default",
    cancel: Annotated[bool, typer.Option("--cancel", help="Give up an unfinished change of model.")] = False,
) -> None:
    """Embed what has no vectors from the configured embedder, and make that embedder the tenant's."""
    with open_mind(tenant) as mind:
        if cancel:
            out.print("The change of model is cancelled." if mind.cancel_reembedding() else "None is under way.")
            return
        with err.status("Embedding") as status:
            count = mind.reembed(on_progress=_progress(status))
    out.print(f"Memories embedded: {count:,}.")


def _progress(status: Status) -> Callable[[Progress], None]:
    """On a terminal the status line is rewritten. A log file gets a new line for each percent instead."""
    logged = -1

    def show(step: Progress) -> None:
        nonlocal logged
        line = f"Embedded {step.done:,} of {step.total:,}"
        status.update(line)
        percent = 100 * step.done // (step.total or 1)
        if not err.is_terminal and percent != logged:
            logged = percent
            err.print(line)

    return show
