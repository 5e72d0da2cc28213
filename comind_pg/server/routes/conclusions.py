"""Conclusions, and what they rest on."""

from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import Discriminator, Field, Tag

from comind_pg import AsyncMind, Memory
from comind_pg.results import Provenance, Remembered
from comind_pg.server.arguments import (
    Arguments,
    Flag,
    Id,
    Json,
    Moment,
    Name,
    Number,
    PathId,
    QueryArguments,
    Share,
    Text,
    Texts,
)
from comind_pg.server.callers import IdempotencyKey, Reader, Writer
from comind_pg.types.memory import Attribution, Modality

router = APIRouter(tags=["conclusions"])


class Source(Arguments):
    id: Id
    quote: Text | None = None
    weight: Share | None = None
    rationale: Text | None = None


class ServedGoal(Arguments):
    id: Id
    strength: Share | None = None
    rationale: Text | None = None


_BY_FORM = Discriminator(lambda value: "object" if isinstance(value, dict) else "id")
_BareId = Annotated[Id, Tag("id")]


class Conclude(Arguments, of=[AsyncMind.conclude]):
    type: Text = Field(examples=["FACT"])
    content: Text
    sources: list[Annotated[_BareId | Annotated[Source, Tag("object")], _BY_FORM]] | None = None
    context: Name | None = None
    key: Text | None = None
    at: Moment | None = None
    title: Text | None = None
    confidence: Share | None = None
    importance: Share | None = None
    tags: Texts | None = None
    metadata: Json | None = None
    attribution: Attribution | None = None
    goals: list[Annotated[_BareId | Annotated[ServedGoal, Tag("object")], _BY_FORM]] | None = None
    scratch: Text | None = None
    skip_erased: Flag | None = None
    expires_at: Moment | None = None
    modality: Modality | None = None
    doubt: Text | None = None
    half_life_days: Number | None = None
    source_type: Text | None = None

    def given(self) -> dict[str, Any]:
        given = super().given()
        for name in given.keys() & {"sources", "goals"}:
            given[name] = [each.given() if isinstance(each, Arguments) else each for each in given[name]]
        return given


class Walk(QueryArguments, of=[AsyncMind.why]):
    context: Name | None = None
    scratch: Text | None = None


@router.post("/conclusions")
async def conclude(caller: Writer, body: Conclude, once: IdempotencyKey) -> Remembered:
    """Store a conclusion with its sources. To state one yourself, leave out `sources`."""
    return await caller.mind.conclude(**body.given(), idempotency_key=once)


@router.get("/memories/{id}/why")
async def why(caller: Reader, id: PathId, query: Annotated[Walk, Query()]) -> Provenance:
    """Walk from a memory to all that it rests on, down to the observations."""
    return await caller.mind.why(id, **query.given())


@router.get("/memories/{id}/impact")
async def impact(caller: Reader, id: PathId, query: Annotated[Walk, Query()]) -> Provenance:
    """Walk from a memory to all that rests on it."""
    return await caller.mind.impact(id, **query.given())


@router.post("/memories/{id}/close")
async def close(caller: Writer, id: PathId) -> Memory:
    """Close a task or a question."""
    return await caller.mind.close(id)


@router.post("/memories/{id}/reopen")
async def reopen(caller: Writer, id: PathId) -> Memory:
    """Open a closed task or question again."""
    return await caller.mind.reopen(id)
