"""mem0: the JSON that `get_all` returns, or its pgvector table (id, vector, payload) as CSV or JSON."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pydantic.alias_generators import to_snake

from comind_pg.importing.field_names import FieldNames, snake_case
from comind_pg.importing.products.reader import Reader, converted, first_rows, is_plain_row
from comind_pg.importing.read_table import find_header
from comind_pg.importing.records import FileRecord, Record, Skipped, UnknownFormatError
from comind_pg.importing.text_file import TextFile
from comind_pg.importing.values import as_name, as_object, context_part

_WRAPPERS = ("results", "memories", "relations")
_OWNERS = ("user_id", "agent_id", "run_id")
_FIELDS = {
    "id": "source_id",
    "memory": "content",
    "created_at": "at",
    "run_id": "thread",
    "role": "role",
    "actor_id": "speaker",
    "categories": "tags",
}
# These serve only mem0's own search.
_DROPPED = {"vector", "hash", "score", "text_lemmatized", "structured_attributes"}


def _recognises(file: TextFile) -> bool:
    rows = first_rows(file, *_WRAPPERS)
    if not file.is_json and (names := _table_names(file)) and (header := find_header(file.head, names)):
        rows = [dict.fromkeys(map(snake_case, header.cells))]
    return any(map(_is_memory, rows))


def _is_memory(row: dict[str, Any]) -> bool:
    keys = set(map(to_snake, row))
    if "id" not in keys or is_plain_row(row):
        return False
    if "payload" in keys:
        payload = row.get("payload")
        return "vector" in keys or len(keys) == 2 or (isinstance(payload, dict) and "data" in payload)
    return "memory" in keys and not keys.isdisjoint({*_OWNERS, "hash"})


def _table_names(file: TextFile) -> FieldNames | None:
    candidates = (FieldNames({"content": column}) for column in ("payload", "memory"))
    return next((names for names in candidates if find_header(file.head, names)), None)


def _read(file: TextFile) -> Iterator[Record]:
    if file.is_json:
        return converted(file.read_json(wrappers=_WRAPPERS), _memory)
    if names := _table_names(file):
        return converted(replace(file, names=names).read("csv"), _memory)
    raise UnknownFormatError("it is neither JSON, nor a table with a header that names `payload` or `memory`.")


def _memory(record: FileRecord) -> Iterator[Record]:
    row = dict(record.fields)
    # The graph's relations say no more than the memories, and not whose they are.
    if "relationship" in row and "memory" not in row:
        yield Skipped(record.line)
        return
    if "payload" in row:
        payload = dict(as_object("payload", row.pop("payload")))
        row = {**payload, **row, "memory": payload.get("data")}
        row.pop("data", None)
    metadata = dict(as_object("metadata", row.pop("metadata", None) or {}))
    fields: dict[str, Any] = {}
    for key, value in row.items():
        # mem0's TypeScript library writes camel case.
        name = to_snake(key)
        if name in _FIELDS:
            fields[_FIELDS[name]] = value
        if name not in _DROPPED and (name not in _FIELDS or name in _OWNERS) and value not in (None, ""):
            metadata[name if name in _OWNERS else key] = value
    # What belongs only to an agent or to a run is private too.
    owner = next((name for name in _OWNERS if name in metadata), None)
    if owner in ("agent_id", "run_id"):
        fields["context"] = f"{owner.removesuffix('_id')}s/{context_part(as_name(owner, metadata[owner]))}"
    yield FileRecord(line=record.line, fields={**fields, "metadata": metadata})


READER = Reader(recognises=_recognises, read=_read, has_lasting_ids=True)
