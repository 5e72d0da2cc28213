"""The two passes of an import: check every row, then store them."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import get_args

from comind_pg import Mind
from comind_pg.errors import InvalidInputError
from comind_pg.importing.encoding import choose_encoding
from comind_pg.importing.formats import Format, choose_format, read_records, refuse_tenant_export
from comind_pg.importing.identity import Identities, SeenRows
from comind_pg.importing.report import BadRow, BadRowsError, ImportReport, add_bad_row
from comind_pg.importing.rows import Row, build_rows, in_batches, written_times
from comind_pg.importing.source import open_source
from comind_pg.importing.spool import Spool
from comind_pg.importing.times import DateOrder, TimeReader, find_zone
from comind_pg.types.transfer import OnProgress, Progress


def import_file(
    mind: Mind,
    path: str | os.PathLike[str],
    *,
    context: str = "",
    thread: str | None = None,
    format: Format | None = None,
    encoding: str | None = None,
    date_order: DateOrder | None = None,
    timezone: str = "UTC",
    source_scope: str | None = None,
    skip_bad: bool = False,
    restore_erased: bool = False,
    on_progress: OnProgress | None = None,
) -> ImportReport:
    """Store a file's rows as memories. It is safe to run again, also after an interruption.

    The keywords are the flags of `comind-pg import`.

    Args:
        mind: The tenant that gets the memories.
        path: A file, a pipe, or "-" for standard input.
        context: The context for the rows. A row's own context lies beneath it.
        thread: The thread for rows that name none.
        format: "jsonl", "json", "csv", "tsv", "markdown" or "text". By default, from the extension or the content.
        encoding: A Python codec, such as "cp1251". Needed unless the file is UTF-8, UTF-16 or Windows-1252.
        date_order: How to read 01/02/2024: "dmy", "mdy" or "ymd". By default, from the file's other dates.
        timezone: The zone of times that name none, such as "Europe/Oslo" or "+02:00".
        source_scope: The name that the file's ids belong to. By default, its resolved path.
        skip_bad: Store the good rows even if others are bad.
        restore_erased: Store rows again whose memories have been forgotten.
        on_progress: Called with a `Progress` after each batch of rows, first while checking and then while storing.

    Returns:
        How the file was read, and how many rows were created, updated, unchanged or left out.

    Raises:
        BadRowsError: Some rows are bad, and `skip_bad` is off. Nothing was stored.
        InvalidInputError: An option is wrong, or the file cannot be read. Nothing was stored.
    """
    _check_choice("format", format, get_args(Format))
    _check_choice("date_order", date_order, get_args(DateOrder))
    zone = find_zone(timezone)
    context = context or mind.context
    # Otherwise a bad context or thread would be blamed on every row.
    for problem in mind.validate([{"content": "-", "context": context, "thread": thread}]):
        raise InvalidInputError(problem.message)
    on_progress = on_progress or (lambda progress: None)

    with open_source(os.fspath(path)) as file, closing(SeenRows()) as seen, Spool[Row].open() as good_rows:
        with _errors_naming(file.name):
            encoding = choose_encoding(file.path, named=encoding)
            refuse_tenant_export(file.path, encoding)
            format = format or choose_format(file.path, encoding)
            report = ImportReport(format=format, encoding=encoding)
            records = partial(read_records, file.path, encoding=encoding, format=format)
            times = TimeReader(zone=zone, order=date_order, all_times=lambda: written_times(records()))
            identities = Identities(seen=seen, scope=source_scope or file.scope, context=context, thread=thread)
            rows = build_rows(records(), times=times, identities=identities, report=report)
            _check(mind, rows, good_rows=good_rows, report=report, on_progress=on_progress)
        if report.bad and not skip_bad:
            raise BadRowsError(file.name, report)
        if not (good_rows or report.bad or report.skipped):
            raise InvalidInputError(f"{file.name} has no rows to import.")
        _store(mind, good_rows, report=report, on_progress=on_progress, skip_erased=not restore_erased)
    return report


def _check(
    mind: Mind, rows: Iterable[Row], *, good_rows: Spool[Row], report: ImportReport, on_progress: OnProgress
) -> None:
    for batch in in_batches(rows):
        problems: dict[int, list[str]] = {}
        for problem in mind.validate([row.item for row in batch]):
            problems.setdefault(problem.index, []).append(problem.message)
        for index, row in enumerate(batch):
            if index in problems:
                add_bad_row(report, BadRow(line=row.line, message="; ".join(problems[index])))
            else:
                good_rows.append(row)
        on_progress(Progress(stage="checking", done=len(good_rows) + report.bad))


def _store(mind: Mind, rows: Spool[Row], *, report: ImportReport, on_progress: OnProgress, skip_erased: bool) -> None:
    outcomes: Counter[str] = Counter()
    on_progress(Progress(stage="storing", done=0, total=len(rows)))
    for batch in in_batches(rows):
        for result in mind.remember_many([row.item for row in batch], skip_erased=skip_erased):
            outcomes[result.outcome] += 1
            if result.outcome in ("created", "updated") and not result.embedded:
                report.unembedded += 1
        on_progress(Progress(stage="storing", done=outcomes.total(), total=len(rows)))
    report.created += outcomes["created"]
    report.updated += outcomes["updated"]
    report.unchanged += outcomes["unchanged"]
    report.erased += outcomes["erased"]


def _check_choice(option: str, value: str | None, choices: tuple[str, ...]) -> None:
    if value is not None and value not in choices:
        raise InvalidInputError(f"{option} must be one of {', '.join(choices)}, not {value!r}.")


@contextmanager
def _errors_naming(name: str) -> Iterator[None]:
    try:
        yield
    except InvalidInputError as error:
        raise InvalidInputError(f"{name}: {error}") from error
