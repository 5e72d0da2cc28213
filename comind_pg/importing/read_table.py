"""Read CSV and TSV as spreadsheets save them."""

import csv
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TextIO

from comind_pg.errors import InvalidInputError
from comind_pg.importing.field_names import CONTENT_NAMES, snake_case, unused_name
from comind_pg.importing.records import MAX_RECORD_CHARS, TOO_LARGE, FileError, Record, numbered_lines
from comind_pg.importing.report import BadRow
from comind_pg.importing.table_header import HEAD_CHARS, Header, find_header

# With one column, a comma is part of the text.
_NO_SEPARATOR = "\x1f"


def read_table(stream: TextIO) -> Iterator[Record | BadRow]:
    start = stream.tell()
    head = stream.read(HEAD_CHARS)
    stream.seek(start)
    if not head.strip():
        return
    header = find_header(head)
    if header is None:
        raise InvalidInputError(f"no header row names a content column ({CONTENT_NAMES}).")

    names = _column_names(header)
    lines = itertools.islice(numbered_lines(stream), header.line, None)
    for row in _read_rows(lines, header.separator if len(names) > 1 else _NO_SEPARATOR):
        if isinstance(row, BadRow):
            yield row
            continue
        line, cells = row
        if any(cells[len(names) :]):
            advice = f"put quotes around text that holds {header.separator!r}"
            yield BadRow(line, f"{len(cells)} cells for {len(names)} columns: {advice}")
        elif any(cells) and not (len(names) > 1 and cells == header.cells):
            yield Record(line, dict(zip(names, cells, strict=False)))


def _column_names(header: Header) -> list[str]:
    names: dict[str, None] = {}
    for number, cell in enumerate(header.cells, 1):
        names[unused_name(snake_case(cell) or cell or f"column_{number}", names)] = None
    return list(names)


def _read_rows(lines: Iterator[tuple[int, str]], separator: str) -> Iterator[tuple[int, list[str]] | BadRow]:
    # The csv module's limit is for the whole process, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_CHARS))
    for number, line in lines:
        row = _RowLines(number, line, lines)
        try:
            cells = next(csv.reader(row, delimiter=separator, skipinitialspace=True, strict=True))
        except csv.Error:
            if row.size > len(line):
                # Skipping this row would silently take the rows that the quote swallowed with it.
                raise FileError(number, "a quote opens in this row and is not closed properly") from None
            if separator not in ("\t", _NO_SEPARATOR):
                yield BadRow(number, 'a quote is not closed properly: inside quotes, write " as ""')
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
