"""A Slack workspace's export: a folder for each channel, with a file for each day, and lists of users and channels."""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

from pydantic import Field

from comind_pg.errors import InvalidInputError
from comind_pg.importing.encoding import choose_encoding
from comind_pg.importing.field_names import FieldNames
from comind_pg.importing.products.reader import Reader, Shape, converted
from comind_pg.importing.records import FileRecord, Record, Skipped
from comind_pg.importing.text_file import TextFile
from comind_pg.importing.values import context_part

_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_TS = re.compile(r"\d{10}\.\d{6}")
_MARKUP = re.compile(r"<([@#!]?)([^<>|]*)(?:\|([^<>]*))?>")
_ESCAPE = re.compile(r"&(amp|lt|gt);")
# The others are notices, such as that someone joined or that a message was edited.
_SAID = (None, "bot_message", "me_message", "file_share", "file_comment", "thread_broadcast", "reply_broadcast")
_PUBLIC_LISTS = ("users.json", "org_users.json", "channels.json")
_PRIVATE_LISTS = ("groups.json", "dms.json", "mpims.json")


class _Profile(Shape):
    real_name: str = ""
    display_name: str = ""
    name: str = ""

    @property
    def best_name(self) -> str:
        return self.real_name or self.display_name or self.name


class _Listed(_Profile):
    """A user or a channel."""

    id: str
    is_bot: bool = False
    profile: _Profile = Field(default_factory=_Profile)


class _Message(Shape):
    ts: str
    subtype: str | None = None
    text: str = ""
    channel: str | None = None
    user: str = ""
    username: str = ""
    user_profile: _Profile = Field(default_factory=_Profile)
    bot_id: str | None = None
    thread_ts: str | None = None
    files: list[_Profile] = Field(default_factory=list)


@dataclass(frozen=True)
class _Workspace:
    names: dict[str, str]
    bots: set[str]
    private_folders: set[str]


def _recognises(file: TextFile) -> bool:
    return any({"type", "text"} <= row.keys() and _TS.fullmatch(str(row.get("ts"))) for row in file.first_objects)


def _read(file: TextFile) -> Iterator[Record]:
    # A day's file that was renamed is unlikely to be in its channel's folder still.
    folder = file.path.absolute().parent
    channel = folder.name if _DAY.fullmatch(file.path.stem) else None
    lists = (folder.parent / name for name in (*_PUBLIC_LISTS, *_PRIVATE_LISTS))
    workspace = _workspace(tuple((path, path.stat().st_mtime_ns) for path in lists if channel and path.is_file()))
    return converted(file.read_json(), partial(_message, channel=channel, workspace=workspace))


@lru_cache(maxsize=1)
def _workspace(lists: tuple[tuple[Path, int], ...]) -> _Workspace:
    """Thousands of days share the same lists. Each comes with the time of its last change."""
    workspace = _Workspace(names={}, bots=set(), private_folders=set())

    def note(record: FileRecord, is_private: bool) -> list[Record]:
        listed = _Listed.model_validate(record.fields)
        workspace.names[listed.id] = listed.real_name or listed.profile.best_name or listed.name
        if listed.is_bot:
            workspace.bots.add(listed.id)
        if is_private:
            workspace.private_folders.add(listed.name or listed.id)
        return []

    for path, _ in lists:
        try:
            file = TextFile(path=path, encoding=choose_encoding(path, named=None), names=FieldNames({}))
            for bad in converted(file.read_json(), partial(note, is_private=path.name in _PRIVATE_LISTS)):
                raise InvalidInputError(str(bad))
        except InvalidInputError as error:
            raise InvalidInputError(f"the export's {path.name} is damaged: {error}") from error
    return workspace


def _message(record: FileRecord, channel: str | None, workspace: _Workspace) -> Iterator[Record]:
    if record.fields.get("subtype") not in _SAID:
        yield Skipped(record.line)
        return
    message = _Message.model_validate(record.fields)
    text = _MARKUP.sub(partial(_spelled_out, names=workspace.names), message.text)
    if not text.strip():
        yield Skipped(record.line)
        return
    name = workspace.names.get(message.user) or message.user_profile.best_name or message.username
    is_private = channel in workspace.private_folders
    fields = {
        "source_id": message.ts,
        "at": message.ts,
        "context": f"private/{context_part(channel)}" if channel and is_private else None,
        "thread": channel or message.channel,
        "speaker": name or message.user or message.bot_id,
        "role": "assistant" if message.bot_id or message.user in workspace.bots else None,
        "content": _ESCAPE.sub(lambda escape: html.unescape(escape[0]), text),
        "thread_ts": message.thread_ts,
        "attachments": [attachment.name for attachment in message.files if attachment.name] or None,
    }
    yield replace(record, fields=fields)


def _spelled_out(markup: re.Match[str], names: dict[str, str]) -> str:
    sign, target, label = markup.groups()
    if sign == "!":
        return label or f"@{target}"
    if sign:
        return f"{sign}{names.get(target) or label or target}"
    return f"{label} ({target})" if label and label not in target else target.removeprefix("mailto:")


READER = Reader(
    recognises=_recognises,
    read=_read,
    has_lasting_ids=True,
    has_plain_reading=True,
    path_in_export="*/????-??-??.json",
)
