"""`comind-pg import`."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any, get_args

import typer
from rich import progress as bars

from comind_pg import InvalidInputError
from comind_pg.cli.options import Context, Tenant, Within, open_mind
from comind_pg.cli.terminal import counted, err, fields, out
from comind_pg.importing import DateOrder, Embed, Format, ImportReport, import_file
from comind_pg.results import Progress
from comind_pg.text import printable, storable

_SECONDS_BETWEEN_LOG_LINES = 10
_FORMAT_HELP = f"One of {', '.join(get_args(Format))}. By default, from the extension and the content."
_FIELD_NOUNS = {"speaker": "the speaker", "at": "the time", "user": "whose row it is"}
_NAMED_FILES = 5


def import_command(
    files: Annotated[list[str], typer.Argument(help="Files, folders, ZIPs or .gz files, or - for standard input.")],
    tenant: Tenant = "default",
    within: Within = None,
    context: Context = "",
    thread: Annotated[str | None, typer.Option(help="The thread for rows that name none.")] = None,
    format: Annotated[
        Format | None,
        typer.Option(case_sensitive=False, metavar="FORMAT", help=_FORMAT_HELP),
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
    field: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FIELD=NAME", help="The file's name for a field, as in speaker=who. Repeat it for several."
        ),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the first memories, and store nothing.")] = False,
    embed: Annotated[
        Embed, typer.Option(help="With later, rows are found by words at once, and a background job embeds them.")
    ] = "now",
) -> None:
    """Import tables, JSON, text, notes, and the exports of chat and memory products. Safe to run again."""
    mapped = _mapped_fields(field or [])
    progress = _progress_bar() if err.is_terminal else _progress_log()
    with open_mind(tenant, within) as mind, progress as on_progress:
        report = import_file(
            mind,
            files,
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
            fields=mapped,
            dry_run=dry_run,
            embed=embed,
        )
    if report.bad:
        err.print(printable(f"Bad rows, left out:\n{report.describe_bad_rows()}"))
    if encoding is None and (guessed := [name for name in report.encoding.split(", ") if name not in ("utf-8", "")]):
        which = "The file" if report.files == 1 else "A file"
        name = " or ".join(guessed).capitalize()
        err.print(f"{which} is not UTF-8, so it was read as {name}. If that is wrong, give --encoding.")
    for remark in _remarks(report, timezone):
        err.print(printable(remark))
    for memory in report.preview:
        _show(memory)
    out.print(_summary(report, dry_run), soft_wrap=True)


def _mapped_fields(pairs: list[str]) -> dict[str, str | None]:
    mapped: dict[str, str | None] = {}
    for pair in pairs:
        field, equals, name = (part.strip() for part in pair.partition("="))
        if not equals or field in mapped:
            raise InvalidInputError(f"--field {pair!r}: name each field once, as in --field speaker=who.")
        mapped[field] = name or None
    return mapped


def _remarks(report: ImportReport, timezone: str) -> Iterator[str]:
    if report.files:
        yield f"Read {counted(report.files, 'file')} as {report.format}."
    for format in report.possible_formats:
        yield f"{'It' if report.files == 1 else 'A file'} may be an export of {format}. If so, give --format {format}."
    if report.has_local_times and timezone == "UTC":
        yield "Times that name no zone were read as UTC. If that is wrong, give --timezone."
    if report.unread:
        named = report.unread_files[:_NAMED_FILES]
        more = f" and {report.unread - len(named):,} more" if report.unread > len(named) else ""
        yield f"Passed over side files and media: {', '.join(named)}{more}."
    if report.users:
        yield f"The rows name {counted(report.users, 'user')}, and each has a context of their own."
    if report.left_shared:
        yield "These conclusions stay in a shared context, where every user sees them. Forget any that are private:"
        yield from (f"  {id}" for id in report.left_shared)
    if report.unembedded:
        yield "Rows with no vector are found by words until a client, `comind-pg worker` or `reembed` embeds them."
    if report.no_speaker:
        yield f"{counted(report.no_speaker, 'row')} got no speaker."
    if report.no_time:
        yield f"{counted(report.no_time, 'row')} got no time."
    for field, names in report.unused_fields.items():
        choices = " or ".join(f"--field {field}={name}" for name in names)
        yield f"An unused field may give {_FIELD_NOUNS[field]}: {choices}"


def _show(memory: dict[str, Any]) -> None:
    shown = {
        "content": memory["content"],
        "context": memory["context"] or "(the root)",
        **{name: memory.get(name) for name in ("thread", "title", "speaker", "role")},
        "at": memory["at"].isoformat() if "at" in memory else None,
        "tags": ", ".join(memory.get("tags", [])),
        "metadata": json.dumps(memory["metadata"], ensure_ascii=False) if memory.get("metadata") else None,
    }
    out.print(fields((name, storable(value or "")) for name, value in shown.items()))
    out.print()


def _summary(report: ImportReport, dry_run: bool) -> str:
    usual = {"created": report.created, "updated": report.updated, "unchanged": report.unchanged}
    if dry_run:
        usual = {"new": report.created, "already stored": report.updated + report.unchanged}
    unusual = {
        "earlier memories replaced": report.replaced,
        "erased earlier": report.erased,
        "skipped (no text)": report.skipped,
        "bad": report.bad,
        "stored without a vector": report.unembedded,
    }
    counts = usual | {label: count for label, count in unusual.items() if count}
    summary = ", ".join(f"{count:,} {label}" for label, count in counts.items())
    return f"Dry run, so nothing was stored: {summary}" if dry_run else summary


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
