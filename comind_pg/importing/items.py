"""Turn a record into the fields of `remember`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from comind_pg.importing import values
from comind_pg.importing.field_names import FieldNames, SortedFields, unused_name
from comind_pg.importing.records import Conversation, FileRecord, RowError, shown
from comind_pg.importing.times import TimeReader

Item = dict[str, Any]

_CONVERTERS: dict[str, Callable[[str, object], object]] = {
    "tags": values.as_tags,
    "metadata": values.as_object,
    "importance": values.as_number,
    "confidence": values.as_number,
    "attribution": values.as_keyword,
    "title": values.as_title,
}
_TOOL_CALL_NAMES = {"tool_calls", "function_call", "tool_call_id"}


@dataclass(frozen=True)
class ItemReader:
    names: FieldNames
    times: TimeReader
    has_titles: bool
    """Whether `title` is known to be one. In a file of unknown origin it may be a person's."""

    def of_record(self, record: FileRecord) -> Item | None:
        """The record's own fields, or None for a message with no text."""
        fields = self.names.sort(record.fields, is_message=record.conversation is not None)
        content, other_parts = values.split_content(fields.known.pop("content", ""))
        if not content.strip():
            has_content_field = any(self.names.field_of(name) == "content" for name in record.fields)
            is_tool_call = not _TOOL_CALL_NAMES.isdisjoint(fields.unknown)
            if is_tool_call or other_parts or (record.conversation and has_content_field):
                return None
            if has_content_field:
                raise RowError("content is empty")
            raise RowError(
                f"no content: expected one of {self.names.content_names}, but found {shown(list(record.fields))}. "
                "Name it with --field content=NAME"
            )
        if other_parts:
            fields.unknown[unused_name("parts", fields.unknown)] = other_parts
        return {"content": content, **self._convert(fields, record.line)}

    def of_conversation(self, conversation: Conversation, line: int) -> Item:
        """The fields that a conversation's messages take from it, unless they have their own."""
        fields = self.names.sort(conversation.fields)
        known, unknown = fields.known, fields.unknown
        if "source_id" in known and "thread" not in known:
            known["thread"] = known.pop("source_id")
        for name in ("content", "source_id"):
            if name in known:
                unknown[unused_name(name, unknown)] = known.pop(name)
        return self._convert(fields, line)

    def _convert(self, fields: SortedFields, line: int) -> Item:
        if self.has_titles and "title" not in self.names.mapped and isinstance(fields.unknown.get("title"), str):
            fields.known["title"] = fields.unknown["title"]
        item: Item = {}
        for field, value in fields.known.items():
            if field == "at":
                item[field] = self.times.read(value, line)
            else:
                convert = _CONVERTERS.get(field, values.as_name)
                item[field] = convert(field, value)
        item["metadata"] = merge_metadata(item.get("metadata", {}), fields.unknown)
        return {field: value for field, value in item.items() if value not in ([], {})}


def merge_metadata(own: dict[str, Any], more: dict[str, Any]) -> dict[str, Any]:
    merged = dict(own)
    for name, value in sorted(more.items()):
        if name not in merged or merged[name] != value:
            merged[unused_name(name, merged)] = value
    return merged
