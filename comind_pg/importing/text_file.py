"""One file that is ready to be read, and its plain reading: as JSON, a table or text, whoever wrote it."""

import io
import re
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TextIO

from comind_pg.importing.encoding import open_text
from comind_pg.importing.field_names import FieldNames
from comind_pg.importing.read_json import first_objects, read_json, read_json_lines
from comind_pg.importing.read_table import HEAD_CHARS, find_header, read_table
from comind_pg.importing.read_text import read_markdown, read_text
from comind_pg.importing.records import Record
from comind_pg.importing.times import DateOrder

PlainFormat = Literal["jsonl", "json", "csv", "tsv", "markdown", "text"]

_BY_EXTENSION: dict[str, PlainFormat] = {
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "json",
    ".csv": "csv",
    ".tsv": "tsv",
    ".md": "markdown",
    ".markdown": "markdown",
}
EXTENSIONS = {*_BY_EXTENSION, ".txt", ".vtt"}
# Room for a first row whose other fields follow a vector.
_FIRST_OBJECTS_CHARS = 256 * 1024
_JSON_DOCUMENT = re.compile(r'\s*(\[\s*(\{|"|\]\s*\Z)|\{[ \t]*\n\s*")')
_JSON_OBJECT = re.compile(r'\s*\{\s*"')
_OBJECT_A_LINE = re.compile(r"\s*\{.*\}[ \t]*\n\s*\{")


@dataclass(frozen=True)
class TextFile:
    path: Path
    encoding: str
    names: FieldNames
    date_order: DateOrder | None = None

    def open(self) -> AbstractContextManager[TextIO]:
        return open_text(self.path, self.encoding)

    @property
    def extension(self) -> str:
        return self.path.suffix.lower()

    @cached_property
    def head(self) -> str:
        with self.open() as stream:
            return stream.read(HEAD_CHARS)

    @property
    def is_json(self) -> bool:
        return self.plain_format in ("json", "jsonl")

    @cached_property
    def first_objects(self) -> list[dict[str, Any]]:
        """What a JSON file starts with, by which its writer is recognised. The last may be cut short."""
        if not self.is_json:
            return []
        with self.open() as stream:
            return first_objects(io.StringIO(stream.read(_FIRST_OBJECTS_CHARS)))

    @cached_property
    def plain_format(self) -> PlainFormat:
        named = _BY_EXTENSION.get(self.extension)
        if named not in (None, "json", "jsonl"):
            return named
        # People mix up the two JSON extensions, so the content decides between them.
        if _JSON_DOCUMENT.match(self.head):
            return "json"
        if _OBJECT_A_LINE.match(self.head):
            return "jsonl"
        if named:
            return named
        if _JSON_OBJECT.match(self.head):
            return "json"
        # Spreadsheets save tab-separated tables as .txt.
        if (header := find_header(self.head, self.names)) and header.is_unmistakable:
            return "tsv" if header.separator == "\t" else "csv"
        return "text" if self.extension == ".txt" else "markdown"

    def read(self, format: PlainFormat, wrappers: Collection[str] = ()) -> Iterator[Record]:
        with self.open() as stream:
            match format:
                case "jsonl":
                    yield from read_json_lines(stream, wrappers)
                case "json":
                    yield from read_json(stream, wrappers)
                case "csv" | "tsv":
                    yield from read_table(stream, self.names)
                case "markdown":
                    yield from read_markdown(stream)
                case "text":
                    yield from read_text(stream)

    def read_json(self, wrappers: Collection[str] = ()) -> Iterator[Record]:
        """As JSON or JSON Lines. An object with one of the `wrappers` among its keys stands for what that holds."""
        return self.read("jsonl" if self.plain_format == "jsonl" else "json", wrappers)
