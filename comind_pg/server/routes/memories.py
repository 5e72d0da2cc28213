"""Storing, reading, listing and editing memories."""

from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from comind_pg import AsyncMind, Memory
from comind_pg.results import AddedMessages, Remembered
from comind_pg.server.arguments import (
    Arguments,
    Flag,
    Id,
    Json,
    JsonText,
    Label,
    Moment,
    Name,
    PathId,
    QueryArguments,
    Share,
    Text,
    Texts,
)
from comind_pg.server.callers import IdempotencyKey, Reader, Writer
from comind_pg.types.memory import Attribution

router = APIRouter(tags=["memories"])

_MOST_AT_ONCE = 1000


class _Editable(Arguments):
    title: Text | None = None
    speaker: Text | None = None
    role: Text | None = None
    at: Moment | None = None
    tags: Texts | None = None
    metadata: Json | None = None
    importance: Share | None = None
    confidence: Share | None = None
    attribution: Attribution | None = None
    source_type: Text | None = None
    source_uri: Text | None = None
    expires_at: Moment | None = None


class Remember(_Editable, of=[AsyncMind.remember]):
    content: Text
    context: Name | None = None
    thread: Label | None = None
    source_id: Label | None = None
    source_scope: Text | None = None
    scratch: Text | None = None


class RememberMany(Arguments, of=[AsyncMind.remember_many]):
    memories: list[Remember] = Field(max_length=_MOST_AT_ONCE, description="The memories to store.")
    skip_erased: Flag | None = None


class Update(_Editable, of=[AsyncMind.update, AsyncMind.remember]):
    content: Text | None = None


class AddMessages(Arguments, of=[AsyncMind.add_messages]):
    messages: list[Any]
    context: Name | None = Field(
        None, description="Whose messages they are. It is required, unless the key or `within` names a context."
    )
    thread: Label | None = None
    speaker: Text | None = None
    at: Moment | None = None
    tags: Texts | None = None
    metadata: Json | None = None
    append: Flag | None = None
    mask_secrets: Flag | None = None
    wait: Flag | None = None
    timeout: float | None = Field(None, gt=0, le=600, strict=True)


class ListMemories(QueryArguments, of=[AsyncMind.list_memories]):
    context: Name | None = None
    descendants: bool | None = None
    as_of: Moment | None = None
    scratch: Text | None = None
    limit: int | None = Field(None, ge=1, le=_MOST_AT_ONCE, description="The most memories. The default is 100.")
    after: Text | None = None
    newest_first: bool | None = None
    thread: Text | None = None
    speaker: Text | None = None
    types: list[Text] | None = None
    tier: Text | None = None
    status: Text | None = None
    tags: list[Text] | None = None
    metadata: JsonText | None = None
    where: JsonText | None = None
    words: Text | None = None
    entity: Text | None = None
    since: Moment | None = None
    until: Moment | None = None


class Reinforce(Arguments, of=[AsyncMind.reinforce]):
    ids: list[Id] = Field(max_length=_MOST_AT_ONCE)
    strength: Share | None = None
    at: Moment | None = None


class MemoryPage(BaseModel):
    items: list[Memory]
    next: str | None = Field(description="What to pass as `after` for the next page. It is null on the last.")


class Batch(BaseModel):
    memories: list[Remembered]


class History(BaseModel):
    items: list[Memory]


class Reinforced(BaseModel):
    count: int = Field(description="How many of the memories still exist.")


@router.post("/messages")
async def add_messages(caller: Writer, body: AddMessages, once: IdempotencyKey) -> AddedMessages:
    """Store the messages of a conversation. With a `thread`, only those that it has not had are stored."""
    if body.wait:
        caller.require_model()
    return await caller.mind.add_messages(**body.given(), idempotency_key=once)


@router.post("/memories")
async def remember(caller: Writer, body: Remember, once: IdempotencyKey) -> Remembered:
    """Store one memory."""
    return await caller.mind.remember(**body.given(), idempotency_key=once)


@router.post("/memories/batch")
async def remember_many(caller: Writer, body: RememberMany, once: IdempotencyKey) -> Batch:
    """Store up to 1,000 memories: all of them, or none."""
    arguments: dict[str, Any] = body.given() | {"memories": [memory.given() for memory in body.memories]}
    return Batch(memories=await caller.mind.remember_many(**arguments, idempotency_key=once))


@router.get("/memories")
async def list_memories(caller: Reader, query: Annotated[ListMemories, Query()]) -> MemoryPage:
    """List the memories that live in a context, in order of time, a page at a time."""
    page = await caller.mind.list_memories(**query.given())
    return MemoryPage(items=page.items, next=page.next)


@router.get("/memories/{id}")
async def get(caller: Reader, id: PathId) -> Memory:
    """Read one memory."""
    return await caller.mind.get(id)


@router.patch("/memories/{id}")
async def update(caller: Writer, id: PathId, body: Update) -> Memory:
    """Change the fields that are given. A null clears one that may be empty. The old version stays in the history."""
    return await caller.mind.update(id, **{name: getattr(body, name) for name in body.model_fields_set})


@router.get("/memories/{id}/history")
async def history(caller: Reader, id: PathId) -> History:
    """List every version of a memory, oldest first."""
    return History(items=await caller.mind.history(id))


@router.post("/reinforce")
async def reinforce(caller: Writer, body: Reinforce) -> Reinforced:
    """Record that memories were of use, so that they stay warm and rank a little higher."""
    return Reinforced(count=await caller.mind.reinforce(**body.given()))
