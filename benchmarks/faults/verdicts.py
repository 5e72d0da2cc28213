"""Holds the journals against the database. Each verdict yields its breaches."""

import math
from collections import Counter
from collections.abc import Iterator

from benchmarks.faults.faults import FAULTS, OUTAGE, SILENCE
from benchmarks.faults.intents import AGEING_WRITES, MIX
from benchmarks.faults.journal import Event, of_kind, tenant_of
from benchmarks.faults.stored import Stored

RECOVERED = "client recovered from an outage"
RESUMED = "turn resumed after its tool had run"

# The pool may sleep through the return of the server, for `connect_timeout` at most.
_POOL_SECONDS = 10


def recoveries(events: list[Event]) -> list[tuple[str, float | None]]:
    """For each outage and each client that lived through it: the seconds to its next success, or None."""
    faults, acks = of_kind(events, "fault"), of_kind(events, "ack")
    killed = {fault.get("victim") for fault in faults}
    found: list[tuple[str, float | None]] = []
    for outage in (fault for fault in faults if fault["fault"] == OUTAGE):
        next_ack = {ack["process"]: ack["at"] for ack in reversed(acks) if ack["began"] > outage["at"]}
        for client in (ready["process"] for ready in of_kind(events, "ready") if ready["at"] < outage["began"]):
            if client in next_ack:
                found.append((client, next_ack[client] - outage["at"]))
            elif client not in killed:
                found.append((client, None))
    return found


def silences(events: list[Event]) -> list[tuple[str, float | None]]:
    """For each connection that went silent: its client, and the seconds until the call ended, or None."""
    answers = [event for event in events if event["event"] in ("ack", "error")]
    killed = {fault.get("victim") for fault in of_kind(events, "fault")}
    found: list[tuple[str, float | None]] = []
    for silence in (fault for fault in of_kind(events, "fault") if fault["fault"] == SILENCE):
        waits = [answer["at"] - silence["at"] for answer in answers if _is_during(silence, answer)]
        # The supervisor spares a silenced client, but may have chosen its victim just before. That shows nothing.
        if waits or silence["process"] not in killed:
            found.append((silence["process"], min(waits, default=None)))
    return found


def _is_during(fault: Event, answer: Event) -> bool:
    return bool(fault["process"] == answer["process"] and answer["began"] <= fault["at"] <= answer["at"])


def _replies_to_spare(events: list[Event]) -> int:
    """Those that were shown a memory that was then erased, and used none."""
    erased = {mark for intent in of_kind(events, "intent") for mark in intent["erases"]}
    replies = [ack for ack in of_kind(events, "ack") if ack["kind"] == "turn"]
    return sum(not reply["used"] and not erased.isdisjoint(reply["shown"]) for reply in replies)


def happened(events: list[Event]) -> dict[str, int]:
    """How often each thing happened, of those that a run must have to prove anything."""
    acks = of_kind(events, "ack")
    retried = [ack for ack in acks if ack["is_retry"]]
    seen = Counter(ack["kind"] for ack in acks) + Counter(fault["fault"] for fault in of_kind(events, "fault"))
    return {kind: seen[kind] for kind in (*MIX, *FAULTS)} | {
        SILENCE: len(silences(events)),
        "recall with hits": sum(ack["kind"] == "recall" and bool(ack["saw"]) for ack in acks),
        "reply that repeated a memory": sum(bool(ack.get("used")) for ack in acks),
        "reply that was shown an erased memory, and used none": _replies_to_spare(events),
        "tool write": len(of_kind(events, "effect")),
        "write retried": sum(ack["kind"] in ("write", "bulk write") for ack in retried),
        RESUMED: sum(not {"replayed", "unknown"}.isdisjoint(ack.get("receipts", ())) for ack in retried),
        RECOVERED: sum(seconds is not None for _, seconds in recoveries(events)),
    }


def never_happened(events: list[Event]) -> list[str]:
    return [kind for kind, times in happened(events).items() if not times]


