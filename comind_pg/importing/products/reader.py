"""What a format's reader is, and the pieces that readers share."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from comind_pg.importing.field_names import FieldNames
from comind_pg.importing.records import Conversation, FileRecord, Record, RowError
from comind_pg.importing.report import BadRow
from comind_pg.importing.text_file import TextFile
from comind_pg.types.base import describe


@dataclass(frozen=True)
class Reader:
    recognises: Callable[[TextFile], bool]
    read: Callable[[TextFile], Iterator[Record]]
    resembles: Callable[[TextFile], bool] = lambda file: False
    """Whether a file that it does not recognise may still be one, which only the user knows."""
    has_lasting_ids: bool = False
    """Whether a row has the same id in every export, so that the file's path is no part of its identity."""
    has_plain_reading: bool = False
    """Whether the file also gives memories as plain JSON or text, which version 0.1 may have stored."""
    has_free_fields: bool = False
    """Whether users add fields of their own, one of which may be a speaker or a time."""
    path_in_export: str | None = None
    """A pattern for the file's path within an export that has side files, such as uploads and account details."""
    has_own_name: Callable[[TextFile], bool] = lambda file: True
    """Whether the product named the file, where the pattern cannot tell. One that was renamed has left its export."""
    defaults: dict[str, Any] = field(default_factory=dict)


class Shape(BaseModel):
    """The part of a product's JSON that a reader uses. A null is the same as a missing key."""

    model_config = ConfigDict(coerce_numbers_to_str=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: object) -> object:
        if isinstance(given, dict):
            return {name: value for name, value in given.items() if value is not None}
        return given


def converted(records: Iterable[Record], convert: Callable[[FileRecord], Iterable[Record]]) -> Iterator[Record]:
    """A record that has another shape than `convert` expects is a bad row, and none of it is kept."""
    for record in records:
        if not isinstance(record, FileRecord):
            yield record
            continue
        try:
            yield from list(convert(record))
        except ValidationError as error:
            yield BadRow(line=record.line, message=describe(error))
        except RowError as error:
            yield BadRow(line=record.line, message=str(error))


def in_one_thread(records: Iterable[Record]) -> Iterator[Record]:
    """Makes one conversation of the records that belong to none."""
    conversation = None
    for record in records:
        if isinstance(record, FileRecord) and record.conversation is None:
            conversation = conversation or Conversation(number=1, fields={}, opening=[record])
            yield replace(record, conversation=conversation)
        else:
            yield record


def named_conversation(thread: str, **fields: object) -> Conversation:
    return Conversation(number=1, fields={"thread": thread, **fields}, opening=[])


def starts_with_keys(file: TextFile, *keys: str) -> bool:
    """Whether one of the file's first objects has all these keys."""
    return any(all(key in fields for key in keys) for fields in file.first_objects)


def is_plain_row(row: dict[str, Any]) -> bool:
    """Whether it has content under a usual name, and so needs no reader of its own."""
    return "content" in map(FieldNames({}).field_of, row)


def first_rows(file: TextFile, *wrappers: str) -> list[dict[str, Any]]:
    """The file's first objects, and those that they list under one of these keys."""
    rows = list(file.first_objects)
    for fields in file.first_objects:
        for wrapper in wrappers:
            if isinstance(listed := fields.get(wrapper), list):
                rows += [row for row in listed if isinstance(row, dict)]
    return rows
