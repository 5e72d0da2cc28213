"""Read CSV and TSV as spreadsheets save them, with any separator, and title rows above the header."""

import csv
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TextIO

from comind_pg.importing.field_names import FieldNames, snake_case, unused_name
from comind_pg.importing.records import (
    MAX_RECORD_CHARS,
    TOO_LARGE,
    FileError,
    FileRecord,
    UnknownFormatError,
    numbered_lines,
)
from comind_pg.importing.report import BadRow

HEAD_CHARS = 64 * 1024
_HEAD_LINES = 50
_SEPARATORS = ",;\t|"
_SEPARATOR_HINT = re.compile(r'"?sep=([^"\n ])"?[,;\t ]*(\n|\Z)', re.IGNORECASE)
# With one column, a comma is part of the text.
_NO_SEPARATOR = "\x1f"


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    cells: list[str]
    known_fields: int

    @property
    def is_unmistakable(self) -> bool:
        """Whether this marks a file of unknown format as a table. Prose can hold ", text," too."""
        if self.separator == "|" or any(len(cell.split()) > 3 for cell in self.cells):
            return False
        return self.known_fields > 1 or (self.line == 1 and len(self.cells) > 1)


def find_header(head: str, names: FieldNames) -> Header | None:
    """The first of the rows that name a content column and the most other fields."""
    hint = _SEPARATOR_HINT.match(head)
    separators = hint[1] if hint else _SEPARATORS
    headers = []
    for number, line in enumerate(head.split("\n")[:_HEAD_LINES], 1):
        for separator in separators:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            fields = {names.field_of(cell) for cell in cells} - {None}
            if "content" in fields:
                trimmed = [cell.strip() for cell in cells]
                headers.append(Header(line=number, separator=separator, cells=trimmed, known_fields=len(fields)))
    return max(headers, key=lambda header: (header.known_fields, len(header.cells) > 1), default=None)


def read_table(stream: TextIO, field_names: FieldNames) -> Iterator[FileRecord | BadRow]:
    start = stream.tell()
    head = stream.read(HEAD_CHARS)
    stream.seek(start)
    if not head.strip():
        return
    header = find_header(head, field_names)
    if header is None:
        raise UnknownFormatError(
            f"it seems to be a table, but no header row names a content column ({field_names.content_names}). "
            "Name the column with --field content=NAME."
        )

    names = _column_names(header)
    lines = itertools.islice(numbered_lines(stream), header.line, None)
    separator = header.separator if len(names) > 1 else _NO_SEPARATOR
    for row in _read_rows(lines, separator):
        if isinstance(row, BadRow):
            yield row
            continue
        line, cells = row
        is_header_again = len(names) > 1 and cells == header.cells
        if any(cells[len(names) :]):
            advice = f"put quotes around text that holds {header.separator!r}"
            yield BadRow(line=line, message=f"{len(cells)} cells for {len(names)} columns: {advice}")
        elif any(cells) and not is_header_again:
            yield FileRecord(line=line, fields=dict(zip(names, cells, strict=False)))


def _column_names(header: Header) -> list[str]:
    names: dict[str, None] = {}
    for number, cell in enumerate(header.cells, 1):
        names[unused_name(snake_case(cell) or cell or f"column_{number}", names)] = None
    return list(names)


def _read_rows(lines: Iterator[tuple[int, str]], separator: str) -> Iterator[tuple[int, list[str]] | BadRow]:
    # The csv module's limit is for the whole process, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_CHARS))
    for number, line in lines:
        row = _RowLines(number=number, first=line, rest=lines)
        try:
            cells = next(csv.reader(row, delimiter=separator, skipinitialspace=True, strict=True))
        except csv.Error:
            if row.size > len(line):
                # Skipping this row would silently take the rows that the quote swallowed with it.
                raise FileError(number, "a quote opens in this row and is not closed properly") from None
            if separator not in ("\t", _NO_SEPARATOR):
                yield BadRow(line=number, message='a quote is not closed properly: inside quotes, write " as ""')
                continue
            # Most writers of tab-separated text never quote, so the quote is part of the text.
            cells = line.split(separator)
        yield number, [cell.strip() for cell in cells]


@dataclass
class _RowLines:
    """A row's first line, then as many more as its quoted cells ask for, up to the size limit."""

    number: int
    first: str
    rest: Iterator[tuple[int, str]]
    size: int = 0

    def __iter__(self) -> Iterator[str]:
        for line in itertools.chain([self.first], (line for _, line in self.rest)):
            self.size += len(line)
            if self.size > MAX_RECORD_CHARS:
                raise FileError(self.number, f"{TOO_LARGE}, or a quote is never closed")
            yield line