def _is_reply(intent: Event, mark: str) -> bool:
    return bool(intent["kind"] == "turn" and mark == intent["marks"][1])


class Judge:
    def __init__(self, events: list[Event], stored: Stored) -> None:
        self._events, self._stored = events, stored
        self._intents = {intent["id"]: intent for intent in of_kind(events, "intent")}
        self._acks = [(self._intents[ack["id"]], ack) for ack in of_kind(events, "ack")]
        self._ack_of = {intent["id"]: ack for intent, ack in self._acks}
        self._errors = of_kind(events, "error")

    def verdicts(self) -> dict[str, list[str]]:
        checks = {
            "acknowledged writes lost": self._lost(),
            "replies lost that used nothing erased": self._replies_lost(),
            "memories aged out too soon": self._aged_too_soon(),
            "writes doubled": self._doubled(),
            "writes half done, or kept after a rollback": self._torn(),
            "acknowledged erasures undone": self._undone(),
            "tool writes repeated": self._repeated(),
            "rows that crossed tenants": self._crossed(),
            "deadlocks that reached a caller": self._errors_of("deadlock"),
            "audit chains broken": self._broken(),
            "failures to recover": self._unrecovered(),
            "calls that hung on a silent connection": self._hung(),
            "calls held up by a long transaction": self._held_up(),
            "unexpected errors": self._errors_of("unexpected"),
            "kinds that never happened": iter(never_happened(self._events)),
        }
        return {name: list(breaches) for name, breaches in checks.items()}

    def _with_dependents(self, marks: set[str]) -> set[str]:
        return marks | {mark for i in self._intents.values() if i.get("rests_on") in marks for mark in i["marks"]}

    def _writes_in_scope(self, erasure: Event) -> list[Event]:
        """From the journals of all clients: the one that erases a context need not know all that it holds."""
        if erasure["kind"] != "erase a context":
            return []
        return [
            write
            for write in self._intents.values()
            if write["tenant"] == erasure["tenant"] and write.get("context") == erasure["context"]
        ]

    def _asked_to_go(self) -> set[str]:
        """What an erasure named, or what was begun in its context before it ended. One in doubt never ends."""
        marks: set[str] = set()
        for erasure in self._intents.values():
            marks.update(erasure["erases"])
            ended = self._acknowledged_at(erasure)
            for write in self._writes_in_scope(erasure):
                if write["at"] < ended:
                    marks.update(write["marks"])
        return self._with_dependents(marks)

    def _must_be_gone(self) -> set[str]:
        """What an acknowledged erasure named, or what was acknowledged in its context before it began."""
        marks: set[str] = set()
        for erasure, ack in self._acks:
            marks.update(erasure["erases"])
            for write in self._writes_in_scope(erasure):
                if self._acknowledged_at(write) < ack["began"]:
                    marks.update(write["marks"])
        return self._with_dependents(marks)

    def _acknowledged_at(self, intent: Event) -> float:
        return self._ack_of[intent["id"]]["at"] if intent["id"] in self._ack_of else math.inf

    def _missing(self) -> Iterator[tuple[Event, Event, str]]:
        """Each acknowledged mark that is not stored and was not asked to go, after its intent and its answer."""
        may_go = self._asked_to_go()
        for intent, ack in self._acks:
            for mark, id in ack.get("ids", {}).items():
                if mark not in may_go and id not in self._stored.copies.get(mark, ()):
                    yield intent, ack, mark

    def _lost(self) -> Iterator[str]:
        for intent, ack, mark in self._missing():
            if not _is_reply(intent, mark) and intent["kind"] not in AGEING_WRITES:
                yield f"{mark} ({intent['kind']}) is not stored as {ack['ids'][mark]}"

    def _replies_lost(self) -> Iterator[str]:
        may_go = self._asked_to_go()
        for intent, ack, mark in self._missing():
            if _is_reply(intent, mark) and may_go.isdisjoint(ack["used"]):
                yield f"{mark} is gone, though it repeated {', '.join(ack['used']) or 'nothing'}"

    def _aged_too_soon(self) -> Iterator[str]:
        for intent, _, mark in self._missing():
            if intent["kind"] in AGEING_WRITES:
                yield f"{mark} ({intent['kind']}) is gone from {intent['context']}"

    def _hung(self) -> Iterator[str]:
        for client, seconds in silences(self._events):
            [limits] = of_kind(self._events, "limits")
            if seconds is None:
                yield f"the call of {client} never ended"
            elif seconds > limits["longest_call"]:
                yield f"the call of {client} ended only after {seconds:.0f} s"

    def _held_up(self) -> Iterator[str]:
        for held in of_kind(self._events, "held"):
            yield from (f"a write of {process} waited for {held['process']}" for process in held["held_up"])
            yield from (f"{call} had not ended after {held['seconds']:.0f} s" for call in held["unended"])

    def _doubled(self) -> Iterator[str]:
        return (f"{mark} is stored {len(ids)} times" for mark, ids in self._stored.copies.items() if len(ids) > 1)

    def _torn(self) -> Iterator[str]:
        may_go = self._asked_to_go()
        for intent in self._intents.values():
            kept = [mark in self._stored.copies for mark in intent["marks"] if mark not in may_go]
            if intent["kind"].startswith("transaction"):
                kept.append(intent["marks"][0] in self._stored.orders)
            if intent["kind"] != "turn" and any(kept) and (not all(kept) or intent["kind"].endswith("rolled back")):
                yield f"{intent['id']} ({intent['kind']}) left {sum(kept)} of its {len(kept)} rows"

    def _undone(self) -> Iterator[str]:
        gone = self._must_be_gone()
        yield from (f"{mark} is still in {table}" for table, _, mark in self._stored.mentions if mark in gone)
        for _, ack in self._acks:
            yield from (f"memory {id} is back" for id in ack.get("erased", ()) if id in self._stored.ids)

    def _repeated(self) -> Iterator[str]:
        effects = Counter(effect["mark"] for effect in of_kind(self._events, "effect"))
        return (f"the tool ran {times} times for {mark}" for mark, times in effects.items() if times > 1)

    def _crossed(self) -> Iterator[str]:
        for table, tenant, mark in self._stored.mentions:
            if tenant != tenant_of(mark):
                yield f"{mark} is in {table} of {tenant}"
        for intent, ack in self._acks:
            for other in set(ack.get("saw", ())) - {intent["tenant"]}:
                yield f"a {intent['kind']} of {intent['tenant']} saw text of {other}"

    def _errors_of(self, cause: str) -> Iterator[str]:
        return (f"{error['kind']}: {error['message']}" for error in self._errors if error["cause"] == cause)

    def _broken(self) -> Iterator[str]:
        yield from (f"{tenant}: {problem}" for tenant, problem in self._stored.chains.items() if problem)
        for intent, ack in self._acks:
            if ack.get("problem"):
                yield f"{intent['tenant']}, during the run: {ack['problem']}"
            for id in set(ack.get("ids", {}).values()) - self._stored.audited:
                yield f"{intent['tenant']}: memory {id} has no event"

    def _unrecovered(self) -> Iterator[str]:
        yield from (f"{stuck['victim']} {stuck['problem']}" for stuck in of_kind(self._events, "stuck"))
        yield from (f"{client} did nothing after an outage" for client, s in recoveries(self._events) if s is None)
        outages = [fault for fault in of_kind(self._events, "fault") if fault["fault"] == OUTAGE]
        silent = [fault for fault in of_kind(self._events, "fault") if fault["fault"] == SILENCE]
        for error in self._errors:
            is_excused = any(o["began"] <= error["at"] and error["began"] <= o["at"] + _POOL_SECONDS for o in outages)
            was_silenced = any(_is_during(silence, error) for silence in silent)
            if error["cause"] == "unavailable" and not is_excused and not was_silenced:
                yield f"{error['process']} found no database while it was up: {error['message']}"
