"""Turns, answered whole or as server-sent events. The models, tools and policy are the server's own."""

from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Callable, Iterable
from contextlib import aclosing, asynccontextmanager
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query, Request
from fastapi.sse import EventSourceResponse
from pydantic import BaseModel, Field

from comind_pg import AsyncMind, ComindError, InvalidInputError
from comind_pg.results import ApiKey, Trace, TurnEvent, TurnResult
from comind_pg.server.arguments import Arguments, Id, Label, Moment, Name, PathId, QueryArguments, Text
from comind_pg.server.callers import Caller, IdempotencyKey, Reader, Writer
from comind_pg.server.errors import ErrorDetail, detail_of

router = APIRouter(tags=["turns"])

Tools = Iterable[Callable[..., Any]]
ToolsFor = Callable[[ApiKey, AsyncMind], Tools]


class RunAgent(Arguments, of=[AsyncMind.run_agent]):
    # Text alone: an attachment's URL would let a caller choose what the server fetches.
    message: Text = Field(description="What the user said.")
    context: Name | None = Field(
        None, description="Whose turn it is. It is required, unless the key or `within` names a context."
    )
    thread: Label | None = None
    speaker: Text | None = None
    at: Moment | None = None
    extract: Literal["now", "later"] | None = None
    instructions: Text | None = Field(
        None, description="Your own words for the system message of this turn. They need the grant `identity`."
    )


class ListTurns(QueryArguments, of=[AsyncMind.traces]):
    context: Name | None = None
    descendants: bool | None = None
    thread: Text | None = None
    status: Text | None = None
    words: Text | None = None
    since: Moment | None = None
    until: Moment | None = None
    limit: int = Field(20, ge=1, le=100, description="The most turns.")
    after: Id | None = Field(None, description="The `next` of the previous page.")


class TracePage(BaseModel):
    items: list[Trace]
    next: str | None = Field(description="What to pass as `after` for the next page. It is null on the last.")


class ErrorEvent(BaseModel):
    """The last event of a turn that fails after its stream has begun."""

    type: Literal["error"]
    error: ErrorDetail


def _tools(request: Request, caller: Caller, context: str | None) -> Tools:
    caller.require_model()
    tools_for: ToolsFor = request.app.state.tools_for
    path = (context or "").strip("/")
    return tools_for(caller.key, caller.mind.within(path) if path else caller.mind)


def _arguments(request: Request, caller: Caller, body: RunAgent, once: str | None) -> dict[str, Any]:
    if body.instructions is not None:
        caller.require("identity")
    # A server has many users, and every one of them sees the root.
    if not (body.context or "").strip("/") and not caller.mind.context:
        raise InvalidInputError("context is missing: say whose turn this is, with a path such as users/ann")
    return body.given() | {"tools": _tools(request, caller, body.context), "idempotency_key": once}


@router.post("/turns")
async def run_agent(request: Request, caller: Writer, body: RunAgent, once: IdempotencyKey) -> TurnResult:
    """Answer a message from memory, with tools if it needs them, and remember what follows from it."""
    return await caller.mind.run_agent(**_arguments(request, caller, body, once))


@router.post("/turns/{id}/resume")
async def resume_turn(request: Request, caller: Writer, id: PathId) -> TurnResult:
    """Go on with a turn that was paused for an approval, cut off, or out of budget."""
    paused = await caller.mind.trace(id)
    return await caller.mind.resume_turn(id, tools=_tools(request, caller, paused.context))


Events = AsyncIterator[TurnEvent | ErrorEvent]


@asynccontextmanager
async def _begun(events: AsyncGenerator[TurnEvent, None]) -> AsyncIterator[Events]:
    """Waits for the first event, so that a turn which cannot begin gets an error's status, and no stream."""

    async def from_first(first: TurnEvent) -> Events:
        yield first
        try:
            async for event in events:
                yield event
        except ComindError as error:
            yield ErrorEvent(type="error", error=detail_of(error))

    async with aclosing(events):
        yield from_first(await anext(events))


async def _new_turn(request: Request, caller: Writer, body: RunAgent, once: IdempotencyKey) -> AsyncIterator[Events]:
    async with _begun(caller.mind.stream_agent(**_arguments(request, caller, body, once))) as events:
        yield events


async def _resumed_turn(request: Request, caller: Writer, id: PathId) -> AsyncIterator[Events]:
    paused = await caller.mind.trace(id)
    async with _begun(caller.mind.resume_stream(id, tools=_tools(request, caller, paused.context))) as events:
        yield events


@router.post("/turns/stream", response_class=EventSourceResponse)
async def stream_agent(events: Annotated[Events, Depends(_new_turn)]) -> AsyncIterable[TurnEvent | ErrorEvent]:
    """Take a turn, and send its events as they happen. Closing the connection cancels the turn."""
    async for event in events:
        yield event


@router.post("/turns/{id}/resume/stream", response_class=EventSourceResponse)
async def resume_stream(events: Annotated[Events, Depends(_resumed_turn)]) -> AsyncIterable[TurnEvent | ErrorEvent]:
    """Go on with a turn, and send its events as they happen."""
    async for event in events:
        yield event


@router.get("/turns")
async def traces(caller: Reader, query: Annotated[ListTurns, Query()]) -> TracePage:
    """List the records of turns, newest first."""
    filters = {name: value for name, value in query.given().items() if name not in ("after", "limit")}
    turns = await caller.mind.traces(**filters, before=query.after, limit=query.limit + 1)
    page = turns[: query.limit]
    return TracePage(items=page, next=page[-1].id if len(turns) > len(page) else None)


@router.get("/turns/{id}")
async def trace(caller: Reader, id: PathId) -> Trace:
    """Read the whole record of a turn."""
    return await caller.mind.trace(id)
