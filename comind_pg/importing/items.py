"""Turn a record into the fields of `remember`."""

from collections.abc import Callable
from typing import Any

from comind_pg.importing import values
from comind_pg.importing.field_names import CONTENT_NAMES, SortedFields, field_of, sort_fields, unused_name
from comind_pg.importing.records import Conversation, FileRecord, RowError, shown
from comind_pg.importing.times import TimeReader

Item = dict[str, Any]

_CONVERTERS: dict[str, Callable[[str, object], object]] = {
    "tags": values.as_tags,
    "metadata": values.as_object,
    "importance": values.as_number,
    "confidence": values.as_number,
    "attribution": values.as_keyword,
}
_TOOL_CALL_NAMES = {"tool_calls", "function_call", "tool_call_id"}


def record_item(record: FileRecord, times: TimeReader) -> Item | None:
    """The record's own fields, or None for a message with no text."""
    fields = sort_fields(record.fields, is_message=record.conversation is not None)
    content, other_parts = values.split_content(fields.known.pop("content", ""))
    if not content.strip():
        has_content_field = any(field_of(name) == "content" for name in record.fields)
        is_tool_call = not _TOOL_CALL_NAMES.isdisjoint(fields.unknown)
        if is_tool_call or other_parts or (record.conversation and has_content_field):
            return None
        if has_content_field:
            raise RowError("content is empty")
        raise RowError(f"no content: expected one of {CONTENT_NAMES}, but found {shown(list(record.fields))}")
    if other_parts:
        fields.unknown[unused_name("parts", fields.unknown)] = other_parts
    return {"content": content, **_convert(fields, times, record.line)}


def conversation_item(conversation: Conversation, times: TimeReader, line: int) -> Item:
    """The fields that a conversation's messages take from it, unless they have their own."""
    fields = sort_fields(conversation.fields)
    known, unknown = fields.known, fields.unknown
    if "source_id" in known and "thread" not in known:
        known["thread"] = known.pop("source_id")
    for name in ("content", "source_id"):
        if name in known:
            unknown[unused_name(name, unknown)] = known.pop(name)
    return _convert(fields, times, line)


def merge_metadata(own: dict[str, Any], more: dict[str, Any]) -> dict[str, Any]:
    merged = dict(own)
    for name, value in sorted(more.items()):
        if name not in merged or merged[name] != value:
            merged[unused_name(name, merged)] = value
    return merged


def _convert(fields: SortedFields, times: TimeReader, line: int) -> Item:
    item: Item = {}
    for field, value in fields.known.items():
        if field == "at":
            item[field] = times.read(value, line)
        else:
            convert = _CONVERTERS.get(field, values.as_name)
            item[field] = convert(field, value)
    item["metadata"] = merge_metadata(item.get("metadata", {}), fields.unknown)
    return {field: value for field, value in item.items() if value not in ([], {})}
