"""Find a table's header and separator, below any title rows."""

import csv
import re
from dataclasses import dataclass

from comind_pg.importing.field_names import field_of

HEAD_CHARS = 64 * 1024
_HEAD_LINES = 50
_SEPARATORS = ",;\t|"
_SEPARATOR_HINT = re.compile(r'"?sep=([^"\n ])"?[,;\t ]*(\n|\Z)', re.IGNORECASE)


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


def find_header(head: str) -> Header | None:
    """The first of the rows that name a content column and the most other fields."""
    hint = _SEPARATOR_HINT.match(head)
    headers = []
    for number, line in enumerate(head.split("\n")[:_HEAD_LINES], 1):
        for separator in hint[1] if hint else _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            fields = {field_of(cell) for cell in cells} - {None}
            if "content" in fields:
                headers.append(Header(number, separator, [cell.strip() for cell in cells], len(fields)))
    return max(headers, key=lambda header: (header.known_fields, len(header.cells) > 1), default=None)
