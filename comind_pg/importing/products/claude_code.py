"""A session of Claude Code: JSON Lines, of which only some are what the user and the assistant said to each other."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from pydantic import ConfigDict
from pydantic.alias_generators import to_camel

from comind_pg.importing.products.reader import Reader, Shape, converted, starts_with_keys
from comind_pg.importing.records import FileRecord, Record, Skipped
from comind_pg.importing.text_file import TextFile

_TELLING_KEYS = [
    ("parentUuid", "isSidechain"),
    ("type", "leafUuid"),
    ("type", "messageId", "snapshot"),
    ("type", "sessionId", "operation"),
]
# The program writes these into the user's messages: reminders, the editor's state, commands and their output.
_INSERTED = re.compile(
    r"<(system-reminder|task-notification|command-(?:name|message)|(?:local-command|bash)-\w+|ide_\w+)>.*?</\1>"
    r"|\A\[Request interrupted by user[^\]]*\]",
    re.DOTALL,
)
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_COMMAND_ARGUMENTS = re.compile(r"</?command-args>")


class _Block(Shape):
    type: str
    text: str = ""


class _Message(Shape):
    content: str | list[_Block]
    model: str | None = None


class _Entry(Shape):
    model_config = ConfigDict(alias_generator=to_camel)

    type: str
    uuid: str
    session_id: str
    timestamp: Any = None
    message: _Message
    cwd: str | None = None
    git_branch: str | None = None
    is_meta: bool = False
    # In a subagent's talk, the "user" is the assistant.
    is_sidechain: bool = False
    is_compact_summary: bool = False
    is_api_error_message: bool = False


def _recognises(file: TextFile) -> bool:
    return any(starts_with_keys(file, *keys) for keys in _TELLING_KEYS) or any(
        {"type", "uuid", "sessionId"} <= fields.keys() and isinstance(fields.get("message"), dict)
        for fields in file.first_objects
    )


def _is_named_by_session(file: TextFile) -> bool:
    # The first lines of a resumed session have the id of an earlier one.
    name = file.path.stem
    return bool(_UUID.fullmatch(name)) or any(fields.get("sessionId") == name for fields in file.first_objects)


def _read(file: TextFile) -> Iterator[Record]:
    return converted(file.read_json(), partial(_messages, title=_title(file)))


def _title(file: TextFile) -> object:
    """The last title that the user gave, or else the last that the program made up."""
    latest: dict[str, object] = {}
    for record in file.read_json():
        if isinstance(record, FileRecord) and record.fields.get("type") in ("custom-title", "ai-title", "summary"):
            latest |= record.fields
    return latest.get("customTitle") or latest.get("aiTitle") or latest.get("summary")


def _messages(record: FileRecord, title: object) -> Iterator[Record]:
    if record.fields.get("type") not in ("user", "assistant"):
        yield Skipped(record.line)
        return
    entry = _Entry.model_validate(record.fields)
    if entry.is_meta or entry.is_sidechain or entry.is_compact_summary or entry.is_api_error_message:
        yield Skipped(record.line)
        return
    content = entry.message.content
    blocks = [_Block(type="text", text=content)] if isinstance(content, str) else content
    yield from (Skipped(record.line) for block in blocks if block.type != "text")
    texts = [block.text for block in blocks if block.type == "text"]
    text = "\n".join(texts)
    if entry.type == "user":
        text = _INSERTED.sub("", _COMMAND_ARGUMENTS.sub("", text))
    if text.strip():
        fields = {
            "source_id": entry.uuid,
            "thread": entry.session_id,
            "role": entry.type,
            "at": entry.timestamp,
            "content": text.strip(),
            "title": title,
            "model": entry.message.model,
            "cwd": entry.cwd,
            "git_branch": entry.git_branch,
        }
        yield FileRecord(line=record.line, fields=fields)
    elif texts:
        yield Skipped(record.line)


READER = Reader(
    recognises=_recognises,
    read=_read,
    has_lasting_ids=True,
    path_in_export="*.jsonl",
    has_own_name=_is_named_by_session,
)
