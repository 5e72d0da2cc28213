"""A Markdown note, as Obsidian, Jekyll or Hugo keeps it. The whole file is one memory, so an edit is an update."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from typing import Any

import yaml

from comind_pg.importing.products.reader import Reader
from comind_pg.importing.records import MAX_RECORD_CHARS, TOO_DEEP, TOO_LARGE, FileError, FileRecord, Record, Skipped
from comind_pg.importing.text_file import TextFile

NOTE_ID = "note"
"""The id of every note. Its file is its source's scope."""

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
# A template's stand-in for a value, such as {{date}}, is no value, and often no YAML.
_PLACEHOLDER = re.compile(r"""^([^:\n]+:)[ \t]+["']?(?:\{\{.*\}\}|<%.*%>)["']?[ \t]*$""", re.MULTILINE)
_DAY = re.compile(r"\d{4}-\d\d-\d\d(?!\d)")
# People's own keys, such as `context` or `confidence`, seldom mean what a memory's fields do. They go to metadata.
_FIELDS = {"title": "title", "date": "at", "created": "at", "created_at": "at", "tags": "tags", "tag": "tags"}


def _recognises(file: TextFile) -> bool:
    try:
        return file.plain_format == "markdown" and bool(_split(file.head)[0])
    except FileError:
        return False


def _read(file: TextFile) -> Iterator[Record]:
    with file.open() as stream:
        text = stream.read(MAX_RECORD_CHARS + 1)
    if len(text) > MAX_RECORD_CHARS:
        raise FileError(1, TOO_LARGE)
    front_matter, body = _split(text)
    if not text.strip():
        yield Skipped(1)
        return
    # A note with nothing but front matter is found by that.
    fields: dict[str, Any] = {"source_id": NOTE_ID, "content": body.strip() or text.strip().strip("-").strip()}
    metadata = {}
    for key, value in front_matter.items():
        field = _FIELDS.get(key.lower())
        if value in ("", "null", "~"):
            continue
        if field and field not in fields:
            fields[field] = value
        else:
            metadata[key] = value
    if file.extension in (".md", ".markdown"):
        fields.setdefault("title", file.path.stem)
    if day := _DAY.match(file.path.name):
        with suppress(ValueError):
            fields.setdefault("at", str(date.fromisoformat(day[0])))
    # Jekyll separates tags with spaces.
    if isinstance(tags := fields.get("tags"), str) and not re.search(r"[,;|]", tags):
        fields["tags"] = tags.split()
    yield FileRecord(line=1, fields={**fields, "metadata": metadata})


def _split(text: str) -> tuple[dict[str, Any], str]:
    """The front matter and the rest. Text between two rules that is no mapping is part of the rest."""
    if not (block := _FRONT_MATTER.match(text)):
        return {}, text
    source = _PLACEHOLDER.sub(r"\1", block[1])
    try:
        # A few nested aliases can stand for gigabytes.
        if any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(source, yaml.BaseLoader)):
            raise FileError(1, "the front matter uses a YAML alias, which is not read")
        # This loader leaves every value as text, so that the tag "no" is not false.
        fields = yaml.load(source, yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise FileError(1, f"the front matter is not valid YAML: {' '.join(str(error).split())}") from None
    except RecursionError:
        raise FileError(1, TOO_DEEP) from None
    return (fields, text[block.end() :]) if isinstance(fields, dict) else ({}, text)


READER = Reader(
    recognises=_recognises,
    read=_read,
    has_plain_reading=True,
    has_free_fields=True,
    # So that an edit can also remove them.
    defaults={"tags": [], "metadata": {}},
)
