"""Memories, going in and coming out, and the edges between them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from comind_pg.types.base import Result
from comind_pg.types.values import Json, Label, Moment, Name, Number, Text, Texts, UtcTime

Attribution = Literal["told", "inferred", "imported"]
Embed = Literal["now", "later"]
MemoryType = Literal[
    "OBSERVATION", "FACT", "DECISION", "CONSTRAINT", "QUESTION", "TASK", "INSIGHT", "SUMMARY", "PROCEDURE"
]
Modality = Literal["actual", "planned", "wished", "reported"]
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
    """An observation or a conclusion. The fields that a write gives are explained under `remember` and `conclude`.

    Attributes:
        at: When it happened, or for a conclusion since when it holds, in UTC.
        utc_offset: The offset that `at` was given with, in seconds.
        version: It starts at 1, and each edit adds one.
        recorded_at: When the database first stored it.
        embedded: Whether it has its vectors. Until then it is found by words alone.
        valid_until: When a superseded conclusion stopped holding, as an event time like `at`.
        superseded_at: When the database learnt of that.
        stale: Whether the text of something that it was derived from has been edited since.
        sources: The ids of the memories that it was derived from.
        goals: The goals that it has been linked to.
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
    modality: Modality | None = None
    doubt: str | None = None
    half_life_days: float | None = None


class Remembered(Memory):
    """A memory after a write.

    Attributes:
        outcome: What the write did. "erased" means that nothing was stored, because it had been forgotten.
    """

    outcome: Literal["created", "updated", "unchanged", "erased"]


class Hit(Memory):
    """A recalled memory, with the reasons for its rank.

    Attributes:
        passage: The part of its text that matched best. A text of up to 750 bytes is one passage.
        score: What hits are ordered by. With the default profile it is from 0 to about 1.4: relevance, multiplied by
            freshness, importance, intent and use.
        relevance: How well it answers the query, from 0 to 1.
        freshness: From 0 to 1. For an observation it halves every 180 days.
        freshness_category: "fresh" from a freshness of 0.9 up, "recent" from 0.5, "aging" from 0.2, and else "stale".
        outdated: Whether it lies behind a conclusion that has been superseded, or was derived straight from one.
        collapsed: Its sources that matched too, and are listed here in place of being hits of their own.
        signals: Each signal behind the score, by name.
    """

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
    """Part of a listing. Iterating over it gives its items.

    Attributes:
        items: The memories of this page.
        next: What to pass as `after` for the next page. It is None on the last.
    """

    items: list[Memory]
    next: str | None

    def __iter__(self) -> Iterator[Memory]:
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)


class Entity(Result):
    """Somebody or something that memories name.

    Attributes:
        name: Its fullest name.
        aliases: Its other names and spellings, such as a first name or initials.
        mentions: How many memories name it, or were spoken by it.
        first_at: The time of the earliest of those.
        last_at: The time of the latest.
    """

    name: str
    aliases: list[str]
    mentions: int
    first_at: UtcTime
    last_at: UtcTime


class Problem(Result):
    """Why the memory at `index` would be refused."""

    index: int
    message: str


class AddedMessages(Result):
    """What `add_messages` did.

    Attributes:
        memories: The messages that were new, and so were stored, in their order.
        conclusions: With `wait`, what was learnt from them, oldest first. A fact that was said again is among them.
        skipped: The items of the list that could not be read as messages.
    """

    memories: list[Memory]
    conclusions: list[Memory] = []
    skipped: list[Problem] = []


Relation = Literal["derived_from", "supports", "contradicts", "supersedes", "related", "merged_into"]


class Edge(Result):
    """A link between two memories, which reads as "from_id relation to_id".

    Attributes:
        weight: Its strength, from 0 to 1.
        quote: The words of the source or the supporter that show it.
    """

    from_id: str
    relation: Relation
    to_id: str
    weight: float
    attribution: Attribution
    rationale: str | None
    quote: str | None
    recorded_at: UtcTime


class Provenance(Result):
    """The graph around one memory.

    Attributes:
        root: The id of the memory that the walk started from.
        reached: The ids that the walk came to. The other nodes only contradict, supersede or relate to the root.
    """

    root: str
    nodes: list[Memory]
    edges: list[Edge]
    reached: list[str]

    @property
    def observations(self) -> list[Memory]:
        """The observations that the walk came to, oldest first."""
        return [node for node in self.nodes if node.type == "OBSERVATION" and node.id in self.reached]
