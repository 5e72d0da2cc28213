"""Holds the journals against the database. Each verdict yields its breaches."""

import math
from collections import Counter
from collections.abc import Iterator

from benchmarks.faults.faults import FAULTS, OUTAGE
from benchmarks.faults.intents import MIX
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


def happened(events: list[Event]) -> dict[str, int]:
    """How often each thing happened, of those that a run must have to prove anything."""
    acks = of_kind(events, "ack")
    retried = [ack for ack in acks if ack["is_retry"]]
    seen = Counter(ack["kind"] for ack in acks) + Counter(fault["fault"] for fault in of_kind(events, "fault"))
    return {kind: seen[kind] for kind in (*MIX, *FAULTS)} | {
        "recall with hits": sum(ack["kind"] == "recall" and bool(ack["saw"]) for ack in acks),
        "tool write": len(of_kind(events, "effect")),
        "write retried": sum(ack["kind"] in ("write", "bulk write") for ack in retried),
        RESUMED: sum(not {"replayed", "unknown"}.isdisjoint(ack.get("receipts", ())) for ack in retried),
        RECOVERED: sum(seconds is not None for _, seconds in recoveries(events)),
    }


def never_happened(events: list[Event]) -> list[str]:
    return [kind for kind, times in happened(events).items() if not times]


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
            "writes doubled": self._doubled(),
            "writes half done, or kept after a rollback": self._torn(),
            "acknowledged erasures undone": self._undone(),
            "tool writes repeated": self._repeated(),
            "rows that crossed tenants": self._crossed(),
            "deadlocks that reached a caller": self._errors_of("deadlock"),
            "audit chains broken": self._broken(),
            "failures to recover": self._unrecovered(),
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

    def _lost(self) -> Iterator[str]:
        may_go = self._asked_to_go()
        erasing = {tenant_of(mark) for mark in may_go}
        for intent, ack in self._acks:
            # A reply goes with any memory that its turn was shown. The request stays.
            if ack.get("turn") in self._stored.erased_turns and intent["tenant"] in erasing:
                may_go.add(intent["marks"][1])
            for mark, id in ack.get("ids", {}).items():
                if mark not in may_go and id not in self._stored.copies.get(mark, ()):
                    yield f"{mark} ({intent['kind']}) is not stored as {id}"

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
        for error in self._errors:
            is_excused = any(o["began"] <= error["at"] and error["began"] <= o["at"] + _POOL_SECONDS for o in outages)
            if error["cause"] == "unavailable" and not is_excused:
                yield f"{error['process']} found no database while it was up: {error['message']}"
