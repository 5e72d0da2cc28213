"""The stages of an import: read every file, check every row, then store them."""

import itertools
import os
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import get_args

from comind_pg import Memory, Mind
from comind_pg.errors import InvalidInputError
from comind_pg.importing.corrections import corrected
from comind_pg.importing.field_names import FieldNames
from comind_pg.importing.formats import FORMATS_READ, READERS, Format
from comind_pg.importing.gaps import note_gaps
from comind_pg.importing.items import Item
from comind_pg.importing.options import Options
from comind_pg.importing.readings import Readings
from comind_pg.importing.records import FileError, UnknownFormatError
from comind_pg.importing.replacing import remove_replaced
from comind_pg.importing.report import BadRow, BadRowsError, ImportReport, add_bad_row
from comind_pg.importing.rows import Row, in_batches, read_rows
from comind_pg.importing.selection import Selected, select_files
from comind_pg.importing.source import Source, open_sources
from comind_pg.importing.spool import Spool
from comind_pg.importing.threads import Threads
from comind_pg.importing.times import DateOrder, find_zone
from comind_pg.importing.users import Users
from comind_pg.types.memory import Embed
from comind_pg.types.transfer import OnProgress, Progress

_PREVIEW_ROWS = 10


def import_file(
    mind: Mind,
    path: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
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
    fields: Mapping[str, str | None] | None = None,
    dry_run: bool = False,
    embed: Embed = "now",
) -> ImportReport:
    """Store the rows of files and exports as memories. It is safe to run again, also after an interruption.

    The keywords are the flags of `comind-pg import`.

    Args:
        mind: The tenant that gets the memories.
        path: A file, a folder, a ZIP, a .gz file, a pipe, or "-" for standard input. Or a list of those.
        context: The context for the rows. A row's own context lies beneath it, and so does each of several users'.
        thread: The thread for rows that name none.
        format: A `Format`, such as "csv" or "chatgpt". By default, from the extension and the content.
        encoding: A Python codec, such as "cp1251". Needed unless the file is UTF-8, UTF-16 or Windows-1252.
        date_order: How to read 01/02/2024: "dmy", "mdy" or "ymd". By default, from the file's other dates.
        timezone: The zone of times that name none, such as "Europe/Oslo" or "+02:00".
        source_scope: The name that the file's ids belong to. By default, its resolved path.
        skip_bad: Store the good rows even if others are bad.
        restore_erased: Store rows again whose memories have been forgotten.
        on_progress: Called with a `Progress` after each batch of rows, first while checking and then while storing.
        fields: The file's own name for a memory's field, such as `{"speaker": "author.name"}`. The field "user" says
            whose row it is. With None for a name, the field is not read.
        dry_run: Check the files and store nothing. The report's `preview` has the first memories.
        embed: With "later", the memories are found by words at once, and a background job embeds them.

    Returns:
        How the files were read, and how many rows were created, updated, unchanged or left out.

    Raises:
        BadRowsError: Some rows are bad, and `skip_bad` is off. Nothing was stored.
        InvalidInputError: An option is wrong, or a file cannot be read. Nothing was stored.
    """
    _check_choice("format", format, get_args(Format))
    _check_choice("date_order", date_order, get_args(DateOrder))
    find_zone(timezone)
    _check_choice("embed", embed, get_args(Embed))
    options = Options(
        context=context or mind.context,
        thread=thread,
        format=format,
        encoding=encoding,
        date_order=date_order,
        timezone=timezone,
        names=FieldNames(fields or {}),
        source_scope=source_scope,
    )
    # Otherwise a bad context or thread would be blamed on every row.
    place = {"context": options.context, "thread": thread, "source_scope": source_scope or None}
    for problem in mind.validate([{"content": "-", **place}]):
        raise InvalidInputError(problem.message)
    paths = [os.fspath(path)] if isinstance(path, str | os.PathLike) else [os.fspath(each) for each in path]
    if not paths:
        raise InvalidInputError("No file was given to import.")

    with open_sources(paths, source_scope) as sources, Spool[Row].open() as rows, Spool[Row].open() as good_rows:
        run = _Import(
            mind=mind,
            options=options,
            report=ImportReport(format="", encoding=""),
            users=Users(mind, options.context, options.names),
            threads=Threads(mind, options.context),
            on_progress=on_progress or (lambda progress: None),
            restore_erased=restore_erased,
            has_several_files=len(sources) > 1 or any(source.is_member for source in sources),
        )
        files = run.read(sources, into=rows)
        readings = run.check(files, rows, into=good_rows)
        name = sources[0].name if len(paths) == 1 and not run.has_several_files and sources else ", ".join(paths)
        _refuse_bad_import(name, run.report, options, has_rows=bool(good_rows), skip_bad=skip_bad)
        run.users.require_private_contexts(good_rows)
        if dry_run:
            run.preview(good_rows)
        else:
            run.record(readings)
            run.store(good_rows, embed)
    return run.report


