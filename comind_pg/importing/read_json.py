"""Read JSON and JSON Lines: records, arrays of them, and objects that hold `messages`."""

import io
import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TextIO

from comind_pg.importing.json_cursor import JsonCursor
from comind_pg.importing.records import (
    MAX_RECORD_CHARS,
    TOO_DEEP,
    TOO_LARGE,
    Conversation,
    FileError,
    FileRecord,
    is_too_deep,
    numbered_lines,
    shown,
)
from comind_pg.importing.report import BadRow
from comind_pg.importing.spool import Spool

_PROMPT_ROLES = ("system", "developer")


def read_json(stream: TextIO) -> Iterator[FileRecord | BadRow]:
    return _read_values(JsonCursor(stream), itertools.count(1))


def read_json_lines(stream: TextIO) -> Iterator[FileRecord | BadRow]:
    conversation_numbers = itertools.count(1)
    for number, line in numbered_lines(stream):
        cursor = JsonCursor(io.StringIO(line.rstrip().removesuffix(",")), line=number)
        try:
            # Read to the end first, so that no part of a broken line is imported.
            records = list(_read_values(cursor, conversation_numbers))
        except FileError as error:
            records = [BadRow(line=number, message=error.reason)]
        yield from records


def _read_values(cursor: JsonCursor, conversation_numbers: Iterator[int]) -> Iterator[FileRecord | BadRow]:
    while start := cursor.peek():
        if start == "{":
            yield from _read_object(cursor, conversation_numbers)
        elif start == "[":
            for _ in cursor.elements():
                if cursor.peek() == "{":
                    yield from _read_object(cursor, conversation_numbers)
                else:
                    yield _read_record(cursor)
        else:
            yield _read_record(cursor)


def _read_object(cursor: JsonCursor, conversation_numbers: Iterator[int]) -> Iterator[FileRecord | BadRow]:
    line = cursor.line
    start = cursor.offset
    fields: dict[str, Any] = {}
    is_conversation = False
    # The messages wait on disk, because the conversation's own fields may come after them.
    with Spool[FileRecord | BadRow].open() as messages:
        for key in cursor.keys():  # noqa: SIM118
            if key.strip().lower() == "messages" and cursor.peek() == "[":
                is_conversation = True
                before = cursor.offset
                for _ in cursor.elements():
                    messages.append(_read_record(cursor))
                # Each message has a size limit of its own, so they do not count towards the object's.
                start += cursor.offset - before
            else:
                fields[key] = cursor.value()
            if cursor.offset - start > MAX_RECORD_CHARS:
                raise FileError(line, TOO_LARGE)

        if is_too_deep(fields):
            yield BadRow(line=line, message=TOO_DEEP)
        elif is_conversation:
            conversation = Conversation(number=next(conversation_numbers), fields=fields, opening=_opening(messages))
            for message in messages:
                if isinstance(message, FileRecord):
                    yield replace(message, conversation=conversation)
                else:
                    yield message
        else:
            yield FileRecord(line=line, fields=fields)


def _read_record(cursor: JsonCursor) -> FileRecord | BadRow:
    line = cursor.line
    value = cursor.value()
    if is_too_deep(value):
        return BadRow(line=line, message=TOO_DEEP)
    if isinstance(value, dict):
        return FileRecord(line=line, fields=value)
    if isinstance(value, str):
        return FileRecord(line=line, fields={"content": value})
    return BadRow(line=line, message=f"expected an object or a text, not {shown(value)}")


def _opening(messages: Spool[FileRecord | BadRow]) -> list[FileRecord]:
    opening: list[FileRecord] = []
    for message in messages:
        if isinstance(message, FileRecord):
            if message.fields.get("role") not in _PROMPT_ROLES:
                return [*opening, message]
            if not opening:
                opening.append(message)
    return opening
