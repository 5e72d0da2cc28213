"""How an item is kept: its namespace is a context, its key a source id, and its value metadata."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import quote, unquote

from langgraph.store.base import Item, PutOp, SearchItem, get_text_at_path

from comind_pg import Hit, Memory

SCOPE = "langgraph"

_NOT_IN_A_PATH = re.compile(r"[%/\x00]|^\s+$")
_EMPTY = "%"
# A memory needs content, even where search must not find it.
_NOT_INDEXED = "(not indexed)"


def escaped(label: str) -> str:
    return _NOT_IN_A_PATH.sub(lambda match: quote(match[0], safe=""), label) or _EMPTY


def _unescaped(part: str) -> str:
    return "" if part == _EMPTY else unquote(part)


def context_of(namespace: Sequence[str]) -> str:
    return "/".join(map(escaped, namespace))


def namespace_of(context: str) -> tuple[str, ...]:
    return tuple(map(_unescaped, context.split("/"))) if context else ()


def marker(prefix: Sequence[str], **more: object) -> dict[str, Any]:
    """The metadata of every item under a prefix. Recall also sees a context's ancestors, and this shuts them out."""
    return {SCOPE: {"path": {str(depth): escaped(label) for depth, label in enumerate(prefix)}, **more}}


def _lines(value: object, name: str = "") -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _lines(inner, str(key).replace("_", " "))
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _lines(inner, name)
    elif value is not None:
        yield f"{name}: {value}"


def _text(value: Mapping[str, Any], fields: Sequence[str]) -> str:
    parts = (_lines(value) if field == "$" else get_text_at_path(value, field) for field in fields)
    return "\n".join(line for lines in parts for line in lines).strip()


def memory_of(put: PutOp, value: Mapping[str, Any], fields: Sequence[str]) -> dict[str, Any]:
    if put.index is not None:
        # False indexes nothing.
        fields = put.index or ()
    text = _text(value, fields)
    return {
        "content": text or _NOT_INDEXED,
        "context": context_of(put.namespace),
        "source_id": escaped(put.key),
        "source_scope": SCOPE,
        "metadata": marker(put.namespace, value=value, is_indexed=bool(text)),
    }


def value_of(memory: Memory) -> dict[str, Any]:
    value: dict[str, Any] = memory.metadata[SCOPE]["value"]
    return value


def _fields(memory: Memory) -> dict[str, Any]:
    return {
        "namespace": namespace_of(memory.context),
        "key": _unescaped(memory.source_id or ""),
        "value": value_of(memory),
        "created_at": memory.recorded_at,
        "updated_at": memory.updated_at,
    }


def item_of(memory: Memory) -> Item:
    return Item(**_fields(memory))


def search_item_of(memory: Memory) -> SearchItem:
    return SearchItem(**_fields(memory), score=memory.score if isinstance(memory, Hit) else None)
