"""A Discord channel, in the JSON that DiscordChatExporter writes."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pydantic import Field

from comind_pg.importing.products.reader import Reader, Shape, converted, starts_with_keys
from comind_pg.importing.records import FileRecord, Record, Skipped
from comind_pg.importing.values import context_part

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
_MENTION = re.compile(r"<@!?(\d+)>")


class _Named(Shape):
    id: str | None = None
    name: str


class _Channel(_Named):
    type: str = ""


class _User(_Named):
    nickname: str = ""
    is_bot: bool = Field(default=False, alias="isBot")

    @property
    def best_name(self) -> str:
        return self.nickname or self.name


class _Attachment(Shape):
    name: str = Field(default="", alias="fileName")


class _Reference(Shape):
    message_id: str | None = Field(default=None, alias="messageId")


class _Message(Shape):
    id: str
    type: str = "Default"
    timestamp: Any = None
    content: str = ""
    author: _User
    mentions: list[_User] = Field(default_factory=list)
    attachments: list[_Attachment] = Field(default_factory=list)
    reference: _Reference = Field(default_factory=_Reference)


class _Export(Shape):
    guild: _Named
    channel: _Channel


def _message(record: FileRecord) -> Iterator[Record]:
    export = _Export.model_validate(record.conversation.fields if record.conversation else record.fields)
    message = _Message.model_validate(record.fields)
    if message.type in _NOTICES or not message.content.strip():
        yield Skipped(record.line)
        return
    channel = export.channel
    names = {user.id: f"@{user.best_name}" for user in message.mentions}
    # A direct conversation is named after people, and two people may have one name.
    private = f"private/{context_part(channel.id or channel.name)}"
    fields = {
        "source_id": message.id,
        "context": private if channel.type.startswith("Direct") else None,
        "thread": channel.name,
        "at": message.timestamp,
        "speaker": message.author.best_name,
        "role": "assistant" if message.author.is_bot else None,
        "content": _MENTION.sub(lambda mention: names.get(mention[1], mention[0]), message.content),
        "guild": export.guild.name,
        "reply_to": message.reference.message_id,
        "attachments": [attachment.name for attachment in message.attachments] or None,
    }
    yield replace(record, fields=fields, conversation=None, conversation_id=channel.id)


READER = Reader(
    recognises=lambda file: starts_with_keys(file, "guild", "channel", "messages"),
    read=lambda file: converted(file.read_json(), _message),
    has_lasting_ids=True,
    has_plain_reading=True,
)
