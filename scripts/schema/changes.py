"""Works out the statements that turn one catalogue into another, in an order that PostgreSQL accepts."""

import heapq
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from typing import Literal, NamedTuple

from scripts.schema.catalogue import Catalogue, Part

# The order of statements wherever dependencies leave a choice. Drops come first, in the reverse order.
_KINDS = (
    *("type", "attribute", "routine", "table", "column", "constraint", "index", "statistics", "view"),
    *("setting", "policy", "sampling", "revocation", "grant", "row", "comment"),
)
_HOLDS_DATA = ("table", "column")


class Step(NamedTuple):
    action: Literal["drop", "create", "replace"]
    key: str


def changes(old: Catalogue, new: Catalogue, *, may_drop_data: bool) -> list[tuple[Part, str]]:
    """Each statement, with its part. What cannot be derived is left out, for the verification to show."""
    rebuilt: set[str] = set()
    while True:
        plan = _Plan(old, new, rebuilt=rebuilt, may_drop_data=may_drop_data)
        try:
            return plan.statements()
        except CycleError as error:
            # No one moment suits a replacement, so drop the part early and create it late.
            keys = [step.key for step in error.args[1] if step.action == "replace"]
            keys = [key for key in keys if new[key].kind not in _HOLDS_DATA]
            if not keys:
                circle = ", ".join(f"{step.action} {step.key}" for step in error.args[1])
                raise SystemExit(f"These wait for each other, so write one by hand: {circle}") from None
            rebuilt.update(keys)


def _starts_with(shape: list[str], beginning: list[str]) -> bool:
    return shape[: len(beginning)] == beginning


def _differs(old: Part, new: Part) -> bool:
    # The same text may now call another overload.
    return old.create != new.create or set(old.needs) != set(new.needs)


def _can_replace(old: Part, new: Part) -> bool:
    return new.replace is not None and _starts_with(new.shape, old.shape)


def _must_rebuild(old: Part, new: Part) -> bool:
    if new.kind == "type":
        return not (_starts_with(new.shape, old.shape) or _starts_with(old.shape, new.shape))
    return new.kind not in _HOLDS_DATA and _differs(old, new) and not _can_replace(old, new)


def _routine_name(part: Part) -> str:
    return part.name.partition("(")[0]


class _Plan:
    """Which parts are dropped, created and replaced. One that is rebuilt is both dropped and created."""

    def __init__(self, old: Catalogue, new: Catalogue, *, rebuilt: set[str], may_drop_data: bool) -> None:
        self.old, self.new = old, new
        kept = old.keys() & new.keys()
        rebuilt = rebuilt | {key for key in kept if _must_rebuild(old[key], new[key])}
        while dependents := {
            key
            for key in kept - rebuilt
            if new[key].kind not in _HOLDS_DATA and rebuilt.intersection(old[key].needs, new[key].needs)
        }:
            rebuilt |= dependents
        gone = {key for key in old.keys() - kept if may_drop_data or old[key].kind not in _HOLDS_DATA}
        self.dropped = rebuilt | gone
        self.created = rebuilt | (new.keys() - kept)
        self.replaced = {key for key in kept - rebuilt if _differs(old[key], new[key])}
        self.replaced = {key for key in self.replaced if _can_replace(old[key], new[key])}

    def statements(self) -> list[tuple[Part, str]]:
        sorter = TopologicalSorter(self._waits())
        sorter.prepare()
        ready: list[tuple[tuple[int, str, int, str], Step]] = []
        statements = []
        while sorter.is_active():
            for step in sorter.get_ready():
                heapq.heappush(ready, (self._priority(step), step))
            _, step = heapq.heappop(ready)
            statements.append((self._part(step), self._statement(step)))
            sorter.done(step)
        return statements

    def _waits(self) -> dict[Step, set[Step]]:
        """The steps that each step must follow."""
        waits: dict[Step, set[Step]] = defaultdict(set)
        for key in self.created | self.replaced:
            waits[self._making(key)].update(self._before_making(self.new[key]))
        for key in self.dropped:
            waits[self._dropping(key)].update(())
        # A part is dropped once those that used it have gone or changed.
        for key in self.dropped | self.replaced:
            letting_go = self._dropping(key) if key in self.dropped else self._making(key)
            for needed in self.dropped.intersection(self.old[key].needs):
                waits[self._dropping(needed)].add(letting_go)
        return {step: earlier - {step} for step, earlier in waits.items()}

    def _before_making(self, part: Part) -> list[Step]:
        made = self.created | self.replaced
        steps = [self._making(key) for key in made.intersection(part.needs)]
        if part.key in self.dropped:
            steps.append(self._dropping(part.key))
        if part.position:
            earlier = [key for key in self.created if 0 < self.new[key].position < part.position]
            steps += [self._making(key) for key in earlier if self.new[key].owner == part.owner]
        if part.kind == "routine":
            # Beside an old overload, a call that relies on a default would be ambiguous.
            gone = [self.old[key] for key in self.dropped - self.created if self.old[key].kind == "routine"]
            steps += [self._dropping(other.key) for other in gone if _routine_name(other) == _routine_name(part)]
        if part.kind in ("routine", "view", "row"):
            # What uses a whole row needs exactly its final columns.
            for key in self.created:
                if self.new[key].position and self.new[key].owner in part.needs:
                    steps.append(self._making(key))
            for key in self.dropped:
                if self.old[key].position and self.old[key].owner in part.needs:
                    steps.append(self._dropping(key))
        return steps

    def _making(self, key: str) -> Step:
        """The step that gives a part its new form: its own, or the CREATE of its table or type."""
        part = self.new[key]
        if key in self.replaced:
            return Step("replace", key)
        if part.clause and part.owner in self.created and not _joins_two(part, self.new, self.created):
            return Step("create", part.owner)
        return Step("create", key)

    def _dropping(self, key: str) -> Step:
        part = self.old[key]
        if part.owner in self.dropped and not _joins_two(part, self.old, self.dropped):
            return self._dropping(part.owner)
        return Step("drop", key)

    def _part(self, step: Step) -> Part:
        return self.old[step.key] if step.action == "drop" else self.new[step.key]

    def _priority(self, step: Step) -> tuple[int, str, int, str]:
        part = self._part(step)
        rank = _KINDS.index(part.kind) + 1
        return (-rank if step.action == "drop" else rank, part.owner or "", part.position, part.name)

    def _statement(self, step: Step) -> str:
        part = self._part(step)
        if step.action == "drop":
            return part.drop
        if step.action == "replace":
            assert part.replace is not None
            return part.replace
        if part.kind not in ("table", "type"):
            return part.create
        members = [self.new[key] for key in self.created if key != step.key and self._making(key) == step]
        members.sort(key=lambda member: (member.kind == "constraint", member.position, member.name))
        clauses = ",\n".join(f"    {member.clause}" for member in members)
        return f"{part.create} (\n{clauses}\n)"


def _joins_two(part: Part, catalogue: Catalogue, among: set[str]) -> bool:
    """A foreign key between two tables that come or go together has its own statement, as they may form a circle."""
    if part.kind != "constraint":
        return False
    tables = {catalogue[key].owner for key in part.needs if catalogue[key].kind == "column"}
    return len(among.intersection(tables)) > 1
