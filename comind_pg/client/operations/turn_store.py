"""PostgreSQL as a turn sees it: its MemoryStore, and the store of its tool calls' receipts."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from functools import partial
from typing import Any, Literal

from comind_pg.client.operations.facts import nearest_facts, relative_dates
from comind_pg.client.operations.recall import recall
from comind_pg.client.session import EmbeddedWrite, Session
from comind_pg.effects import Offload, Plan
from comind_pg.errors import TurnError
from comind_pg.providers.embedders.embedder import Embedder
from comind_pg.runtime.english.dates import RelativeDate
from comind_pg.runtime.llm.routing import Router
from comind_pg.runtime.store import Begun, Record, Request, Standing
from comind_pg.runtime.toolcalls.execution import Execution
from comind_pg.runtime.toolcalls.origins import Vouched
from comind_pg.store.calls import Call, Jsonb
from comind_pg.tools import Tool
from comind_pg.types.action import Spending, ToolCall
from comind_pg.types.branch import Branch
from comind_pg.types.memory import Hit
from comind_pg.types.trace import Note, Packet, Terms, Trace
from comind_pg.types.tuning import Tuning

# The agent's own replies mostly repeat what it knew.
_RESPONSE_IMPORTANCE = 0.2
_MOST_CLUES = 12
_RANKING = ("id", "score", "signals", "outdated")


def _plain_packet(packet: Packet) -> dict[str, Any]:
    """A trace keeps only how each candidate ranked, and reads the rest from the memory."""
    candidates = [
        vars(candidate) | {"memory": {name: getattr(candidate.memory, name) for name in _RANKING}}
        for candidate in packet.candidates
    ]
    return packet.model_dump(mode="json", exclude={"candidates"}) | {"candidates": candidates}


def _plain(record: Record, at: object) -> dict[str, Any]:
    response = {"content": record.response, "role": "assistant", "at": at, "importance": _RESPONSE_IMPORTANCE}
    if record.relays_a_tool:
        response["source_type"] = "tool"
    fields = {
        "doubt": record.doubt,
        "packet": record.packet and _plain_packet(record.packet),
        "response": None if record.response is None else response,
        "status": record.status,
        "reason": record.reason,
        "error": record.error,
        "model": record.model,
        "spent": record.spent.model_dump(),
        "verdicts": [verdict.model_dump() for verdict in record.verdicts],
        "escalations": [escalation.model_dump() for escalation in record.escalations],
        "side_runs": [vars(run) | {"spent": run.spent.model_dump()} for run in record.side_runs],
        "model_calls": [call.model_dump(mode="json") for call in record.model_calls],
        "tuning": record.tuning,
        "artifacts": [artifact.model_dump(mode="json") for artifact in record.artifacts],
        "reinforcements": [reinforcement.model_dump() for reinforcement in record.reinforcements],
        "importance": record.importance,
        "anchor": record.anchor and record.anchor.model_dump(),
        "summarised": record.summarised,
        "is_critic_deferred": record.is_critic_deferred,
    }
    # SQL would copy the whole record to take the nulls out.
    return {name: value for name, value in fields.items() if value is not None}


def _notes(hit: Hit) -> Iterator[Note]:
    yield Note.model_validate({**vars(hit), "text": hit.passage})
    # An insight does not restate its sources, so they are shown too: they may support another conclusion.
    if hit.type == "INSIGHT":
        clues = [memory for memory in hit.collapsed if memory.id in hit.sources or memory.type != "OBSERVATION"]
        for clue in clues[:_MOST_CLUES]:
            yield Note.model_validate({**vars(clue), "text": clue.content, "score": hit.score})


class PostgresStore:
    """The store of one turn: a new turn with these `terms`, or the earlier one whose id is `resumes`."""

    def __init__(
        self, session: Session, *, terms: Terms | None = None, resumes: str | None = None, router: Router | None = None
    ) -> None:
        self._session, self._terms = session, terms
        self._lease_seconds = session.services.settings.turn_lease_seconds
        self._models = Jsonb((router or session.services.agent.router).providers)
        self._resumes = resumes
        self._beginnings: dict[Embedder | None, Call] = {}

    def _begin(self, request: Request, embedder: Embedder | None) -> Plan[list[Any]]:
        # Embedded once, however long the thread is busy.
        if embedder not in self._beginnings:
            fields = {"content": request.message, "role": "user", "speaker": request.speaker, "at": request.at}
            fields |= {"context": request.context, "thread": request.thread}
            beginning = self._session.call(
                "begin_turn",
                input=Jsonb(fields),
                idempotency_key=request.idempotency_key,
                lease_seconds=self._lease_seconds,
                terms=self._terms and Jsonb(self._terms.model_dump(mode="json")),
                branch_id=request.branch,
                language=self._session.services.settings.language,
                models=self._models,
            )
            pending = EmbeddedWrite(
                write=beginning, texts=self._session.call("texts_to_embed", memories=Jsonb([fields]))
            )
            self._beginnings[embedder] = yield from self._session.with_vectors(pending, embedder)
        return (yield from self._session.write_calls([self._beginnings[embedder]]))

    def begin_turn(self, request: Request) -> Plan[Begun | Trace | Literal["busy"]]:
        if self._resumes:
            lease = {"lease_seconds": self._lease_seconds, "models": self._models}
            [row] = yield from self._session.write("resume_turn", id=self._resumes, **lease)
        else:
            [row] = yield from self._session.with_embedder(partial(self._begin, request))
        if row["state"] == "busy":
            return "busy"
        if row["state"] == "ended":
            return (yield from self._session.one(Trace, "trace", id=row["id"]))
        earlier = (yield from self._session.one(Trace, "trace", id=row["id"])) if row["run"] > 1 else None
        return Begun(
            id=row["id"],
            message=Note.model_validate(row["note"]),
            run=row["run"],
            earlier=earlier,
            tuning=Tuning(**row["tuning"]),
        )

    def keep_turn(self, turn: Begun) -> Plan[None]:
        yield from self._session.rows("renew_turn", id=turn.id, run=turn.run, lease_seconds=self._lease_seconds)

    def standing(self, request: Request, turn: Begun | None) -> Plan[Standing]:
        place = {"context": request.context, "thread": request.thread, "input_id": turn and turn.message.id}
        place |= {"scratch": request.branch, "speaker": request.speaker}
        return (yield from self._session.one(Standing, "standing", **place))

    def search(self, request: Request, query: str, limit: int, exclude: Sequence[str]) -> Plan[list[Note]]:
        if retriever := self._session.services.agent.roles.retriever:
            found = yield from Offload(partial(retriever, request, query, limit))
            return [note for hit in found if hit.id not in exclude for note in _notes(hit)]
        hits = yield from recall(
            self._session,
            query,
            context=request.context,
            limit=limit,
            now=request.at,
            scratch=request.branch,
            exclude=list(exclude),
            skip_repeats=True,
        )
        return [note for hit in hits for note in _notes(hit)]

    def nearest_facts(self, request: Request, text: str, key: str | None) -> Plan[list[Note]]:
        return nearest_facts(self._session, text, key, context=request.context, scratch=request.branch)

    def relative_dates(self, texts: Sequence[tuple[str, date]]) -> Plan[list[list[RelativeDate]]]:
        return relative_dates(self._session, texts)

    def finish_turn(self, request: Request, turn: Begun, record: Record) -> Plan[Trace]:
        texts = [record.response, *(artifact.content for artifact in record.artifacts if not artifact.rejected)]
        plain = _plain(record, request.at) | {"earlier_calls": len(turn.earlier.model_calls) if turn.earlier else 0}
        finish = self._session.call("finish_turn", id=turn.id, run=turn.run, record=Jsonb(plain))
        # A failed turn is stored without vectors, since the embedder may be what failed.
        if record.response is not None and record.error is None:
            to_embed = self._session.call("texts_to_embed", memories=Jsonb([{"content": text} for text in texts]))
            [trace] = yield from self._session.write_embedded(EmbeddedWrite(write=finish, texts=to_embed))
        else:
            [trace] = yield from self._session.write_calls([finish])
        if trace is None:
            raise TurnError("the turn's thread was erased while it ran, so nothing of it was stored")
        return Trace.model_validate(trace)


_SEARCH_LIMIT = 8


class PostgresReceiptStore:
    def __init__(self, session: Session, request: Request) -> None:
        self._session, self._request = session, request

    def register(self, tools: Sequence[Tool]) -> Plan[Mapping[str, int]]:
        members = ("name", "effect", "description", "parameters", "version")
        definitions = [{member: getattr(tool, member) for member in members} for tool in tools]
        [versions] = yield from self._session.rows("register_tools", tools=Jsonb(definitions))
        return dict(versions)

    def begin_call(
        self, turn: Begun, call: Mapping[str, object], shown: Sequence[str], spent: Spending
    ) -> Plan[ToolCall | None]:
        arguments = {"call": Jsonb(call), "shown": list(shown) or None, "spent": Jsonb(spent.model_dump())}
        [receipt] = yield from self._session.rows("begin_call", turn_id=turn.id, run=turn.run, **arguments)
        return ToolCall.model_validate(receipt) if receipt else None

    def end_call(self, call: ToolCall, execution: Execution, shown: Sequence[str]) -> Plan[ToolCall | None]:
        arguments = {"outcome": Jsonb(vars(execution)), "shown": list(shown) or None}
        [receipt] = yield from self._session.rows("end_call", id=call.id, **arguments)
        return ToolCall.model_validate(receipt) if receipt else None

    def vouched(self, turn: Begun, shown: Sequence[str]) -> Plan[Vouched]:
        return self._session.one(Vouched, "vouched", turn_id=turn.id, shown=list(shown) or None)

    def find(self, turn: Begun, query: str) -> Plan[list[Note]]:
        if not query.strip():
            return []
        return (yield from PostgresStore(self._session).search(self._request, query, _SEARCH_LIMIT, [turn.message.id]))

    def open_branch(self, turn: Begun, budget: Spending) -> Plan[Branch]:
        return (yield from self._session.one(Branch, "branch", turn_id=turn.id, **budget.model_dump()))
