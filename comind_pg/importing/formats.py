"""Choose the reader for a file."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, TextIO

from comind_pg.errors import InvalidInputError
from comind_pg.importing.encoding import open_text
from comind_pg.importing.read_json import read_json, read_json_lines
from comind_pg.importing.read_table import HEAD_CHARS, find_header, read_table
from comind_pg.importing.read_text import read_markdown, read_text
from comind_pg.importing.records import FileRecord
from comind_pg.importing.report import BadRow
from comind_pg.types.transfer import EXPORT_FORMAT

Format = Literal["jsonl", "json", "csv", "tsv", "markdown", "text"]
"""The kinds of file that can be imported."""

_BY_EXTENSION: dict[str, Format] = {
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "json",
    ".csv": "csv",
    ".tsv": "tsv",
    ".md": "markdown",
    ".markdown": "markdown",
}
_READERS: dict[Format, Callable[[TextIO], Iterator[FileRecord | BadRow]]] = {
    "jsonl": read_json_lines,
    "json": read_json,
    "csv": read_table,
    "tsv": read_table,
    "markdown": read_markdown,
    "text": read_text,
}
_JSON_DOCUMENT = re.compile(r'\s*(\[\s*(\{|"|\]\s*\Z)|\{[ \t]*\n\s*")')
_JSON_OBJECT = re.compile(r'\s*\{\s*"')
_OBJECT_A_LINE = re.compile(r"\s*\{.*\}[ \t]*\n\s*\{")
_EXPORT_OPENING = f'{{"format": "{EXPORT_FORMAT}", "version": '


def refuse_tenant_export(path: Path, encoding: str) -> None:
    with open_text(path, encoding) as stream:
        if stream.read(len(_EXPORT_OPENING)) == _EXPORT_OPENING:
            raise InvalidInputError(
                "the file is a whole tenant's export. Load it with `comind-pg tenant import`, or `mind.import_tenant`."
            )


def choose_format(path: Path, encoding: str) -> Format:
    with open_text(path, encoding) as stream:
        head = stream.read(HEAD_CHARS)
    extension = path.suffix.lower()
    named = _BY_EXTENSION.get(extension)
    if named not in (None, "json", "jsonl"):
        return named
    # People mix up the two JSON extensions, so the content decides between them.
    if _JSON_DOCUMENT.match(head):
        return "json"
    if _OBJECT_A_LINE.match(head):
        return "jsonl"
    if named:
        return named
    if _JSON_OBJECT.match(head):
        return "json"
    # Spreadsheets save tab-separated tables as .txt.
    if (header := find_header(head)) and header.is_unmistakable:
        return "tsv" if header.separator == "\t" else "csv"
    return "text" if extension == ".txt" else "markdown"


def read_records(path: Path, encoding: str, format: Format) -> Iterator[FileRecord | BadRow]:
    with open_text(path, encoding) as stream:
        yield from _READERS[format](stream)
