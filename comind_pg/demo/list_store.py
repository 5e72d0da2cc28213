"""A MemoryStore made of a list, which shows that a turn needs nothing of PostgreSQL."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from comind_pg.extending import Begun, Record, Request, Standing
from comind_pg.results import Note, Trace


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w{4,}", text.lower()))


class ListStore:
    """It keeps what was said and concluded, ranks by shared words, and has no conversation window."""

    def __init__(self) -> None:
        self.notes: list[Note] = []

    def _add(self, text: str, **fields: Any) -> Note:
        self.notes.append(Note(id=f"note-{len(self.notes)}", text=text, at=datetime.now(UTC), **fields))
        return self.notes[-1]

    def begin_turn(self, request: Request) -> Begun:
        return Begun(f"turn-{len(self.notes)}", self._add(request.message, role="user"))

    def keep_turn(self, turn: Begun) -> None:
        """Nothing else can take the thread, so there is no lease to renew."""

    def standing(self, request: Request, turn: Begun | None) -> Standing:
        return Standing()

    def search(self, request: Request, query: str, limit: int, exclude: Sequence[str]) -> list[Note]:
        others = (note for note in self.notes if note.id not in exclude)
        return sorted(others, key=lambda note: -len(_words(query) & _words(note.text)))[:limit]

    def finish_turn(self, request: Request, turn: Begun, record: Record) -> Trace:
        if record.response:
            self._add(record.response, role="assistant")
        artifacts = [
            each if each.rejected else each.model_copy(update={"id": self._add(each.content, type=each.type).id})
            for each in record.artifacts
        ]
        return Trace(
            id=turn.id,
            context=request.context,
            thread=request.thread,
            status="completed" if record.response else "failed",
            started_at=turn.message.at,
            response=record.response,
            error=record.error,
            packet=record.packet,
            model_calls=record.model_calls,
            artifacts=artifacts,
        )
