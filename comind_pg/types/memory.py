"""Memories, going in and coming out, and the edges between them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from comind_pg.types.base import Result
from comind_pg.types.values import Json, Label, Moment, Name, Number, Text, Texts, UtcTime

Attribution = Literal["told", "inferred", "imported"]
MemoryType = Literal[
    "OBSERVATION", "FACT", "DECISION", "CONSTRAINT", "QUESTION", "TASK", "INSIGHT", "SUMMARY", "PROCEDURE"
]
Tier = Literal["hot", "warm", "cold", "canonical", "ephemeral"]


class MemoryFields(BaseModel):
    """The fields of a write. Which of them are needed, and their limits, is for SQL to say."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    content: Text | None = None
    context: Name | None = None
    thread: Label | None = None
    speaker: Text | None = None
    role: Text | None = None
    at: Moment | None = None
    tags: Texts | None = None
    metadata: Json | None = None
    importance: Number | None = None
    confidence: Number | None = None
    attribution: Text | None = None
    source_type: Text | None = None
    source_id: Label | None = None
    source_uri: Text | None = None
    source_scope: Text | None = None
    title: Text | None = None
    scratch: Text | None = None
    expires_at: Moment | None = None

    def given(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.model_fields_set}


class GoalLink(Result):
    """That a memory serves the goal with this id."""

    id: str
    strength: float
    rationale: str | None


class Memory(Result):
    """An observation or a conclusion.

    `at` and `valid_until` are event times; `recorded_at` and `superseded_at` are when the database learnt of them.
    """

    id: str
    type: MemoryType
    title: str | None
    content: str
    context: str
    thread: str | None
    speaker: str | None
    role: str | None
    at: UtcTime
    utc_offset: int
    tags: list[str]
    metadata: dict[str, Any]
    importance: float
    confidence: float
    attribution: Attribution
    source_type: str | None
    source_id: str | None
    source_uri: str | None
    source_scope: str | None
    version: int
    recorded_at: UtcTime
    updated_at: UtcTime
    embedded: bool
    tier: Tier
    scratch: str | None
    expires_at: UtcTime | None
    status: Literal["active", "closed", "superseded", "retracted"]
    key: str | None
    valid_until: UtcTime | None
    superseded_at: UtcTime | None
    closed_at: UtcTime | None
    stale: bool
    sources: list[str]
    goals: list[GoalLink]


class Remembered(Memory):
    """A memory after a write, and what the write did to it."""

    outcome: Literal["created", "updated", "unchanged", "erased"]


class Hit(Memory):
    """A recalled memory, with its best passage, its score, each signal behind that, and the sources it stands for."""

    passage: str
    score: float
    relevance: float
    freshness: float
    freshness_category: Literal["fresh", "recent", "aging", "stale"]
    outdated: bool
    collapsed: list[Memory]
    signals: dict[str, float]


@dataclass(frozen=True)
class Page:
    """Part of a listing. Pass `next` as `after` for the rest; it is None on the last page."""

    items: list[Memory]
    next: str | None

    def __iter__(self) -> Iterator[Memory]:
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)


class Problem(Result):
    """Why the memory at `index` would be refused."""

    index: int
    message: str


Relation = Literal["derived_from", "supports", "contradicts", "supersedes", "related", "merged_into"]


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
