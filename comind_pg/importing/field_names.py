"""Which of a file's names stand for which of a memory's fields."""

import re
import unicodedata
from collections.abc import Container, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from comind_pg.errors import InvalidInputError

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
_USER_NAMES = ["user_id", "end_user_id", "customer_id"]
_MAPPABLE = [*_ALIASES, "title", "user"]


@dataclass(frozen=True)
class SortedFields:
    """A record's values under the memory's field names, and those that have no such name."""

    known: dict[str, Any]
    unknown: dict[str, Any]


class FieldNames:
    """The usual names, and those that the caller maps to a field instead. A dot in a name leads into an object."""

    def __init__(self, mapped: Mapping[str, str | None]) -> None:
        for field in mapped:
            if field not in _MAPPABLE:
                raise InvalidInputError(f"--field: {field!r} is not one of {', '.join(_MAPPABLE)}.")
        if "content" in mapped and not mapped["content"]:
            raise InvalidInputError("--field: content needs a name, as in content=note.")
        self.mapped = dict(mapped)
        self._found: set[str] = set()

    @property
    def content_names(self) -> str:
        return self.mapped.get("content") or ", ".join(["content", *_ALIASES["content"]])

    def never_found(self) -> list[str]:
        return [name for field, name in self.mapped.items() if name and field not in self._found]

    def field_of(self, name: str) -> str | None:
        for field, mapped in self.mapped.items():
            if mapped and _squeezed(name) in (_squeezed(mapped), _squeezed(mapped.partition(".")[0])):
                return field
        usual = _FIELD_AND_RANK.get(_squeezed(name))
        return usual[0] if usual and usual[0] not in self.mapped else None

    def user_in(self, metadata: dict[str, Any]) -> object:
        """Whose a stored row is. Its import may have read the user by this one's name, or by a usual one."""
        names = filter(None, [self.mapped.get("user"), *_USER_NAMES])
        users = (_take(name, {"metadata": metadata})[0] for name in names)
        return next((user for user in users if user is not None), None)

    def sort(self, fields: Mapping[str, Any], *, is_message: bool = False) -> SortedFields:
        """Blank values are left out, as if their names were missing."""
        unknown = {name: value for name, value in fields.items() if not _is_blank(value)}
        known: dict[str, Any] = {}
        user_names = [self.mapped["user"]] if "user" in self.mapped else _USER_NAMES
        # The user's id also stays in the metadata.
        for user_name in filter(None, user_names):
            if (user := _take(user_name, unknown)[0]) is not None:
                known.setdefault("user", user)
        for field, name in self.mapped.items():
            if name and field != "user":
                value, unknown = _take(name, unknown)
                if value is not None:
                    known[field] = value
        self._found.update(known)

        names = {_squeezed(name): name for name in reversed(unknown)}
        for squeezed in sorted(names.keys() & _FIELD_AND_RANK.keys(), key=_FIELD_AND_RANK.__getitem__):
            field, rank = _FIELD_AND_RANK[squeezed]
            if field in known or field in self.mapped:
                continue
            # An `author` that is a whole profile, say, is no speaker's name.
            if rank > 0 and field != "content" and isinstance(unknown[names[squeezed]], dict):
                continue
            known[field] = unknown.pop(names[squeezed])
            if squeezed == "date" and "time" in names:
                known[field] = f"{known[field]} {unknown.pop(names['time'])}"
        is_speaker_open = "speaker" not in known and "speaker" not in self.mapped
        if (is_message or "role" in known) and is_speaker_open and "name" in names:
            known["speaker"] = unknown.pop(names["name"])
        return SortedFields(known=known, unknown=unknown)


def _take(name: str, fields: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The value with this name or dotted path, in the fields or else in their metadata, and the fields without it."""
    for path in ([name], name.split("."), ["metadata", *name.split(".")]):
        value, rest = _take_path(path, fields)
        if not _is_blank(value):
            return value, rest
    return None, fields


def _take_path(path: list[str], fields: object) -> tuple[Any, Any]:
    if isinstance(fields, dict):
        for key, value in fields.items():
            if _squeezed(key) == _squeezed(path[0]):
                rest = dict(fields)
                if len(path) > 1:
                    value, rest[key] = _take_path(path[1:], value)
                if len(path) == 1 or rest[key] == {}:
                    del rest[key]
                return value, rest
    return None, fields


def snake_case(name: str) -> str:
    """One spelling for "Ticket No", "TICKET NO" and "ticket-no"."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", name).lower()).strip("_")


def unused_name(name: str, taken: Container[str]) -> str:
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate


@lru_cache(maxsize=1024)
def _squeezed(name: str) -> str:
    return snake_case(name).replace("_", "")


def _is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and (not value or value.isspace()))
