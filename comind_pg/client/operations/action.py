"""Branches that the owner opens and settles."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any

from pydantic import PlainValidator

from comind_pg.client.driver import operation
from comind_pg.client.session import TenantOperations
from comind_pg.effects import Plan
from comind_pg.runtime.turn_options import narrowing
from comind_pg.store.calls import Jsonb
from comind_pg.tools import Tool
from comind_pg.tools.definition import toolset
from comind_pg.types.branch import Branch
from comind_pg.types.policy import Policy
from comind_pg.types.values import Id, Ids, Label, Limit, Name, Number


def _tools(value: object) -> list[Tool]:
    if not isinstance(value, Iterable) or isinstance(value, str):
        raise ValueError(f"must be a list of functions, not a {type(value).__name__}")
    return list(toolset(value).values())


Tools = Annotated[Iterable[Callable[..., Any]], PlainValidator(_tools)]


class BranchOperations(TenantOperations):
    @operation
    def branch(
        self,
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
        policies = [self._services.settings.policy, *filter(None, [policy])]
        return (
            yield from self._write_one(
                Branch,
                "branch",
                context=context,
                thread=thread,
                turn_id=turn_id,
                tools=None if tools is None else list(toolset(tools)),
                policies=Jsonb([each.model_dump() for each in (narrowing(policies) if turn_id else policies)]),
                steps=steps,
                tokens=tokens,
                seconds=seconds,
            )
        )

    @operation
    def settle(self, id: Id, *, verified: Ids = (), discard: bool = False) -> Plan[Branch]:
        """End a branch, once. The conclusions of its completed turns merge, and those that you name as `verified`."""
        arguments = {"verified": verified or None, "discard": discard}
        return (yield from self._write_one(Branch, "settle", id=id, **arguments))

    @operation
    def branches(self, *, limit: Limit = 100) -> Plan[list[Branch]]:
        """The tenant's branches, newest first."""
        return (yield from self._all(Branch, "branches", limit=limit))
