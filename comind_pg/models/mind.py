"""The lens, provenance, and the life of a memory."""

from typing import Literal

from comind_pg.models.memory import Attribution, Memory
from comind_pg.models.values import Result, UtcTime

GoalStatus = Literal["active", "paused", "completed", "archived"]
Relation = Literal["derived_from", "supports", "contradicts", "supersedes", "related", "merged_into"]


class Goal(Result):
    """Something to work towards. It is `steering` recall while it and all its parents are active."""

    id: str
    text: str
    context: str
    weight: float
    status: GoalStatus
    parent: str | None
    steering: bool
    recorded_at: UtcTime
    updated_at: UtcTime


class Identity(Result):
    """What a context stands for. The version is 0 if it has no identity of its own."""

    context: str
    version: int
    recorded_at: UtcTime | None
    intent: str | None
    description: str | None
    values: list[str]
    directives: list[str]
    watch_words: list[str]
    constraints: list[str]
    assumptions: list[str]


class Edge(Result):
    """Read as "from_id relation to_id"."""

    from_id: str
    relation: Relation
    to_id: str
    weight: float
    attribution: Attribution
    rationale: str | None
    quote: str | None
    recorded_at: UtcTime


class Provenance(Result):
    """A graph around `root`. Nodes that are not `reached` only contradict, supersede or relate to it."""

    root: str
    nodes: list[Memory]
    edges: list[Edge]
    reached: list[str]

    @property
    def observations(self) -> list[Memory]:
        """The observations that the walk came to, oldest first."""
        return [node for node in self.nodes if node.type == "OBSERVATION" and node.id in self.reached]


class Usage(Result):
    """How much a memory is used: `access` is fast and fades, `consolidation` is slow and stays."""

    access: float
    consolidation: float
    last_used_at: UtcTime | None


class Upkeep(Result):
    """How many memories went cold, and how many expired ones were removed."""

    cooled: int
    expired: int


class Receipt(Result):
    """What an erasure took, or in a dry run would take. It holds ids and counts, and no text."""

    id: str | None
    at: UtcTime
    dry_run: bool
    erased: list[str]
    derived: list[str]
    requeued: list[str]
    traces: list[str]
    goals: int
    identities: int
