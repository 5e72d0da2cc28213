"""Tools, the calls that wait for approval, and branches."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any

from pydantic import PlainValidator

from comind_pg.client.session import Session
from comind_pg.effects import Plan
from comind_pg.runtime.turn_options import narrowing
from comind_pg.store.calls import Jsonb
from comind_pg.tools import Tool
from comind_pg.tools.definition import toolset
from comind_pg.types.action import Capability, ToolCall, ToolVersion
from comind_pg.types.branch import Branch
from comind_pg.types.policy import Policy
from comind_pg.types.values import Id, Ids, Label, Limit, Name, Number, Text


def _tools(value: object) -> list[Tool]:
    if not isinstance(value, Iterable) or isinstance(value, str):
        raise ValueError(f"must be a list of functions, not a {type(value).__name__}")
    return list(toolset(value).values())


Tools = Annotated[Iterable[Callable[..., Any]], PlainValidator(_tools)]


def branch(
    session: Session,
    *,
    context: Name | None = None,
    thread: Label | None = None,
    turn_id: Id | None = None,
    tools: Tools | None = None,
    policy: Policy | None = None,
    steps: Limit | None = None,
    tokens: Limit | None = None,
    seconds: Number | None = None,
) -> Plan[Branch]:
    """Open a side run, with one budget for all its turns. Pass it as `branch`, and its id as `scratch`.

    Its turns can use only `tools`. A branch of a turn has its context and policies, and at most its tools.
    """
    policies = [session.services.settings.policy]
    if policy:
        policies.append(policy)
    if turn_id:
        policies = narrowing(policies)
    return (
        yield from session.write_one(
            Branch,
            "branch",
            context=context,
            thread=thread,
            turn_id=turn_id,
            tools=None if tools is None else list(toolset(tools)),
            policies=Jsonb([each.model_dump() for each in policies]),
            steps=steps,
            tokens=tokens,
            seconds=seconds,
        )
    )


def settle(session: Session, id: Id, *, verified: Ids = (), discard: bool = False) -> Plan[Branch]:
    """End a branch, once. The conclusions of its completed turns merge, and those that you name as `verified`."""
    arguments = {"verified": verified or None, "discard": discard}
    return (yield from session.write_one(Branch, "settle", id=id, **arguments))


def branches(session: Session, *, limit: Limit = 100) -> Plan[list[Branch]]:
    """The tenant's branches, newest first."""
    return (yield from session.all(Branch, "branches", limit=limit))


def approvals(session: Session, *, limit: Limit = 100) -> Plan[list[ToolCall]]:
    """The tool calls that wait for your decision, oldest first."""
    return (yield from session.all(ToolCall, "approvals", limit=limit))


def approve(session: Session, id: Id) -> Plan[ToolCall]:
    """Let one waiting call run, once and with exactly its arguments, when its turn is resumed."""
    return (yield from session.write_one(ToolCall, "approve", id=id))


def reject(session: Session, id: Id, *, reason: Text | None = None) -> Plan[ToolCall]:
    """Refuse a waiting call, or withdraw an approval that is still unused. The model is told the reason."""
    return (yield from session.write_one(ToolCall, "reject", id=id, reason=reason))


def tools(session: Session) -> Plan[list[ToolVersion]]:
    """Every version of every tool that a turn has been given."""
    return (yield from session.all(ToolVersion, "tools"))


def capabilities(session: Session) -> Plan[list[Capability]]:
    """How far each operation of a tool has proved itself."""
    return (yield from session.all(Capability, "capabilities"))
