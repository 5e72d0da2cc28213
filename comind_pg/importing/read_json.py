"""Read JSON and JSON Lines: records, arrays of them, and objects that hold `messages`."""

import io
import itertools
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, TextIO

from comind_pg.importing.json_cursor import JsonCursor
from comind_pg.importing.records import (
    MAX_NESTING,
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
_FIRST_OBJECTS = 20


def read_json(stream: TextIO, wrappers: Collection[str]) -> Iterator[FileRecord | BadRow]:
    return _read_values(JsonCursor(stream), itertools.count(1), wrappers)


def read_json_lines(stream: TextIO, wrappers: Collection[str]) -> Iterator[FileRecord | BadRow]:
    conversation_numbers = itertools.count(1)
    for number, line in numbered_lines(stream):
        cursor = JsonCursor(io.StringIO(line.rstrip().removesuffix(",")), line=number)
        try:
            # Read to the end first, so that no part of a broken line is imported.
            records = list(_read_values(cursor, conversation_numbers, wrappers))
        except FileError as error:
            records = [BadRow(line=number, message=error.reason)]
        yield from records


def first_objects(head: TextIO) -> list[dict[str, Any]]:
    """The first objects at the top of a file, or in an array there, as far as its head holds them."""
    cursor = JsonCursor(head)
    objects: list[dict[str, Any]] = []
    with suppress(FileError):
        for _ in cursor.elements() if cursor.peek() == "[" else itertools.count():
            if cursor.peek() != "{" or len(objects) == _FIRST_OBJECTS:
                break
            objects.append({})
            _fill(objects[-1], cursor, levels=2)
    return objects


def _fill(fields: dict[str, Any], cursor: JsonCursor, levels: int) -> None:
    """It fills in place, so that an object which is cut short keeps its first keys and elements."""
    for key in cursor.keys():  # noqa: SIM118
        fields[key] = None
        if levels and cursor.peek() == "[":
            fields[key] = []
            for _ in cursor.elements():
                if cursor.peek() == "{":
                    fields[key].append({})
                    _fill(fields[key][-1], cursor, levels - 1)
                else:
                    fields[key].append(cursor.value())
        else:
            fields[key] = cursor.value()


def _read_values(
    cursor: JsonCursor, conversation_numbers: Iterator[int], wrappers: Collection[str]
) -> Iterator[FileRecord | BadRow]:
    while cursor.peek():
        yield from _read_value(cursor, conversation_numbers, wrappers)


def _read_value(
    cursor: JsonCursor, conversation_numbers: Iterator[int], wrappers: Collection[str], depth: int = 0
) -> Iterator[FileRecord | BadRow]:
    if depth > MAX_NESTING:
        raise FileError(cursor.line, TOO_DEEP)
    # Only the outermost objects are wrappers. A row in an array may well have a field of the same name.
    is_array = cursor.peek() == "["
    for _ in cursor.elements() if is_array else [None]:
        if cursor.peek() == "{":
            yield from _read_object(cursor, conversation_numbers, () if is_array else wrappers, depth)
        else:
            yield _read_record(cursor)


def _read_object(
    cursor: JsonCursor, conversation_numbers: Iterator[int], wrappers: Collection[str], depth: int
) -> Iterator[FileRecord | BadRow]:
    line = cursor.line
    start = cursor.offset
    fields: dict[str, Any] = {}
    is_conversation = False
    is_wrapper = False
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
            elif key in wrappers and cursor.peek() in ("[", "{"):
                is_wrapper = True
                yield from _read_value(cursor, conversation_numbers, wrappers, depth + 1)
                start = cursor.offset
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
        elif not is_wrapper:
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
