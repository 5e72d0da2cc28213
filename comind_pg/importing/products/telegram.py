"""The result.json of Telegram Desktop, for one chat or for the whole account."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pydantic import Field

from comind_pg.importing.products.reader import Reader, Shape, converted, first_rows, starts_with_keys
from comind_pg.importing.records import FileRecord, Record, Skipped
from comind_pg.importing.text_file import TextFile


class _Span(Shape):
    text: str = ""
    href: str | None = None

    def __str__(self) -> str:
        return f"{self.text} ({self.href})" if self.href else self.text


class _Message(Shape):
    id: str
    type: str = "message"
    date: Any = None
    date_unixtime: Any = None
    sender: str | None = Field(default=None, alias="from")
    from_id: str | None = None
    text: str | list[str | _Span] = ""
    forwarded_from: str | None = None
    reply_to_message_id: str | None = None
    media_type: str | None = None


class _Chat(Shape):
    id: str | None = None
    name: str | None = None


def _recognises(file: TextFile) -> bool:
    if starts_with_keys(file, "about", "chats") or starts_with_keys(file, "about", "personal_information"):
        return True
    return starts_with_keys(file, "type", "id", "messages") and any(
        not row.keys().isdisjoint({"date_unixtime", "from_id", "actor_id"}) and "date" in row
        for row in first_rows(file, "messages")
    )


def _message(record: FileRecord) -> Iterator[Record]:
    if record.conversation is None:
        yield Skipped(record.line)
        return
    chat = _Chat.model_validate(record.conversation.fields)
    message = _Message.model_validate(record.fields)
    text = message.text if isinstance(message.text, str) else "".join(map(str, message.text))
    if message.type == "service" or not text.strip():
        yield Skipped(record.line)
        return
    # `date` is in the zone of the computer that exported it, and old exports have no other.
    at = message.date_unixtime or message.date
    fields = {
        # Each account numbers its messages itself, so the number alone could be another account's message.
        "source_id": f"{message.id}@{at}",
        "thread": chat.id or chat.name,
        "at": at,
        # Forwarded words are not the sender's.
        "speaker": message.forwarded_from or message.sender or message.from_id,
        "content": text,
        "metadata": {"title": chat.name} if chat.name else None,
        "forwarded_by": message.sender if message.forwarded_from else None,
        "reply_to": message.reply_to_message_id,
        "media_type": message.media_type,
    }
    yield replace(record, fields=fields, conversation=None)


READER = Reader(
    recognises=_recognises,
    read=lambda file: converted(file.read_json(wrappers=["chats", "left_chats", "list"]), _message),
    has_lasting_ids=True,
    has_plain_reading=True,
    path_in_export="result.json",
)
