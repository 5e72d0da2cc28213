"""Which of a file's names stand for which of a memory's fields."""

import re
import unicodedata
from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Any

# Where a row has several names for a field, the earliest wins and the others go to metadata.
_ALIASES = {
    "content": ["text", "message", "body"],
    "context": [],
    "thread": ["thread_id", "conversation_id", "session_id", "chat_id"],
    "speaker": ["author", "sender"],
    "role": [],
    "at": ["timestamp", "created_at", "sent_at", "create_time", "datetime", "date", "time"],
    "tags": [],
    "metadata": [],
    "importance": [],
    "confidence": [],
    "attribution": [],
    "source_type": [],
    "source_id": ["id", "message_id"],
    "source_uri": ["source_url"],
    "source_scope": [],
}
_FIELD_AND_RANK = {
    name.replace("_", ""): (field, rank)
    for field, aliases in _ALIASES.items()
    for rank, name in enumerate([field, *aliases])
}
CONTENT_NAMES = ", ".join(["content", *_ALIASES["content"]])


@dataclass(frozen=True)
class SortedFields:
    """A record's values under the memory's field names, and those that have no such name."""

    known: dict[str, Any]
    unknown: dict[str, Any]


def sort_fields(fields: Mapping[str, Any], *, is_message: bool = False) -> SortedFields:
    """Blank values are left out, as if their names were missing."""
    unknown = {name: value for name, value in fields.items() if not _is_blank(value)}
    names = {_squeezed(name): name for name in reversed(unknown)}
    known: dict[str, Any] = {}
    for squeezed in sorted(names.keys() & _FIELD_AND_RANK.keys(), key=_FIELD_AND_RANK.__getitem__):
        field, rank = _FIELD_AND_RANK[squeezed]
        if field in known:
            continue
        # An `author` that is a whole profile, say, is no speaker's name.
        if rank > 0 and field != "content" and isinstance(unknown[names[squeezed]], dict):
            continue
        known[field] = unknown.pop(names[squeezed])
        if squeezed == "date" and "time" in names:
            known[field] = f"{known[field]} {unknown.pop(names['time'])}"
    if (is_message or "role" in known) and "speaker" not in known and "name" in names:
        known["speaker"] = unknown.pop(names["name"])
    return SortedFields(known=known, unknown=unknown)


def field_of(name: str) -> str | None:
    field_and_rank = _FIELD_AND_RANK.get(_squeezed(name))
    return field_and_rank[0] if field_and_rank else None


def snake_case(name: str) -> str:
    """One spelling for "Ticket No", "TICKET NO" and "ticket-no"."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", name).lower()).strip("_")


def unused_name(name: str, taken: Container[str]) -> str:
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate


def _squeezed(name: str) -> str:
    return snake_case(name).replace("_", "")


def _is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and (not value or value.isspace()))
