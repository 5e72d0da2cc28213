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
    """Open a side run, with one budget for all its turns. It expires unless it is settled within 24 hours.

    Pass its id to `run_agent` as `branch`, and to other calls as `scratch`. The parent sees nothing of it until
    `settle`.

    Args:
        context: The context that it runs in. The default is the root.
        thread: The thread that it runs in, if any.
        turn_id: A turn to branch from, in place of `context` and `thread`. The branch has that turn's context, thread
            and policies.
        tools: The only tools that its turns may be given. The default is none. A branch of a turn has that turn's tools
            by default, and can have no others.
        policy: A further policy for its turns. In a branch of a turn it can only forbid more.
        steps: The most tool calls that its models may ask for, from 0 to 1,000. The default is 5.
        tokens: The most tokens that its turns may spend. The default is 100,000.
        seconds: The most running time of its turns, up to 86,400. The default is 300.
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
    """End a branch, and merge the conclusions of its completed turns into the parent. All else expires.

    A conclusion that clashes with what the parent has done meanwhile is refused, and listed in `conflicts`.

    Args:
        id: The branch.
        verified: Further conclusions of the branch, which you vouch for and which merge too.
        discard: Merge nothing. This cannot go together with `verified`.

    Raises:
        NotFoundError: There is no such branch.
        InvalidInputError: The branch is settled already, or has expired.
    """
    arguments = {"verified": verified or None, "discard": discard}
    return (yield from session.write_one(Branch, "settle", id=id, **arguments))


def branches(session: Session, *, limit: Limit = 100) -> Plan[list[Branch]]:
    """List the tenant's branches, newest first.

    Args:
        limit: The most branches, from 1 to 1,000.
    """
    return (yield from session.all(Branch, "branches", limit=limit))


def approvals(session: Session, *, limit: Limit = 100, after: Id | None = None) -> Plan[list[ToolCall]]:
    """List the tool calls that wait for your decision, oldest first.

    Args:
        limit: The most calls, from 1 to 1,000.
        after: Keep only calls later than this one. For the next page, pass the id of the last call.
    """
    return (yield from session.all(ToolCall, "approvals", limit=limit, after=after))


def approve(session: Session, id: Id) -> Plan[ToolCall]:
    """Let one waiting call run, once and with exactly its arguments, when `resume_turn` goes on with its turn.

    Args:
        id: The call, from `approvals` or from a result's `approval`.
    """
    return (yield from session.write_one(ToolCall, "approve", id=id))


def reject(session: Session, id: Id, *, reason: Text | None = None) -> Plan[ToolCall]:
    """Refuse a waiting call, or withdraw an approval that is still unused.

    Args:
        id: The call, from `approvals` or from a result's `approval`.
        reason: Why it may not run. The model is told this when the turn is resumed.
    """
    return (yield from session.write_one(ToolCall, "reject", id=id, reason=reason))


def tools(session: Session) -> Plan[list[ToolVersion]]:
    """List every version of every tool that a turn has been given."""
    return (yield from session.all(ToolVersion, "tools"))


def capabilities(session: Session) -> Plan[list[Capability]]:
    """List how far each operation of a tool has proved itself."""
    return (yield from session.all(Capability, "capabilities"))
