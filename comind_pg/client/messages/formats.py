"""From each library's messages to the one shape that `comind.add_messages` takes."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from pydantic import TypeAdapter

from comind_pg.client.messages.parts import (
    as_parts,
    attachment_of,
    field,
    kind_of,
    result_text,
    text_field,
    text_of,
    without_data,
)

_ROLES = {
    "human": "user",
    "ai": "assistant",
    "model": "assistant",
    "function": "tool",
}
_LANGCHAIN_TYPES = {"human", "ai", "system", "tool", "function"}
_TIME_FIELDS = ("at", "timestamp", "created_at", "createdAt", "create_time", "created")
_TOOL_CALL_ENDINGS = ("tool_use", "_call", "tool-call")
_TOOL_RESULT_ENDINGS = ("tool_result", "_output", "tool-return", "tool-result", "retry-prompt")
# The OpenAI Agents SDK gives this id to every item of a model that is not on the Responses API.
_PLACEHOLDER_ID = "__fake_id__"
_CALL_ID_FIELDS = ("tool_call_id", "tool_use_id", "call_id")
# Reads ISO 8601, and seconds or milliseconds since 1970.
_TIME = TypeAdapter(datetime)


class UnreadableMessageError(Exception):
    """The item is in none of the known formats."""


@dataclass(frozen=True)
class Said:
    """One message. A library's message may hold several, such as a tool's result and then the user's words."""

    role: str
    text: str = ""
    name: str | None = None
    id: str | None = None
    at: datetime | None = None
    attachments: tuple[dict[str, str], ...] = ()
    metadata: dict[str, Any] | None = None


def _time_of(item: object) -> datetime | None:
    for name in _TIME_FIELDS:
        if value := field(item, name):
            # A time that cannot be read costs the message only its time.
            with suppress(ValueError):
                at = _TIME.validate_python(value)
                return at if at.tzinfo else at.replace(tzinfo=UTC)
    return None


def _id_of(item: object, *names: str) -> str | None:
    given = field(item, *names)
    return None if given in (None, _PLACEHOLDER_ID) else str(given)


def _metadata_of(item: object) -> dict[str, Any] | None:
    """Only the plain form has any: what a library keeps under that name is its own."""
    if isinstance(item, Mapping) and "role" in item and "content" in item and isinstance(item.get("metadata"), dict):
        # Metadata that is not JSON costs the message only its metadata.
        with suppress(TypeError, ValueError, RecursionError):
            return dict(json.loads(json.dumps(item["metadata"], allow_nan=False)))
    return None


def _role_of(item: object) -> str | None:
    role = text_field(item, "role")
    if role is None:
        kind = kind_of(item).lower().removesuffix("messagechunk")
        role = kind if kind in _LANGCHAIN_TYPES else None
    return None if role is None else _standard_role(role)


def _standard_role(role: str) -> str:
    # `lower` also gives the value of an enum of texts.
    role = role.lower().strip()
    return _ROLES.get(role, role)


