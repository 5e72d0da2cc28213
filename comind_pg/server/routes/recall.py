"""Recall and the brief. They are POSTs that change nothing, so that a query stays out of proxies' logs."""

from fastapi import APIRouter
from pydantic import BaseModel

from comind_pg import AsyncMind, Hit
from comind_pg.results import Brief
from comind_pg.server.arguments import Arguments, Count, Flag, Id, Json, Label, Moment, Name, Names, Share, Text, Texts
from comind_pg.server.callers import Reader

router = APIRouter(tags=["recall"])


class Recall(Arguments, of=[AsyncMind.recall]):
    query: Text
    context: Names | None = None
    limit: Count | None = None
    now: Moment | None = None
    descendants: Flag | None = None
    as_of: Moment | None = None
    scratch: Text | None = None
    thread: Label | None = None
    speaker: Text | None = None
    types: Texts | None = None
    tier: Text | None = None
    status: Text | None = None
    tags: Texts | None = None
    metadata: Json | None = None
    where: Json | None = None
    entity: Text | None = None
    since: Moment | None = None
    until: Moment | None = None
    exclude: list[Id] | None = None
    skip_repeats: Flag | None = None
    include_cold: Flag | None = None
    min_relevance: Share | None = None
    profile: Text | None = None
    rerank: Flag | None = None


class AskBrief(Arguments, of=[AsyncMind.brief]):
    query: Text | None = None
    context: Name | None = None
    tokens: Count | None = None
    speaker: Text | None = None
    now: Moment | None = None
    exclude: list[Id] | None = None


class Hits(BaseModel):
    hits: list[Hit]


@router.post("/recall")
async def recall(caller: Reader, body: Recall) -> Hits:
    """Find the memories that best answer a query, best first."""
    return Hits(hits=await caller.mind.recall(**body.given()))


@router.post("/brief")
async def brief(caller: Reader, body: AskBrief | None = None) -> Brief:
    """Give what a model should know, as a block of text for its prompt."""
    return await caller.mind.brief(**(body or AskBrief()).given())
