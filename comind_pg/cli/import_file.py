"""`comind-pg import`."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated

import typer
from rich import progress as bars

from comind_pg.cli.options import Context, Tenant, Within, open_mind
from comind_pg.cli.terminal import err, out
from comind_pg.importing import DateOrder, Format, ImportReport, import_file
from comind_pg.results import Progress
from comind_pg.text import printable

_SECONDS_BETWEEN_LOG_LINES = 10


def import_command(
    file: Annotated[str, typer.Argument(help="The file to import, or - for standard input.")],
    tenant: Tenant = "default",
    within: Within = None,
    context: Context = "",
    thread: Annotated[str | None, typer.Option(help="The thread for rows that name none.")] = None,
    format: Annotated[
        Format | None,
        typer.Option(case_sensitive=False, help="By default, from the extension or the content."),
    ] = None,
    encoding: Annotated[
        str | None, typer.Option(help="Needed unless the file is UTF-8, UTF-16 or Windows-1252.")
    ] = None,
    date_order: Annotated[
        DateOrder | None,
        typer.Option(case_sensitive=False, help="How to read 01/02/2024. By default, from the other dates."),
    ] = None,
    timezone: Annotated[
        str, typer.Option(help="The zone of times that name none, such as Europe/Oslo or +02:00.")
    ] = "UTC",
    source_scope: Annotated[
        str | None, typer.Option(help="A lasting name for a file that moves. By default, its full path.")
    ] = None,
    skip_bad: Annotated[bool, typer.Option("--skip-bad", help="Store the good rows even if others are bad.")] = False,
    restore_erased: Annotated[bool, typer.Option("--restore-erased", help="Bring back forgotten rows.")] = False,
) -> None:
    """Import memories from JSON Lines, JSON, CSV, TSV, text or Markdown. Safe to run again."""
    progress = _progress_bar() if err.is_terminal else _progress_log()
    with open_mind(tenant, within) as mind, progress as on_progress:
        report = import_file(
            mind,
            file,
            context=context,
            thread=thread,
            format=format,
            encoding=encoding,
            date_order=date_order,
            timezone=timezone,
            source_scope=source_scope,
            skip_bad=skip_bad,
            restore_erased=restore_erased,
            on_progress=on_progress,
        )
    if report.bad:
        err.print(printable(f"Bad rows, left out:\n{report.describe_bad_rows()}"))
    if encoding is None and report.encoding != "utf-8":
        name = report.encoding.capitalize()
        err.print(f"The file is not UTF-8, so it was read as {name}. If that is wrong, give --encoding.")
    out.print(_summary(report), soft_wrap=True)


def _summary(report: ImportReport) -> str:
    usual = {"created": report.created, "updated": report.updated, "unchanged": report.unchanged}
    unusual = {
        "erased earlier": report.erased,
        "skipped (no text)": report.skipped,
        "bad": report.bad,
        "stored without a vector": report.unembedded,
    }
    counts = usual | {label: count for label, count in unusual.items() if count}
    return ", ".join(f"{count:,} {label}" for label, count in counts.items())


@contextmanager
def _progress_bar() -> Iterator[Callable[[Progress], None]]:
    columns = ("{task.description}", bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeRemainingColumn())
    with bars.Progress(*columns, console=err, transient=True) as bar:
        task = bar.add_task("Checking", total=None)
        yield lambda step: bar.update(task, description=step.stage.title(), completed=step.done, total=step.total)


@contextmanager
def _progress_log() -> Iterator[Callable[[Progress], None]]:
    last_stage, last_time = "", 0.0

    def log(step: Progress) -> None:
        nonlocal last_stage, last_time
        is_due = time.monotonic() - last_time >= _SECONDS_BETWEEN_LOG_LINES
        if is_due or step.stage != last_stage or step.done == step.total:
            last_stage, last_time = step.stage, time.monotonic()
            total = "" if step.total is None else f" of {step.total:,}"
            err.print(f"{step.stage.title()} rows: {step.done:,}{total}")

    yield log
