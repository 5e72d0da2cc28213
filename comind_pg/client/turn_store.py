"""The MemoryStore that is PostgreSQL."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

from comind_pg.client.reading import ReadingOperations
from comind_pg.effects import Plan
from comind_pg.errors import TurnError
from comind_pg.models.memory import Hit
from comind_pg.models.trace import Note, Trace
from comind_pg.runtime.store import Begun, Record, Request, Standing
from comind_pg.store.calls import Jsonb

# The agent's own replies mostly repeat what it knew.
_RESPONSE_IMPORTANCE = 0.2
_MOST_CLUES = 12


def _plain(record: Record, at: object) -> dict[str, Any]:
    without_text = {"candidates": {"__all__": {"memory": {"text"}}}}
    response = {"content": record.response, "role": "assistant", "at": at, "importance": _RESPONSE_IMPORTANCE}
    return {
        "packet": record.packet and record.packet.model_dump(mode="json", exclude=without_text),
        "response": None if record.response is None else response,
        "error": record.error,
        "model_calls": [call.model_dump(mode="json") for call in record.model_calls],
        "artifacts": [artifact.model_dump(mode="json") for artifact in record.artifacts],
        "reinforcements": [reinforcement.model_dump() for reinforcement in record.reinforcements],
        "importance": record.importance,
        "anchor": record.anchor and record.anchor.model_dump(),
        "summarised": record.summarised,
    }


def _notes(hit: Hit) -> Iterator[Note]:
    yield Note.model_validate({**dict(hit), "text": hit.passage})
    # An insight does not restate its clues, and they may yet lead elsewhere.
    if hit.type == "INSIGHT":
        clues = [memory for memory in hit.collapsed if memory.id in hit.sources or memory.type != "OBSERVATION"]
        for clue in clues[:_MOST_CLUES]:
            yield Note.model_validate({**dict(clue), "text": clue.content, "score": hit.score})


class PostgresStore:
    """Serves one turn."""

    def __init__(self, mind: ReadingOperations) -> None:
        self._mind = mind
        self._settings = mind._services.settings
        self._beginning: dict[str, object] | None = None

    def begin_turn(self, request: Request) -> Plan[Begun | Trace | Literal["busy"]]:
        # Embedded once, however long the thread is busy.
        if self._beginning is None:
            fields = {"content": request.message, "role": "user", "speaker": request.speaker, "at": request.at}
            fields |= {"context": request.context, "thread": request.thread}
            self._beginning = {
                "input": Jsonb(fields),
                "vectors": (yield from self._mind._vectors_for("texts_to_embed", memories=Jsonb([fields]))),
                "model": self._mind._model,
                "idempotency_key": request.idempotency_key,
                "lease_seconds": self._settings.turn_lease_seconds,
                "language": self._settings.language,
            }
        [row] = yield from self._mind._write([self._mind._call("begin_turn", **self._beginning)])
        if row["state"] == "busy":
            return "busy"
        if row["state"] == "completed":
            return (yield from self._mind._one(Trace, "trace", id=row["id"]))
        return Begun(row["id"], Note.model_validate(row["note"]))

    def keep_turn(self, turn: Begun) -> Plan[None]:
        yield from self._mind._rows("renew_turn", id=turn.id, lease_seconds=self._settings.turn_lease_seconds)

    def standing(self, request: Request, turn: Begun | None) -> Plan[Standing]:
        place = {"context": request.context, "thread": request.thread, "input_id": turn and turn.message.id}
        return (yield from self._mind._one(Standing, "standing", **place))

    def search(self, request: Request, query: str, limit: int, exclude: Sequence[str]) -> Plan[list[Note]]:
        hits = yield from ReadingOperations.recall.plan(
            self._mind,
            query,
            context=request.context,
            limit=limit,
            now=request.at,
            exclude=list(exclude),
            skip_repeats=True,
        )
        return [note for hit in hits for note in _notes(hit)]

    def finish_turn(self, request: Request, turn: Begun, record: Record) -> Plan[Trace]:
        texts = [record.response, *(artifact.content for artifact in record.artifacts if not artifact.rejected)]
        vectors = None
        # A turn that has gone wrong may have done so in the embedder.
        if record.response is not None and record.error is None:
            memories = Jsonb([{"content": text} for text in texts])
            vectors = yield from self._mind._vectors_for("texts_to_embed", memories=memories)
        results = {"record": Jsonb(_plain(record, request.at)), "model": self._mind._model, "vectors": vectors}
        [trace] = yield from self._mind._write([self._mind._call("finish_turn", id=turn.id, **results)])
        if trace is None:
            raise TurnError("the turn's thread was erased while it ran, so nothing of it was stored")
        if vectors:
            yield from self._mind._catch_up()
        return Trace.model_validate(trace)
