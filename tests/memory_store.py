"""The least that a MemoryStore can be: a list, searched by shared words."""

import re
from datetime import UTC, datetime

from comind_pg import Begun, Note, Standing, Trace


def words(text):
    return set(re.findall(r"\w{4,}", text.lower()))


class ListStore:
    def __init__(self):
        self.notes, self.threads = [], {}

    def add(self, text, thread=None, **fields):
        note = Note(id=f"n{len(self.notes)}", text=text, at=datetime.now(UTC), **fields)
        self.notes.append(note)
        self.threads[note.id] = thread
        return note

    def begin_turn(self, request):
        return Begun(f"turn{len(self.notes)}", self.add(request.message, request.thread, role="user"))

    def keep_turn(self, turn):
        pass

    def standing(self, request, turn):
        own = [note for note in self.notes[:-1] if request.thread and self.threads[note.id] == request.thread]
        return Standing(recent=own[::-1])

    def search(self, request, query, limit, exclude):
        return [note for note in self.notes if note.id not in exclude and words(query) & words(note.text)][:limit]

    def finish_turn(self, request, turn, record):
        if record.response:
            self.add(record.response, request.thread, role="assistant")
        artifacts = [
            artifact
            if artifact.rejected
            else artifact.model_copy(update={"id": self.add(artifact.content, type=artifact.type).id})
            for artifact in record.artifacts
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