@dataclass(frozen=True)
class _ReadFile:
    file: Selected
    rows: int
    is_whole: bool


@dataclass(frozen=True)
class _Import:
    mind: Mind
    options: Options
    report: ImportReport
    users: Users
    threads: Threads
    on_progress: OnProgress
    restore_erased: bool
    has_several_files: bool

    def read(self, sources: list[Source], *, into: Spool[Row]) -> list[_ReadFile]:
        """All files are read before any row is placed, because a row's context depends on who else has rows."""
        selected, failed = select_files(self.mind, sources, self.options, self.report)
        self.report.files = len(selected)
        self.report.format = ", ".join(dict.fromkeys(file.format for file in selected))
        self.report.encoding = ", ".join(dict.fromkeys(file.encoding for file in selected))
        for source, error in failed:
            self._fail(source, error)
        files = []
        for file in selected:
            start = len(into)
            is_whole = True
            try:
                for row in read_rows(file, self.options, self.report):
                    self.users.note(row)
                    into.append(row)
            except InvalidInputError as error:
                self._fail(file.source, error)
                is_whole = False
            files.append(_ReadFile(file=file, rows=len(into) - start, is_whole=is_whole))
        return files

    def check(self, files: list[_ReadFile], spooled: Spool[Row], *, into: Spool[Row]) -> list[Readings]:
        remaining = iter(spooled)
        all_readings = []
        for read in files:
            own = itertools.islice(remaining, read.rows)
            if read.is_whole:
                is_divided = self.users.divides(read.file.source.name)
                readings = Readings.find(self.mind, read.file, self.options, is_divided=is_divided)
                self._check_file(own, readings, into=into)
                all_readings.append(readings)
            else:
                # Its rows must still leave the spool.
                deque(own, maxlen=0)
            self.on_progress(Progress(stage="checking", done=len(into) + self.report.bad))
        self.report.users = len(self.users.contexts)
        return all_readings

    def _check_file(self, own: Iterable[Row], readings: Readings, *, into: Spool[Row]) -> None:
        readings.require_user_field()
        rows = self._validated(map(self.users.place, map(self.threads.place, own)), into)
        for earlier in readings.earlier_rows(self.threads):
            rows = corrected(self.mind, rows, earlier, restore_erased=self.restore_erased)
        reader = READERS.get(readings.file.format)
        for row in rows:
            if row.problem:
                self._add_bad_row(row.file, line=row.position[0], message=row.problem)
            elif row.left_out_as:
                self._count(Counter([row.left_out_as]))
            else:
                note_gaps(row, self.report, suggests=reader is None or reader.has_free_fields)
                into.append(row)

    def record(self, all_readings: list[Readings]) -> None:
        """Call it before any row is stored, so that the rows of an interrupted import can be corrected too."""
        self.threads.record()
        for readings in all_readings:
            readings.record(self.mind)

    def store(self, rows: Spool[Row], embed: Embed) -> None:
        outcomes: Counter[str] = Counter()
        self.on_progress(Progress(stage="storing", done=0, total=len(rows)))
        # The batches that have been taken, and are not stored yet.
        taken: deque[list[Row]] = deque()

        def items() -> Iterator[list[Item]]:
            for batch in in_batches(rows):
                taken.append(batch)
                yield [row.item for row in batch]

        for results in self.mind.remember_batches(items(), skip_erased=not self.restore_erased, embed=embed):
            for row, result in zip(taken.popleft(), results, strict=True):
                outcomes["updated" if row.is_correction and result.outcome == "created" else result.outcome] += 1
                if result.outcome in ("created", "updated") and not result.embedded:
                    self.report.unembedded += 1
                self._remove_replaced(row, result)
            self.on_progress(Progress(stage="storing", done=outcomes.total(), total=len(rows)))
        self.report.left_shared = sorted(set(self.report.left_shared))
        self._count(outcomes)

    def _remove_replaced(self, row: Row, successor: Memory) -> None:
        for address in row.replaces:
            if old := self.mind.find(**address):
                self.report.replaced += 1
                self.report.left_shared += remove_replaced(self.mind, old, successor)

    def preview(self, rows: Spool[Row]) -> None:
        outcomes: Counter[str] = Counter()
        for batch in in_batches(rows):
            for row, status in zip(batch, self.mind.source_status([row.item for row in batch]), strict=True):
                self.report.replaced += len(row.replaces)
                if status == "erased" and not self.restore_erased:
                    outcomes["erased"] += 1
                    continue
                if status == "stored":
                    outcomes["unchanged"] += 1
                else:
                    outcomes["updated" if row.is_correction else "created"] += 1
                if len(self.report.preview) < _PREVIEW_ROWS:
                    self.report.preview.append(row.item)
        self._count(outcomes)

    def _validated(self, rows: Iterable[Row], checked: Spool[Row]) -> Iterator[Row]:
        done = len(checked) + self.report.bad
        for number, batch in enumerate(in_batches(rows)):
            if number:
                self.on_progress(Progress(stage="checking", done=done))
            done += len(batch)
            problems: dict[int, list[str]] = {}
            for problem in self.mind.validate([row.item for row in batch]):
                problems.setdefault(problem.index, []).append(problem.message)
            for index, row in enumerate(batch):
                if index in problems and not row.problem:
                    yield replace(row, problem="; ".join(problems[index]))
                else:
                    yield row

    def _fail(self, source: Source, error: InvalidInputError) -> None:
        """A file that the user named stops the import. One of many in a folder counts as a bad row."""
        advice = f" {FORMATS_READ}" if isinstance(error, UnknownFormatError) else ""
        if not source.is_member:
            raise InvalidInputError(f"{source.name}: {error}{advice}") from error
        line, reason = (error.line, error.reason) if isinstance(error, FileError) else (1, str(error))
        self._add_bad_row(source.name, line=line, message=f"the whole file is left out: {reason}")

    def _add_bad_row(self, file: str, *, line: int, message: str) -> None:
        add_bad_row(self.report, BadRow(line=line, message=message, file=file if self.has_several_files else None))

    def _count(self, outcomes: Counter[str]) -> None:
        self.report.created += outcomes["created"]
        self.report.updated += outcomes["updated"]
        self.report.unchanged += outcomes["unchanged"]
        self.report.erased += outcomes["erased"]


def _refuse_bad_import(name: str, report: ImportReport, options: Options, *, has_rows: bool, skip_bad: bool) -> None:
    if not (report.files or report.bad):
        raise InvalidInputError(
            f"Cannot read {name}: it holds no file in a format that can be imported. {FORMATS_READ}"
        )
    if report.files and (absent := options.names.never_found()):
        raise InvalidInputError(f"{name}: no row has a value for {', '.join(map(repr, absent))}, which --field names.")
    if report.bad and not skip_bad:
        seems = f"It was read as {report.format}, which gave no memory. " if report.files else ""
        raise BadRowsError(name, report, advice="" if has_rows else f"{seems}{FORMATS_READ}")
    if not (has_rows or report.bad or report.skipped or report.erased or report.unchanged):
        raise InvalidInputError(f"{name} has no rows to import.")


def _check_choice(option: str, value: str | None, choices: tuple[str, ...]) -> None:
    if value is not None and value not in choices:
        raise InvalidInputError(f"{option} must be one of {', '.join(choices)}, not {value!r}.")
