"""The conversations.json that claude.ai exports."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from pydantic import Field

from comind_pg.importing.products.reader import Reader, Shape, converted, named_conversation, starts_with_keys
from comind_pg.importing.records import FileRecord, Record
from comind_pg.importing.text_file import TextFile

# Older exports have the reasoning inside the reply's text.
_REASONING = re.compile(r"<antThinking>.*?</antThinking>\s*", re.DOTALL | re.IGNORECASE)


class _Block(Shape):
    text: str = ""


class _File(Shape):
    file_name: str = ""
    extracted_content: str = ""


class _Message(Shape):
    uuid: str
    sender: str
    created_at: Any = None
    text: str = ""
    content: list[_Block] = Field(default_factory=list)
    attachments: list[_File] = Field(default_factory=list)
    files: list[_File] = Field(default_factory=list)


class _Account(Shape):
    uuid: str | None = None


class _Chat(Shape):
    uuid: str
    name: str | None = None
    created_at: Any = None
    account: _Account = Field(default_factory=_Account)
    chat_messages: list[_Message]


def _read(file: TextFile) -> Iterator[Record]:
    # A team's export holds everybody's chats. One person's needs no context named after an account's id.
    accounts = {str(record.fields.get("account")) for record in file.read_json() if isinstance(record, FileRecord)}
    return converted(file.read_json(), partial(_messages, is_team=len(accounts - {"None"}) > 1))


def _messages(record: FileRecord, is_team: bool) -> Iterator[Record]:
    chat = _Chat.model_validate(record.fields)
    user = chat.account.uuid if is_team else None
    conversation = named_conversation(chat.uuid, title=chat.name, at=chat.created_at, user_id=user)
    for message in chat.chat_messages:
        # Where there are blocks, `text` also holds reasoning, and placeholders for tool calls.
        texts = [block.text for block in message.content if block.text] if message.content else [message.text]
        if message.sender != "human":
            texts = [_REASONING.sub("", text) for text in texts]
        fields = {
            "source_id": message.uuid,
            "role": "user" if message.sender == "human" else message.sender,
            "at": message.created_at,
            "content": texts,
            "attachments": [file.file_name for file in message.attachments + message.files if file.file_name] or None,
        }
        yield FileRecord(line=record.line, fields=fields, conversation=conversation)
        # An attached document is not the user's own words, so it gets no role.
        for number, attachment in enumerate(message.attachments, 1):
            fields = {
                "source_id": f"{message.uuid}/{number}",
                "at": message.created_at,
                "content": attachment.extracted_content,
                "attachment": attachment.file_name,
            }
            yield FileRecord(line=record.line, fields=fields, conversation=conversation)


READER = Reader(
    recognises=lambda file: starts_with_keys(file, "uuid", "chat_messages"),
    read=_read,
    has_lasting_ids=True,
    path_in_export="conversations*.json",
)
