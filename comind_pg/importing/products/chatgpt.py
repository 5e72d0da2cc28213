"""ChatGPT's conversations.json, or its numbered parts. A conversation is a tree, of which one branch is current."""

import json
import re
from collections.abc import Iterator
from typing import Any

from pydantic import AliasChoices, Field

from comind_pg.importing.products.reader import Reader, Shape, converted, first_rows, is_plain_row, named_conversation
from comind_pg.importing.records import FileRecord, Record, RowError, Skipped
from comind_pg.importing.text_file import TextFile

# Private-use characters enclose a kind and its arguments, which the app draws as a citation, a link or a card.
_MARKER = re.compile("( ?)\ue200([^\ue200\ue201]*)\ue201")
_OTHER_MARK = re.compile("[\ue203-\ue206]|【\\d+(:\\d+)?†[^【】]*】")
_TOOL_RESULT = re.compile(r"turn\d+[a-z]")


class _Author(Shape):
    role: str


class _Content(Shape):
    parts: list[Any] = Field(default_factory=list)
    text: str = ""


class _Attachment(Shape):
    name: str = ""


class _Details(Shape):
    is_visually_hidden_from_conversation: bool = False
    model_slug: str | None = None
    attachments: list[_Attachment] = Field(default_factory=list)


class _Message(Shape):
    author: _Author
    content: _Content = Field(default_factory=_Content)
    create_time: Any = None
    recipient: str = "all"
    metadata: _Details = Field(default_factory=_Details)

    @property
    def is_said(self) -> bool:
        """Not a tool's call or result, or a hidden prompt. Reasoning has neither parts nor text."""
        is_shown = self.recipient == "all" and not self.metadata.is_visually_hidden_from_conversation
        return is_shown and self.author.role in ("user", "assistant")


class _Node(Shape):
    parent: str | None = None
    message: _Message | None = None


class _Chat(Shape):
    id: str = Field(validation_alias=AliasChoices("conversation_id", "id"))
    title: str | None = None
    create_time: Any = None
    current_node: str | None = None
    mapping: dict[str, _Node]


def _recognises(file: TextFile) -> bool:
    rows = (row for row in first_rows(file, "conversations") if not is_plain_row(row))
    return any("mapping" in row and ("current_node" in row or "create_time" in row) for row in rows)


def _messages(record: FileRecord) -> Iterator[Record]:
    chat = _Chat.model_validate(record.fields)
    conversation = named_conversation(chat.id, title=chat.title)
    branch = _current_branch(chat)
    yield from (Skipped(record.line) for id, node in chat.mapping.items() if node.message and id not in branch)
    at = chat.create_time
    for id, node in branch.items():
        if (message := node.message) is None:
            continue
        if not message.is_said:
            yield Skipped(record.line)
            continue
        at = message.create_time or at
        fields = {
            "source_id": id,
            "role": message.author.role,
            "at": at,
            "content": [_plain(part) for part in message.content.parts or [message.content.text] if part],
            "model": message.metadata.model_slug,
            "attachments": [attachment.name for attachment in message.metadata.attachments] or None,
        }
        yield FileRecord(line=record.line, fields=fields, conversation=conversation)


def _current_branch(chat: _Chat) -> dict[str, _Node]:
    id = chat.current_node
    if id not in chat.mapping:
        parents = {node.parent for node in chat.mapping.values()}
        leaves = [id for id in chat.mapping if id not in parents]
        # Nodes are listed in the order in which they were made.
        id = leaves[-1] if leaves else None
    branch: dict[str, _Node] = {}
    while id is not None and id in chat.mapping:
        if id in branch:
            raise RowError(f"in the conversation {chat.id!r}, a message is its own ancestor")
        branch[id] = chat.mapping[id]
        id = branch[id].parent
    return dict(reversed(branch.items()))


def _plain(part: object) -> object:
    if isinstance(part, str):
        return _OTHER_MARK.sub("", _MARKER.sub(_spelled_out, part))
    # A transcript of speech has text. Of an image or a recording, only the kind is kept.
    if isinstance(part, dict) and "text" not in part:
        return {"type": part.get("content_type")}
    return part


def _spelled_out(marker: re.Match[str]) -> str:
    kind, *arguments = marker[2].split("\ue202")
    words = _label(arguments[0]) if arguments and not kind.endswith("cite") else ""
    if not words:
        return ""
    links = [f"({link})" for link in arguments[1:] if link.startswith(("http://", "https://")) and link != words]
    return marker[1] + " ".join([words, *links])


def _label(argument: str) -> str:
    """The words that are shown: the argument itself, or the name in a card's list. A widget's object has none."""
    try:
        value = json.loads(argument)
    except (ValueError, RecursionError):
        return "" if _TOOL_RESULT.match(argument) else argument
    match value:
        case [_, str(name), *_]:
            return name
        case list() | dict():
            return ""
    return argument


READER = Reader(
    recognises=_recognises,
    read=lambda file: converted(file.read_json(wrappers=["conversations"]), _messages),
    has_lasting_ids=True,
    path_in_export="conversations*.json",
)
