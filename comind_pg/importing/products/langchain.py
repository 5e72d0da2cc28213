"""LangChain's messages, as `model_dump`, `messages_to_dict` or `dumpd` writes them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from comind_pg.importing.products.reader import Reader, converted, first_rows, in_one_thread
from comind_pg.importing.records import FileRecord, Record, Skipped
from comind_pg.importing.text_file import TextFile

_ROLES = {"human": "user", "ai": "assistant", "system": "system", "tool": "tool", "function": "tool"}


def _recognises(file: TextFile) -> bool:
    rows = map(_unwrapped, first_rows(file, "messages"))
    # The head of the file may end within a message, before its type.
    messages = [
        row for row in rows if "content" in row and "role" not in row and row.get("type") not in (None, "remove")
    ]
    roles = {_role(message) for message in messages}
    return None not in roles and not roles.isdisjoint({"user", "assistant"})


def _unwrapped(fields: dict[str, Any]) -> dict[str, Any]:
    # A row of a chat history's table has the message in a column.
    for key in ("message", "data"):
        if isinstance(inner := fields.get(key), dict) and "content" not in fields:
            outer = {name: value for name, value in fields.items() if name != key}
            fields = outer | {name: value for name, value in inner.items() if value is not None}
    match fields:
        case {"lc": _, "id": [*_, class_name], "kwargs": dict(arguments)}:
            return {"type": class_name, **arguments}
    return fields


def _role(message: dict[str, Any]) -> str | None:
    return _ROLES.get(str(message.get("type")).lower().removesuffix("chunk").removesuffix("message"))


def _message(record: FileRecord) -> Iterator[Record]:
    message = _unwrapped(record.fields)
    if message.get("type") == "remove":
        yield Skipped(record.line)
        return
    fields = {name: value for name, value in message.items() if value not in ({}, []) or name == "content"}
    if role := _role(message):
        del fields["type"]
        fields["role"] = role
    yield replace(record, fields=fields)


READER = Reader(
    recognises=_recognises,
    read=lambda file: in_one_thread(converted(file.read_json(), _message)),
    has_plain_reading=True,
    has_free_fields=True,
)
