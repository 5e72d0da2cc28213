"""What the owner has given a turn to act with, and asked of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Protocol

from pydantic import BaseModel

from comind_pg.criteria import Criterion
from comind_pg.effects import Plan
from comind_pg.errors import InvalidInputError
from comind_pg.runtime.store import Begun
from comind_pg.runtime.toolcalls.execution import Execution
from comind_pg.runtime.toolcalls.origins import Vouched
from comind_pg.secrets import masked, masked_json
from comind_pg.tools import Tool
from comind_pg.tools.guard.protection import Protection
from comind_pg.types.action import Spending, ToolCall
from comind_pg.types.branch import Branch
from comind_pg.types.llm import Attachment, LLMProvider, ModelSettings
from comind_pg.types.policy import Policy
from comind_pg.types.trace import Note, Terms, Trace


def narrowing(policies: Sequence[Policy]) -> list[Policy]:
    """Policies that are added to a parent's may forbid more, and never waive an approval."""
    waivers: dict[str, list[str]] = {"preapprove": [], "allow_untrusted": [], "allow_secrets": []}
    return [policy.model_copy(update=waivers) for policy in policies]


class ReceiptStore(Protocol):
    """What tools ask of storage, beyond a MemoryStore. None says that the turn may not go on."""

    def register(self, tools: Sequence[Tool]) -> Plan[Mapping[str, int]]: ...

    def begin_call(
        self, turn: Begun, call: Mapping[str, object], shown: Sequence[str], spent: Spending
    ) -> Plan[ToolCall | None]: ...

    def end_call(self, call: ToolCall, execution: Execution, shown: Sequence[str]) -> Plan[ToolCall | None]: ...

    def vouched(self, turn: Begun, shown: Sequence[str]) -> Plan[Vouched]: ...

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
    instructions: str | None = None
    attachments: Sequence[Attachment] = ()
    output_type: type[BaseModel] | None = None
    model_settings: ModelSettings = field(default_factory=ModelSettings)
    # A model for this turn alone, in place of the client's.
    own_model: LLMProvider | None = None
    # The credentials that were masked in the message.
    secrets: Sequence[str] = field(default=(), repr=False)

    def terms(self, at: datetime | None) -> Terms:
        return Terms(
            tools=list(self.tools),
            policies=list(self.policies),
            criteria=[masked_json(criterion.model_dump(mode="json")) for criterion in self.criteria],
            model=self.model,
            at=at,
            instructions=self.instructions,
            model_settings=self.model_settings,
            own_model=self.own_model.name if self.own_model else None,
            output_type=self.output_type.__name__ if self.output_type else None,
        )

    def resuming(self, earlier: Trace) -> "TurnOptions":
        """A resumed turn gains no tool, and loses no policy and no criterion."""
        for call in earlier.tool_calls:
            if call.status == "approved" and call.tool not in self.tools:
                raise InvalidInputError(f"the approved call needs its tool: pass {call.tool} in tools=")
        if earlier.terms.own_model and not self.own_model:
            raise InvalidInputError(f"the turn had a model of its own: pass {earlier.terms.own_model} again in model=")
        if earlier.terms.output_type and not self.output_type:
            raise InvalidInputError(f"pass the turn's {earlier.terms.output_type} again in output_type=")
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
            instructions=earlier.terms.instructions,
            model_settings=earlier.terms.model_settings,
        )
