"""The tool calls that wait for a decision."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from comind_pg import AsyncMind
from comind_pg.results import ToolCall
from comind_pg.server.arguments import Arguments, Id, PathId, QueryArguments, Text
from comind_pg.server.callers import Approver, Reader

router = APIRouter(tags=["approvals"])


class ListApprovals(QueryArguments):
    limit: int = Field(100, ge=1, le=500, description="The most calls.")
    after: Id | None = Field(None, description="The `next` of the previous page.")


class Reject(Arguments, of=[AsyncMind.reject]):
    reason: Text | None = None


class ApprovalPage(BaseModel):
    items: list[ToolCall]
    next: str | None = Field(description="What to pass as `after` for the next page. It is null on the last.")


@router.get("/approvals")
async def approvals(caller: Reader, query: Annotated[ListApprovals, Query()]) -> ApprovalPage:
    """List the tool calls that wait for a decision, oldest first."""
    calls = await caller.mind.approvals(limit=query.limit + 1, after=query.after)
    page = calls[: query.limit]
    return ApprovalPage(items=page, next=page[-1].id if len(calls) > len(page) else None)


@router.post("/approvals/{id}/approve")
async def approve(caller: Approver, id: PathId) -> ToolCall:
    """Let a waiting call run once, when its turn is resumed. It needs the grant `approvals`."""
    return await caller.mind.approve(id)


@router.post("/approvals/{id}/reject")
async def reject(caller: Approver, id: PathId, body: Reject | None = None) -> ToolCall:
    """Refuse a waiting call, or withdraw an approval that is still unused. It needs the grant `approvals`."""
    return await caller.mind.reject(id, **(body or Reject()).given())
