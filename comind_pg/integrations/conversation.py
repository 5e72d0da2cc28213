"""One thread of one user, as an agent framework needs it: the history to send to a model, and a brief.

Each entry of the history is a memory, and there is no second copy. So what is erased, edited or aged out is gone from
the history too.
"""

import asyncio
import json
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

from comind_pg import AsyncMind, InvalidInputError, Memory, Mind, NotFoundError

Kind = Literal["user", "assistant", "call", "result"]

BRIEF_HEADING = "What you remember of this user. The application adds this note, and the user does not see it."
# The key in a memory's metadata for what its text does not say of the entry.
_METADATA_KEY = "history"
# A blank message is not stored, and a call must keep its result.
_BLANK_MARK = "[empty]"
# As many as always fit in a query.
_MOST_QUERY_CHARACTERS = 16_384
_PAGE = 500


@dataclass(frozen=True, kw_only=True)
class Entry:
    """A message, a call of a tool, or a call's result."""

    kind: Kind
    # The words, the arguments or the result. Going in, it is anything that `add_messages` takes as content.
    content: Any
    call_id: str = ""
    tool: str | None = None
    # The framework's own fields. Erasure does not search them, so they hold nobody's words.
    details: dict[str, Any] = field(default_factory=dict)
    memory_id: str = ""

    def as_message(self) -> dict[str, Any]:
        """For `add_messages`. A call has the role `tool`, which keeps it out of briefs and of extraction."""
        if self.kind in ("user", "assistant"):
            metadata = {_METADATA_KEY: {"details": self.details}} if self.details else None
            return {"role": self.kind, "content": self.content, "metadata": metadata}
        is_blank = not (self.content.strip() if isinstance(self.content, str) else self.content)
        noted = {"kind": self.kind, "call_id": self.call_id, "details": self.details, "is_blank": is_blank}
        return {
            "role": "tool",
            "content": _BLANK_MARK if is_blank else self.content,
            "name": self.tool,
            "id": self.call_id if self.kind == "result" else f"call {self.call_id}",
            "metadata": {_METADATA_KEY: noted},
        }

    def json_arguments(self) -> str:
        """A provider refuses arguments that are not JSON, as those may be that were masked, cut or edited."""
        with suppress(ValueError):
            if isinstance(json.loads(self.content or "{}"), dict):
                return str(self.content or "{}")
        return json.dumps({"arguments": self.content}, ensure_ascii=False)


def _entry_of(memory: Memory) -> Entry | None:
    """None for a memory that has no place in a history, such as a note, or a result whose call was never stored."""
    noted = memory.metadata.get(_METADATA_KEY)
    if not isinstance(noted, dict):
        noted = {}
    details = noted.get("details", {})
    if memory.role in ("user", "assistant"):
        kind: Kind = "user" if memory.role == "user" else "assistant"
        return Entry(kind=kind, content=memory.content, details=details, memory_id=memory.id)
    if memory.role == "tool" and noted.get("kind") in ("call", "result"):
        return Entry(
            kind=noted["kind"],
            content="" if noted["is_blank"] else memory.content,
            call_id=noted["call_id"],
            tool=memory.speaker,
            details=details,
            memory_id=memory.id,
        )
    return None


def _paired(entries: Sequence[Entry]) -> list[Entry]:
    """Without the calls that get no result before the user speaks again, and the results that have no call."""
    open_calls: dict[str, Entry] = {}
    paired_ids: set[str] = set()
    for entry in entries:
        if entry.kind == "user":
            open_calls.clear()
        elif entry.kind == "call":
            open_calls[entry.call_id] = entry
        elif entry.kind == "result" and (call := open_calls.pop(entry.call_id, None)):
            paired_ids |= {call.memory_id, entry.memory_id}
    return [entry for entry in entries if entry.kind in ("user", "assistant") or entry.memory_id in paired_ids]


def require_users_mind(mind: object, needed_by: str) -> None:
    example = 'such as db.tenant("acme").within("users/ann")'
    if not isinstance(mind, Mind | AsyncMind):
        raise InvalidInputError(f"{needed_by} takes one user's mind, {example}, and not a {type(mind).__name__}")
    if not mind.context:
        raise InvalidInputError(f"{needed_by} takes one user's mind, {example}, and this one is the whole tenant's")


@dataclass(frozen=True, kw_only=True)
class Conversation:
    mind: Mind | AsyncMind
    thread: str
    speaker: str | None
    tokens: int
    mask_secrets: bool

    async def add(self, messages: Sequence[object], *, append: bool) -> None:
        if messages:
            options = {"speaker": self.speaker, "mask_secrets": self.mask_secrets, "append": append}
            await self._call(self.mind.add_messages, messages, thread=self.thread, **options)

    async def history(self, limit: int | None) -> list[Entry]:
        """Of the latest `limit` entries, those that a provider will take, oldest first."""
        return _paired(await self._latest(limit))

    async def pop(self) -> Entry | None:
        while latest := await self._latest(1):
            # Somebody else may have taken it meanwhile.
            with suppress(NotFoundError):
                await self._call(self.mind.forget, latest[0].memory_id)
                return latest[0]
        return None

    async def clear(self) -> None:
        await self._call(self.mind.forget, thread=self.thread)

    async def brief(self, query: str, *, shown: Collection[str]) -> str | None:
        """The text to put before the user's message. `shown` has the texts of the prompt's messages."""
        # Recalling those would only repeat them, and the user's message would be its own best hit. The search goes
        # further back than the prompt is long, because the thread also has calls that the history leaves out.
        texts = set(shown)
        repeats = [entry.memory_id for entry in await self._latest(2 * len(shown)) if entry.content in texts]
        options = {"tokens": self.tokens, "speaker": self.speaker, "exclude": repeats}
        brief = await self._call(self.mind.brief, query[:_MOST_QUERY_CHARACTERS], **options)
        return f"{BRIEF_HEADING}\n{brief.text}" if brief.text else None

    async def _latest(self, limit: int | None) -> list[Entry]:
        scope = {"thread": self.thread, "types": ["OBSERVATION"], "status": "active", "newest_first": True}
        entries: list[Entry] = []
        cursor = None
        while limit is None or len(entries) < limit:
            wanted = _PAGE if limit is None else min(limit - len(entries), _PAGE)
            page = await self._call(self.mind.list_memories, limit=wanted, after=cursor, **scope)
            entries += filter(None, map(_entry_of, page))
            if not (cursor := page.next):
                break
        return entries[::-1]

    async def _call(self, method: Callable[..., Any], *arguments: object, **options: object) -> Any:
        if isinstance(self.mind, AsyncMind):
            return await method(*arguments, **options)
        return await asyncio.to_thread(method, *arguments, **options)
