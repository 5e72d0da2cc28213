"""Carries out intents through the public API, as a backend would."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import psycopg

from benchmarks.faults.faults import AFTER_TOOL, IN_TOOL, IN_TRANSACTION, FailingEmbedder, Saboteur
from benchmarks.faults.journal import MARK, Event, Journal, new_mark, tenant_of
from comind_pg import Comind, Mind, TurnError
from comind_pg.testing import HashEmbedder, ScriptedLLM
from comind_pg.types.memory import Remembered

Answer = dict[str, Any]

_REQUEST = re.compile(rf"Book a courier for parcel ({MARK.pattern})")
_OLD = datetime(2020, 1, 1, tzinfo=UTC)
_CUTOFF = datetime(2021, 1, 1, tzinfo=UTC)


def note(mark: str) -> str:
    return f"Parcel {mark} has reached the depot"


def give_first_memories(url: str, journal: Journal, tenants: int) -> None:
    """So that every tenant has something to lose or to leak, however short the run."""
    with Comind(url, embedder=HashEmbedder(), autonomy=False) as db:
        for mark in (new_mark(tenant, 0) for tenant in range(tenants)):
            names = {"id": mark, "kind": "first memory"}
            intent = journal.write("intent", tenant=tenant_of(mark), marks=[mark], erases=[], **names)
            memory = db.tenant(tenant_of(mark)).remember(note(mark))
            journal.write("ack", began=intent["at"], is_retry=False, ids={mark: memory.id}, **names)


def _tenants_in(text: str) -> list[str]:
    return sorted({tenant_of(mark) for mark in MARK.findall(text)})


class Backend:
    """Each operation answers with the `ids` of the marks that it stored, or the tenants whose text it `saw`."""

    def __init__(self, url: str, proxied_url: str, journal: Journal, saboteur: Saboteur) -> None:
        self._url, self._journal, self._saboteur = url, journal, saboteur
        self._turn: Event = {}
        self._shown: list[str] = []
        self._has_asked = False
        self._own: psycopg.Connection[Any] | None = None
        scripts = {"answer": self._answer, "critique": self._critique, "summary": lambda prompt: {}}
        llm = ScriptedLLM(**{schema: self._failing(script) for schema, script in scripts.items()})
        self.db = Comind(proxied_url, embedder=FailingEmbedder(saboteur), llm=llm)

    def close(self) -> None:
        self.db.close()
        if self._own:
            self._own.close()

    def perform(self, intent: Event) -> Answer:
        mind, marks = self.db.tenant(intent["tenant"]), intent["marks"]
        place = {"context": intent["context"], "thread": intent["thread"]}
        match intent["kind"]:
            case "write" | "write without a key" as kind:
                stored = [mind.remember(note(marks[0]), source_id=intent["id"] if kind == "write" else None, **place)]
            case "bulk write":
                stored = mind.remember_many(
                    {"content": note(mark), "source_id": f"{intent['id']}/{index}", **place}
                    for index, mark in enumerate(marks)
                )
            case "conclusion":
                stored = [mind.conclude("FACT", f"Parcel {marks[0]} is next", sources=[intent["target"]], key="next")]
            case "write that expires":
                expires_at = datetime.now(UTC) + timedelta(seconds=intent["seconds"])
                stored = [mind.remember(note(marks[0]), source_id=intent["id"], expires_at=expires_at, **place)]
            case "dated write":
                stored = self._archive(mind, intent)
            case "age out":
                mind.forget(context=intent["context"], until=_CUTOFF)
                return {}
            case "set retention":
                mind.set_retention(timedelta(seconds=intent["seconds"]) / timedelta(days=1), context=intent["context"])
                return {}
            case "transaction" | "transaction rolled back":
                return self._order(mind, intent)
            case "turn":
                return self._take_turn(mind, intent)
            case "recall":
                hits = mind.recall("Which parcel has reached the depot?", context=intent["context"], descendants=True)
                return {"saw": _tenants_in(" ".join(hit.content for hit in hits))}
            case "erase a memory" | "erase a context":
                receipt = mind.forget(intent["target"]) if "target" in intent else mind.forget(context=place["context"])
                return {"erased": receipt.erased + receipt.derived}
            case _:
                report = mind.verify_audit()
                return {"problem": report.problem, "checkpoint": report.checkpoint and dict(report.checkpoint)}
        return {"ids": {mark: memory.id for mark, memory in zip(marks, stored, strict=True)}}

    def _archive(self, mind: Mind, intent: Event) -> list[Remembered]:
        """An old note, a new note, and a new conclusion that rests on the old note."""
        old, new, concluded = intent["marks"]
        notes = mind.remember_many(
            [
                {"content": note(old), "source_id": "old", "context": intent["context"], "at": _OLD},
                {"content": note(new), "source_id": "new", "context": intent["context"]},
            ]
        )
        content = f"Parcel {concluded} is next"
        return [*notes, mind.conclude("FACT", content, sources=[notes[0].id], key="next", at=datetime.now(UTC))]

    def _order(self, mind: Mind, intent: Event) -> Answer:
        noted, concluded = intent["marks"]
        with (connection := self._own_connection()).transaction():
            connection.execute("INSERT INTO public.orders VALUES (%s)", [noted])
            inside = mind.using(connection)
            memory = inside.remember(note(noted), context=intent["context"])
            fact = inside.conclude("FACT", f"Parcel {concluded} is next", sources=[memory.id], key="next")
            self._saboteur.may_die(IN_TRANSACTION)
            if intent["kind"] == "transaction rolled back":
                raise psycopg.Rollback
            return {"ids": {noted: memory.id, concluded: fact.id}}
        return {}

    def _own_connection(self) -> psycopg.Connection[Any]:
        """Checked before use, as the backend's own pool would."""
        with suppress(psycopg.OperationalError):
            if self._own and self._own.execute("SELECT"):
                return self._own
        self._own = psycopg.connect(self._url, autocommit=True)
        return self._own

    def _take_turn(self, mind: Mind, intent: Event) -> Answer:
        def book_courier(parcel: str) -> str:
            """Book a courier for a parcel."""
            self._journal.write("effect", mark=parcel)
            self._saboteur.may_die(IN_TOOL)
            return "booked"

        self._turn, self._shown, self._has_asked = intent, [], False
        asked, answered = intent["marks"]
        result = mind.run_agent(
            f"Book a courier for parcel {asked}",
            context=intent["context"],
            thread=intent["thread"],
            tools=[book_courier],
            idempotency_key=intent["id"],
        )
        if (trace := result.trace).response_id is None:
            raise TurnError(result.reason)
        return {
            "ids": {asked: trace.input_id} | ({answered: trace.response_id} if answered in result.response else {}),
            "shown": self._shown,
            "used": [mark for mark in MARK.findall(result.response) if mark not in intent["marks"]],
            "status": result.status,
            "receipts": [call.status for call in trace.tool_calls],
            "saw": _tenants_in(trace.model_dump_json()),
        }

    def _failing(self, script: Callable[[str], Any]) -> Callable[[str], Any]:
        def reply(prompt: str) -> Any:
            self._saboteur.may_fail("model")
            return script(prompt)

        return reply

    def _answer(self, prompt: str) -> Any:
        """It asks for the tool again in each try of a turn, and in half of the turns repeats a note's mark."""
        asked, answered = self._turn["marks"]
        if not self._has_asked:
            self._has_asked = True
            return {"tool": "book_courier", "arguments": {"parcel": asked}}
        self._saboteur.may_die(AFTER_TOOL)
        self._shown = re.findall(note(f"({MARK.pattern})"), prompt)
        # The mark alone: the other words of one note are those of every note.
        repeated = self._shown[0] if self._shown and self._turn["repeats"] else ""
        return f"Reply {answered}: the courier is booked. {repeated}"

    def _critique(self, prompt: str) -> Any:
        if not (request := _REQUEST.search(prompt)):
            return {}
        evidence = [{"source": "u", "quote": request[0]}]
        return {"conclusions": [{"type": "TASK", "content": f"Courier for parcel {request[1]}", "evidence": evidence}]}