class MessageReader:
    """Reads the items of one history, in order. A tool's result is named after the call that came before it."""

    def __init__(self) -> None:
        self._tool_names: dict[str, str] = {}

    def read(self, item: Any) -> list[Said]:
        """What is not said, such as reasoning or a call of a tool, gives nothing."""
        metadata = _metadata_of(item)
        return [replace(said, text=without_data(said.text), metadata=metadata) for said in self._item(item)]

    def _item(self, item: Any) -> Iterator[Said]:
        kind = kind_of(item)
        if isinstance(item, str):
            # This and the next are LangChain's short forms.
            yield Said(role="user", text=item)
        elif isinstance(item, tuple | list) and len(item) == 2 and isinstance(item[0], str):
            yield from self._message({"content": item[1]}, _standard_role(item[0]))
        elif kind == "constructor" and field(item, "kwargs"):
            # This and the next are how LangChain serialises a message.
            yield from self._item(field(item, "kwargs"))
        elif field(item, "content") is None and field(field(item, "data"), "content") is not None:
            yield from self._item({"type": kind, **field(item, "data")})
        elif kind in ("request", "response") and field(item, "parts") is not None:
            yield from self._pydantic_ai_message(item)
        elif choices := field(item, "choices"):
            yield from self._item(field(choices[0], "message"))
        elif field(item, "object") == "response":
            for output in as_parts(field(item, "output")):
                yield from self._item(output)
        elif kind.endswith(_TOOL_RESULT_ENDINGS):
            yield self._tool_result(item)
        elif role := _role_of(item):
            yield from self._message(item, role)
        elif kind.endswith(_TOOL_CALL_ENDINGS):
            self._note_call(item)
            # A call that the provider ran itself holds its own result.
            if field(item, "output") is not None:
                yield self._tool_result(item)
        elif not kind or kind == "message" or text_field(item, "content", "text"):
            raise UnreadableMessageError(f"this {type(item).__name__} has no role, and is in no known format")

    def _message(self, item: object, role: str) -> Iterator[Said]:
        if role == "tool":
            yield self._tool_result(item)
            return
        for call in as_parts(field(item, "tool_calls")):
            self._note_call(call)
        content = field(item, "content", "parts", "text", "refusal")
        if content is None:
            content = field(field(item, "audio"), "transcript")
        if isinstance(content, int | float):
            content = str(content)
        who = Said(role=role, name=text_field(item, "name", "speaker"), id=_id_of(item, "id"), at=_time_of(item))
        yield from self._parts(as_parts(content), who)

    def _parts(self, parts: list[Any], who: Said) -> Iterator[Said]:
        """The words between two results of tools are one message."""
        words: list[Any] = []
        for part in parts:
            kind = kind_of(part)
            if kind.endswith(_TOOL_RESULT_ENDINGS):
                yield from _spoken(words, who)
                words = []
                result = self._tool_result(part)
                yield replace(result, at=result.at or who.at)
            elif kind.endswith(_TOOL_CALL_ENDINGS):
                self._note_call(part)
            else:
                words.append(part)
        yield from _spoken(words, who)

    def _pydantic_ai_message(self, message: object) -> Iterator[Said]:
        parts = as_parts(field(message, "parts"))
        if kind_of(message) == "response":
            yield from self._parts(parts, Said(role="assistant", at=_time_of(message)))
            return
        # What a tool adds with `ToolReturn.content` is a user prompt too, beside its result. The user's own prompt gets
        # there when the requests of two runs are merged: it then comes last, and the request has no run.
        has_results = any(kind_of(part).endswith(_TOOL_RESULT_ENDINGS) for part in parts)
        for place, part in enumerate(parts, 1):
            is_users = not has_results or (place == len(parts) and field(message, "run_id") is None)
            who = Said(role="user" if is_users else "tool", at=_time_of(part) or _time_of(message))
            if kind_of(part) == "user-prompt":
                yield from _spoken(as_parts(field(part, "content")), who)
            elif kind_of(part) == "speech":
                yield from _spoken([part], replace(who, role="user"))
            elif kind_of(part).endswith(_TOOL_RESULT_ENDINGS):
                yield self._tool_result(part)

    def _note_call(self, call: object) -> None:
        name = text_field(call, "name", "tool_name") or text_field(field(call, "function", "custom"), "name")
        if name and (call_id := _id_of(call, *_CALL_ID_FIELDS, "id")):
            self._tool_names[call_id] = name

    def _tool_result(self, item: object) -> Said:
        call_id = _id_of(item, *_CALL_ID_FIELDS, "id")
        return Said(
            role="tool",
            text=result_text(field(item, "content", "output", "result")),
            name=text_field(item, "tool_name", "name") or self._tool_names.get(call_id or ""),
            id=call_id,
            at=_time_of(item),
        )


def _spoken(parts: list[Any], who: Said) -> Iterator[Said]:
    texts = [text for part in parts if (text := text_of(part) or text_field(part, "transcript"))]
    attachments = tuple(note for part in parts if (note := attachment_of(part)))
    # Anthropic splits a text where each citation starts and ends, also within a sentence.
    separator = "" if any(field(part, "citations") for part in parts if kind_of(part) == "text") else "\n"
    if texts or attachments:
        yield replace(who, text=separator.join(texts), attachments=attachments)
