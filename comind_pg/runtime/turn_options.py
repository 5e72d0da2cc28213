"""What the owner has given a turn to act with, and asked of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Protocol

from comind_pg.criteria import Criterion
from comind_pg.effects import Plan
from comind_pg.errors import InvalidInputError
from comind_pg.runtime.prompt.quoting import masked_json
from comind_pg.runtime.secrets import masked
from comind_pg.runtime.store import Begun
from comind_pg.runtime.toolcalls.execution import Execution
from comind_pg.tools import Tool
from comind_pg.tools.guard.protection import Protection
from comind_pg.types.action import Spending, ToolCall
from comind_pg.types.branch import Branch
from comind_pg.types.policy import Policy
from comind_pg.types.trace import Note, Terms, Trace


def narrowing(policies: Sequence[Policy]) -> list[Policy]:
    """Policies that are added to a parent's may forbid more, and never waive an approval."""
    return [policy.model_copy(update={"preapprove": []}) for policy in policies]


class ReceiptStore(Protocol):
    """What tools ask of storage, beyond a MemoryStore. None says that the turn may not go on."""

    def register(self, tools: Sequence[Tool]) -> Plan[Mapping[str, int]]: ...

    def begin_call(
        self, turn: Begun, call: Mapping[str, object], shown: Sequence[str], spent: Spending
    ) -> Plan[ToolCall | None]: ...

    def end_call(self, call: ToolCall, execution: Execution, shown: Sequence[str]) -> Plan[ToolCall | None]: ...

    def find(self, turn: Begun, query: str) -> Plan[list[Note]]: ...

    def open_branch(self, turn: Begun, budget: Spending) -> Plan[Branch]: ...


@dataclass(frozen=True)
class TurnOptions:
    tools: Mapping[str, Tool] = field(default_factory=dict)
    policies: Sequence[Policy] = ()
    criteria: Sequence[Criterion] = ()
    model: str | None = None
    # What is left of the budget of the branch that the turn runs in.
    cap: Spending | None = None
    receipts: ReceiptStore | None = None
    protection: Protection | None = None
    # Whether the critic is left to a background job.
    defers_extraction: bool = False

    def terms(self, at: datetime | None) -> Terms:
        criteria = [masked_json(criterion.model_dump(mode="json")) for criterion in self.criteria]
        return Terms(tools=list(self.tools), policies=list(self.policies), criteria=criteria, model=self.model, at=at)

    def resuming(self, earlier: Trace) -> "TurnOptions":
        """A resumed turn gains no tool, and loses no policy and no criterion."""
        for call in earlier.tool_calls:
            if call.status == "approved" and call.tool not in self.tools:
                raise InvalidInputError(f"the approved call needs its tool: pass {call.tool} in tools=")
        criteria = list(self.criteria)
        given = [masked(criterion.description) for criterion in criteria]
        for declared in map(Criterion.model_validate, earlier.terms.criteria):
            if declared.description in given:
                given.remove(declared.description)
            elif declared.kind == "predicate":
                raise InvalidInputError(f"pass the predicate {declared.description!r} again in criteria=")
            else:
                criteria.append(declared)
        return replace(
            self,
            tools={name: tool for name, tool in self.tools.items() if name in earlier.terms.tools},
            policies=[*earlier.terms.policies, *narrowing(self.policies)],
            criteria=criteria,
        )
