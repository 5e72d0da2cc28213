"""A Discord channel, in the JSON that DiscordChatExporter writes."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pydantic import Field

from comind_pg.importing.products.reader import Reader, Shape, converted, starts_with_keys
from comind_pg.importing.records import FileRecord, Record, Skipped

# The exporter writes a kind's number where it knows no name.
_NOTICES = {
    "RecipientAdd",
    "RecipientRemove",
    "Call",
    "ChannelNameChange",
    "ChannelIconChange",
    "ChannelPinnedMessage",
    "GuildMemberJoin",
    "ThreadCreated",
    *map(str, range(1, 19)),
}


class _Named(Shape):
    name: str


class _Author(_Named):
    nickname: str = ""
    is_bot: bool = Field(default=False, alias="isBot")


class _Attachment(Shape):
    name: str = Field(default="", alias="fileName")


class _Reference(Shape):
    message_id: str | None = Field(default=None, alias="messageId")


class _Message(Shape):
    id: str
    type: str = "Default"
    timestamp: Any = None
    content: str = ""
    author: _Author
    attachments: list[_Attachment] = Field(default_factory=list)
    reference: _Reference = Field(default_factory=_Reference)


class _Export(Shape):
    guild: _Named
    channel: _Named


def _message(record: FileRecord) -> Iterator[Record]:
    export = _Export.model_validate(record.conversation.fields if record.conversation else record.fields)
    message = _Message.model_validate(record.fields)
    if message.type in _NOTICES or not message.content.strip():
        yield Skipped(record.line)
        return
    fields = {
        "source_id": message.id,
        "thread": export.channel.name,
        "at": message.timestamp,
        "speaker": message.author.nickname or message.author.name,
        "role": "assistant" if message.author.is_bot else None,
        "content": message.content,
        "guild": export.guild.name,
        "reply_to": message.reference.message_id,
        "attachments": [attachment.name for attachment in message.attachments] or None,
    }
    yield replace(record, fields=fields, conversation=None)


READER = Reader(
    recognises=lambda file: starts_with_keys(file, "guild", "channel", "messages"),
    read=lambda file: converted(file.read_json(), _message),
    has_lasting_ids=True,
    has_plain_reading=True,
)
