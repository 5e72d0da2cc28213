"""The parts of a message's content: text, attachments, and what a tool returned."""

import dataclasses
import json
import re
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

_TEXT_KINDS = {"", "text", "input_text", "output_text", "refusal", "text-content"}
# What an attachment is noted as, by a word in the name of its kind or in its media type.
_MEDIA = {
    "image": "image",
    "screenshot": "image",
    "audio": "audio",
    "video": "video",
    "file": "file",
    "document": "file",
    "binary": "file",
    "upload": "file",
    "plain": "file",
    "media": "file",
    "structured": "data",
}
_PAYLOADS = ("source", "data", "base64", "url", "image_url", "file", "file_id", "file_data", "file_url")
_DATA_URL = re.compile(r"data:[\w/+.;=-]{0,100};base64,[A-Za-z0-9+/=_-]{16,}")
# A whole result, or a whole string in its JSON. The mixed case tells it from hexadecimal and from gene sequences.
_BASE64 = re.compile(r'(?<![^"])(?=[^"]{0,255}[a-z])(?=[^"]{0,255}[A-Z])[A-Za-z0-9+/_-]{256,}+={0,2}(?![^"])')
_DATA_NOTE = "[data]"
_MOST_NAME_CHARACTERS = 200


def field(item: object, *names: str) -> Any:
    """The first of these keys or attributes that has a value."""
    for name in names:
        value = item.get(name) if isinstance(item, Mapping) else getattr(item, name, None)
        if value is not None:
            return value
    return None


def text_field(item: object, *names: str) -> str | None:
    return next((value for name in names if isinstance(value := field(item, name), str) and value.strip()), None)


def kind_of(item: object) -> str:
    return text_field(item, "part_kind", "type", "kind") or ""


def as_parts(content: object) -> list[Any]:
    if content is None:
        return []
    return list(content) if isinstance(content, list | tuple) else [content]


def text_of(part: object) -> str | None:
    """None for a part that is not text, such as reasoning or a document."""
    if isinstance(part, str):
        return part
    if kind_of(part) in _TEXT_KINDS and not field(part, "thought"):
        text = field(part, "text", "refusal", "content")
        return text if isinstance(text, str) else None
    return None


def attachment_of(part: object) -> dict[str, str] | None:
    """A note of an image, a recording or a file. Its data and its address, which may grant access, are left out."""
    words = re.split("[-_]", kind_of(part))
    if words[-1] in ("call", "result") or not any(word in _MEDIA for word in words):
        return None
    inner = field(part, "file", "source", "content")
    media_type = text_field(part, "mime_type", "media_type") or text_field(inner, "media_type") or ""
    note = {"type": next(_MEDIA[word] for word in [media_type.partition("/")[0], *words] if word in _MEDIA)}
    if name := text_field(part, "filename", "title") or text_field(inner, "filename"):
        note["name"] = name[:_MOST_NAME_CHARACTERS]
    return note


def without_data(text: str) -> str:
    return _DATA_URL.sub(_DATA_NOTE, text)


def result_text(result: object) -> str:
    """What a tool returned: text as it is, and anything else as JSON."""
    is_parts = isinstance(result, list | tuple) and any(_is_content_part(part) for part in result)
    texts = []
    for part in as_parts(result) if is_parts or result is None else [result]:
        plain = _plain(part)
        text = plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False, default=str)
        texts.append(_BASE64.sub(_DATA_NOTE, text))
    return "\n".join(texts)


def _is_attachment(value: object) -> bool:
    # A tool's own data may say "type": "file" too.
    return attachment_of(value) is not None and field(value, *_PAYLOADS) is not None


def _is_text_part(value: object) -> bool:
    return kind_of(value) in ("text", "input_text", "output_text") and isinstance(field(value, "text"), str)


def _is_content_part(value: object) -> bool:
    return _is_text_part(value) or _is_attachment(value)


def _plain(value: Any) -> object:
    """The value for JSON, with a note in place of bytes and attachments."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes | bytearray):
        return _DATA_NOTE
    if _is_text_part(value):
        return field(value, "text")
    if _is_attachment(value) and (note := attachment_of(value)):
        return f"[{note['type']}]"
    if isinstance(value, BaseModel):
        value = dict(value)
    elif dataclasses.is_dataclass(value):
        value = {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        # A provider's block must read the same as an object, which has every field, and as a dict, which may not.
        is_block = kind_of(value) != ""
        return {
            str(key): _plain(item)
            for key, item in value.items()
            if not (is_block and (item is None or str(key).startswith("encrypted_")))
        }
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value
