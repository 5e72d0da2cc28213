"""Memories, going in and coming out."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from comind_pg.models.values import Json, Label, Moment, Name, Number, Result, Text, UtcTime

Attribution = Literal["told", "inferred", "imported"]


class MemoryFields(BaseModel):
    """The fields of a write. Which of them are needed, and their limits, is for SQL to say."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    content: Text | None = None
    context: Name | None = None
    thread: Label | None = None
    speaker: Text | None = None
    role: Text | None = None
    at: Moment | None = None
    tags: Sequence[Text] | None = None
    metadata: Json | None = None
    importance: Number | None = None
    confidence: Number | None = None
    attribution: Text | None = None
    source_type: Text | None = None
    source_id: Label | None = None
    source_uri: Text | None = None
    source_scope: Text | None = None

    def given(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.model_fields_set}


class Memory(Result):
    """A memory as it is stored. `at` is when it happened, `recorded_at` when it was first written."""

    id: str
    content: str
    context: str
    thread: str | None
    speaker: str | None
    role: str | None
    at: UtcTime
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


class Remembered(Memory):
    """A memory after a write, and what the write did to it."""

    outcome: Literal["created", "updated", "unchanged", "erased"]


class Hit(Memory):
    """A recalled memory, with its best passage, its score and each signal behind that."""

    passage: str
    score: float
    relevance: float
    freshness: float
    freshness_category: Literal["fresh", "recent", "aging", "stale"]
    signals: dict[str, float]


class Page(Result):
    """Part of a listing. Pass `next` as `after` for the rest; it is None on the last page."""

    items: list[Memory]
    next: str | None


class Problem(Result):
    """Why the memory at `index` would be refused."""

    index: int
    message: str


class Status(Result):
    """A tenant's size and settings. `unembedded` memories are found by words alone."""

    memories: int
    unembedded: int
    language: str | None
    model: str | None
    dimensions: int | None
