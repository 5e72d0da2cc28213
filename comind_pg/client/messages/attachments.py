"""A turn's message, given as content parts: its text, which is stored, and its attachments, which are not."""

import base64
import binascii
import re

from comind_pg.client.messages.parts import as_parts, field, kind_of, text_field, text_of
from comind_pg.errors import ConfigurationError, InvalidInputError
from comind_pg.text import storable
from comind_pg.types.llm import Attachment

_DATA_URL = re.compile(r"data:(?P<media_type>[^;,]*)(?:;[^;,]*)*?;base64,(?P<data>.*)", re.DOTALL)
_AUDIO_TYPES = {"mp3": "audio/mpeg", "wav": "audio/wav"}


def _attachment(part: object) -> Attachment:
    """From a part as OpenAI's two APIs, Anthropic's or pydantic-ai spell it."""
    if isinstance(part, Attachment):
        return part
    inner = field(part, "image_url", "input_audio", "file", "source") or part
    payload = inner if isinstance(inner, str) else field(inner, "url", "file_url", "data", "file_data")
    if payload is None:
        raise ValueError(f"a part of the kind {kind_of(part) or type(part).__name__!r} has no text, data or URL")
    media_type = text_field(inner, "media_type", "mime_type") or _AUDIO_TYPES.get(text_field(inner, "format") or "")
    name = text_field(inner, "filename", "title")
    if isinstance(payload, str) and kind_of(inner) == "text":
        payload = storable(payload).encode()
    if isinstance(payload, str) and payload.startswith(("http://", "https://")):
        is_document = re.search("file|document", kind_of(part))
        return Attachment(url=payload, media_type=media_type or ("application/pdf" if is_document else None), name=name)
    if isinstance(payload, str):
        if found := _DATA_URL.fullmatch(payload):
            media_type, payload = found["media_type"], found["data"]
        try:
            payload = base64.b64decode("".join(payload.split()), validate=True)
        except binascii.Error:
            raise ValueError("its data is neither base64 nor an http URL. For a file, pass its bytes") from None
    return Attachment(data=payload, media_type=media_type, name=name)


def read_content(content: object) -> tuple[str, list[Attachment]]:
    """The text ends with a note of each attachment, such as "[image]", so that later turns know of it."""
    texts, attachments = [], []
    for place, part in enumerate(as_parts(content)):
        if (text := text_of(part)) is not None:
            texts.append(text)
            continue
        try:
            attachments.append(_attachment(part))
        except (ConfigurationError, ValueError) as error:
            raise InvalidInputError(f"message[{place}]: {error}") from None
    return storable("\n".join([*texts, *(f"[{attachment.kind}]" for attachment in attachments)])), attachments
