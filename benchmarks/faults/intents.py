"""What a client means to do next. An intent holds all that is needed to do it, and to judge it."""

import random
from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from typing import Any

from benchmarks.faults.journal import Event, new_mark

# Dealt like a deck of cards, so that a short run has every kind too.
MIX = {
    "write": 3,
    "write without a key": 1,
    "bulk write": 2,
    "transaction": 2,
    "transaction rolled back": 1,
    "conclusion": 2,
    "recall": 3,
    "turn": 3,
    "erase a memory": 1,
    "erase a context": 1,
    "audit checkpoint": 1,
    "write that expires": 1,
    "dated write": 2,
    "age out": 1,
    "set retention": 1,
}
ERASURES = ("erase a memory", "erase a context", "age out")
# The writes that retention is tried on.
AGEING_WRITES = ("write that expires", "dated write")
# A lifetime, or a retention period, that ends within any run, and one that ends within none.
BRIEF_SECONDS = 1
LASTING_SECONDS = 30 * 86_400
# Nothing tells a second try of these from a second write, so a caller in doubt leaves them be.
NOT_RETRIED = ("write without a key", "transaction", "transaction rolled back")
SHARED_CONTEXT = "office"

_HOT_TENANTS = 3
_BULK = 12


class Intents:
    """Half go to a few hot tenants, where all clients share a context and the key of a fact."""

    def __init__(self, chance: random.Random, tenants: int, slot: int, life: int) -> None:
        self._chance, self._tenants, self._name = chance, tenants, (slot, life)
        self._numbers = count()
        # By tenant: this client's acknowledged memories, as (mark, id), in the shared context.
        self._shared: dict[int, list[tuple[str, str]]] = defaultdict(list)
        # By tenant: a context that only this seat writes to, and never again once it has asked to erase it.
        self._desks: dict[int, str] = {}
        # Acknowledged dated writes, each in a context of its own, that no retention has been asked for yet.
        self._archives: list[Event] = []
        self._thread = self._unique("thread")

    def __iter__(self) -> Iterator[dict[str, Any]]:
        deck = [kind for kind, cards in MIX.items() for _ in range(cards)]
        while True:
            self._chance.shuffle(deck)
            for kind in deck:
                if intent := self.next_of(kind):
                    yield intent

    def next_of(self, kind: str) -> dict[str, Any] | None:
        """None while this client has stored nothing that such an intent could be about."""
        if fields := self._fields(kind):
            return {"id": self._unique("intent"), "kind": kind, "marks": [], "erases": []} | fields
        return None

    def note(self, intent: Event, ids: dict[str, str]) -> None:
        """Later conclusions and erasures are about what has been acknowledged."""
        tenant = intent["number"]
        if intent["kind"] == "dated write":
            self._archives.append(intent)
        elif intent["kind"] in ("write", "write without a key"):
            self._shared[tenant] += ids.items()
        elif intent["kind"] == "bulk write" and intent["context"] != SHARED_CONTEXT:
            self._desks[tenant] = intent["context"]

    def leave_thread(self) -> None:
        """A turn that was cut off holds its thread until its lease runs out."""
        self._thread = self._unique("thread")

    def _fields(self, kind: str) -> dict[str, Any] | None:
        is_hot = self._chance.random() < 0.5
        tenant = self._chance.randrange(min(_HOT_TENANTS, self._tenants) if is_hot else self._tenants)
        fields: dict[str, Any] = {"context": SHARED_CONTEXT, "thread": self._thread}
        if kind in ("conclusion", "erase a memory"):
            if not (tenants := [number for number, memories in self._shared.items() if memories]):
                return None
            tenant = tenant if tenant in tenants else self._chance.choice(tenants)
            mark, fields["target"] = self._shared[tenant][-1] if kind == "conclusion" else self._shared[tenant].pop()
            fields |= {"rests_on": mark, "marks": self._marks(tenant)} if kind == "conclusion" else {"erases": [mark]}
        elif kind == "erase a context":
            if not self._desks:
                return None
            tenant = tenant if tenant in self._desks else self._chance.choice(list(self._desks))
            fields["context"] = self._desks.pop(tenant)
        elif kind == "bulk write":
            fields["marks"] = self._marks(tenant, _BULK)
            if not self._desks or self._chance.random() < 0.5:
                fields["context"] = self._desks.get(tenant, self._unique(f"{SHARED_CONTEXT}/desk"))
        elif kind == "turn":
            fields |= {"marks": self._marks(tenant, 2), "repeats": self._chance.random() < 0.5}
        elif kind == "write that expires":
            marks, seconds = self._marks(tenant), self._chance.choice([BRIEF_SECONDS, LASTING_SECONDS])
            erases = marks if seconds == BRIEF_SECONDS else []
            fields |= {"context": "noticeboard", "marks": marks, "seconds": seconds, "erases": erases}
        elif kind == "dated write":
            fields |= {"context": self._unique("archive"), "marks": self._marks(tenant, 3)}
        elif kind in ("age out", "set retention"):
            if not self._archives:
                return None
            archive = self._archives.pop()
            tenant, fields["context"] = archive["number"], archive["context"]
            fields |= self._retention(kind, archive["marks"])
        elif kind not in ("recall", "audit checkpoint"):
            fields["marks"] = self._marks(tenant, 1 if kind.startswith("write") else 2)
        return fields | {"number": tenant, "tenant": f"tenant-{tenant}"}

    def _retention(self, kind: str, marks: list[str]) -> dict[str, Any]:
        """The conclusion is in force, so it always stays."""
        old, new, _ = marks
        if kind == "age out":
            return {"erases": [old]}
        # A period counts from a memory's arrival too, so a lasting one spares even the old note.
        seconds = self._chance.choice([BRIEF_SECONDS, LASTING_SECONDS])
        return {"seconds": seconds, "erases": [old, new] if seconds == BRIEF_SECONDS else []}

    def _marks(self, tenant: int, how_many: int = 1) -> list[str]:
        return [new_mark(tenant, *self._name, next(self._numbers)) for _ in range(how_many)]

    def _unique(self, stem: str) -> str:
        return "-".join(map(str, (stem, *self._name, next(self._numbers))))
