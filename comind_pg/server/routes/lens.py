"""Goals and identity."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel

from comind_pg import AsyncMind
from comind_pg.results import Goal, Identity
from comind_pg.server.arguments import Arguments, Flag, Id, Name, PathId, QueryArguments, Share, Text, Texts
from comind_pg.server.callers import GoalSetter, IdempotencyKey, IdentitySetter, Reader
from comind_pg.types.lens import GoalStatus

router = APIRouter(tags=["goals and identity"])


class ListGoals(QueryArguments, of=[AsyncMind.goals]):
    context: Name | None = None
    status: GoalStatus | None = None


class AddGoal(Arguments, of=[AsyncMind.add_goal]):
    text: Text
    context: Name | None = None
    weight: Share | None = None
    parent: Id | None = None
    status: GoalStatus | None = None


class UpdateGoal(Arguments, of=[AsyncMind.update_goal]):
    text: Text | None = None
    weight: Share | None = None
    status: GoalStatus | None = None
    parent: Id | None = None
    detach: Flag | None = None


class ReadIdentity(QueryArguments, of=[AsyncMind.identity]):
    context: Name | None = None


class SetIdentity(Arguments, of=[AsyncMind.set_identity]):
    context: Name | None = None
    intent: Text | None = None
    description: Text | None = None
    values: Texts | None = None
    directives: Texts | None = None
    watch_words: Texts | None = None
    constraints: Texts | None = None
    assumptions: Texts | None = None
    worth_keeping: Text | None = None


class Goals(BaseModel):
    items: list[Goal]


@router.get("/goals")
async def goals(caller: Reader, query: Annotated[ListGoals, Query()]) -> Goals:
    """List the goals of a context and its ancestors, heaviest first."""
    return Goals(items=await caller.mind.goals(**query.given()))


@router.post("/goals")
async def add_goal(caller: GoalSetter, body: AddGoal, once: IdempotencyKey) -> Goal:
    """Add a goal, which steers recall in its context and those below. It needs the grant `goals`."""
    return await caller.mind.add_goal(**body.given(), idempotency_key=once)


@router.patch("/goals/{id}")
async def update_goal(caller: GoalSetter, id: PathId, body: UpdateGoal) -> Goal:
    """Change the fields of a goal that are given. It needs the grant `goals`."""
    return await caller.mind.update_goal(id, **body.given())


@router.get("/identity")
async def identity(caller: Reader, query: Annotated[ReadIdentity, Query()]) -> Identity:
    """Read a context's identity, together with what it inherits."""
    return await caller.mind.identity(**query.given())


@router.patch("/identity")
async def set_identity(caller: IdentitySetter, body: SetIdentity) -> Identity:
    """Replace the given fields of a context's own identity. "" or [] clears one. It needs the grant `identity`."""
    return await caller.mind.set_identity(**body.given())
