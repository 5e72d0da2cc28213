"""From a call that a model asks for to its receipt: validate, gate, record, run."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from comind_pg.effects import Plan
from comind_pg.errors import TurnError
from comind_pg.runtime.agent import Turn
from comind_pg.runtime.prompt.quoting import masked_json, memory_text
from comind_pg.runtime.secrets import MASK, masked
from comind_pg.runtime.toolcalls.execution import read_result, run_tool
from comind_pg.runtime.toolcalls.gate import Permissions
from comind_pg.runtime.turn_options import TurnOptions
from comind_pg.tools import Tool, search_memory
from comind_pg.tools.definition import Bound, InvalidArgumentsError
from comind_pg.types.action import CallStatus, ToolCall
from comind_pg.types.llm import Proposal
from comind_pg.types.trace import Note

_MOST_NAME_CHARACTERS = 64
_LOST = "the turn has lost its lease, or a memory that it showed has been erased"
_STATUS_OF: dict[str, CallStatus] = {"allow": "running", "require_approval": "awaiting"}


class Dispatcher:
    """`calls` are the turn's receipts, in order."""

    def __init__(self, turn: Turn, options: TurnOptions, shown: Sequence[str]) -> None:
        """`shown` are the ids of the memories in the prompt."""
        self._turn, self._roles, self._caller = turn.begun, turn.roles, turn.caller
        self._options, self._shown = options, shown
        self._versions: Mapping[str, int] = {}
        self.calls: list[ToolCall] = []
        for call in turn.begun.earlier.tool_calls if turn.begun.earlier else ():
            self._keep(call)
        self.branch_id: str | None = None
        self._fresh_from = len(self.calls)

    def register(self) -> Plan[None]:
        if self._options.receipts and self._options.tools:
            self._versions = yield from self._options.receipts.register(list(self._options.tools.values()))

    def start_afresh(self) -> None:
        """A model that takes over may well begin from the top, and no write that is finished must run for that."""
        self._fresh_from = len(self.calls)

    def call(self, proposal: Proposal, permissions: Permissions) -> Plan[ToolCall]:
        name = proposal.tool if proposal.tool in self._options.tools else None
        return (yield from self._caller.spans.tool_call(self._call(proposal, permissions), name))

    def _call(self, proposal: Proposal, permissions: Permissions) -> Plan[ToolCall]:
        tool, receipts = self._options.tools.get(proposal.tool), self._options.receipts
        call, bound = yield from self._checked(proposal, tool, permissions)
        if receipts is None:
            return self._keep(call)
        exact = json.dumps(bound.plain if bound else None, sort_keys=True)
        fields = call.model_dump(mode="json", exclude={"id"}) | {
            "fingerprint": hashlib.sha256(exact.encode()).hexdigest(),
            "repeatable_since": self._fresh_from if tool and tool.repeatable else None,
        }
        stored = yield from receipts.begin_call(self._turn, fields, self._shown, self._caller.meter.spent)
        call = self._keep(stored)
        if call.status != "running" or tool is None or bound is None:
            return call
        notes: list[Note] = []
        if tool is search_memory:
            notes = yield from receipts.find(self._turn, bound.values["query"])
            execution = read_result(tool, "\n".join(map(memory_text, notes)) or "No memory matches.", bound.plain)
        else:
            work = partial(self._roles.executor, tool, bound.values)
            execution = yield from run_tool(tool, work, bound.plain, self._caller.lease, self._caller.meter)
        stored = yield from receipts.end_call(call, execution, shown=[note.id for note in notes])
        return self._keep(stored)

    def _keep(self, call: ToolCall | None) -> ToolCall:
        if call is None:
            raise TurnError(_LOST)
        # Storage loses the order of arguments, and the verifier takes the first for the call's target.
        if tool := self._options.tools.get(call.tool):
            first = {name: None for name in tool.parameters.get("properties", ()) if name in call.arguments}
            call = call.model_copy(update={"arguments": first | call.arguments})
        self.calls = list({each.id: each for each in [*self.calls, call]}.values())
        return call

    def _checked(
        self, proposal: Proposal, tool: Tool | None, permissions: Permissions
    ) -> Plan[tuple[ToolCall, Bound | None]]:
        def receipt(status: CallStatus, problem: str | None, arguments: Mapping[str, Any]) -> ToolCall:
            return ToolCall(
                id=f"call-{len(self.calls) + 1}",
                tool=masked(proposal.tool)[:_MOST_NAME_CHARACTERS],
                status=status,
                problem=problem and masked(problem),
                arguments=masked_json(arguments),
                effect=tool and tool.effect,
                version=self._versions.get(proposal.tool),
                operation=tool.operation(bound) if tool and bound else None,
                branch_id=self.branch_id,
            )

        bound = None
        if tool is None:
            return receipt("denied", "this turn has no such tool", proposal.arguments), None
        try:
            if proposal.problem:
                raise InvalidArgumentsError(proposal.problem)
            bound = tool.bind(proposal.arguments)
        except InvalidArgumentsError as error:
            return receipt("invalid", str(error), proposal.arguments), None
        protection = self._options.protection
        if problem := (protection and protection.problem(tool, bound)) or tool.refusal(bound):
            return receipt("denied", problem, bound.plain), bound
        if tool.effect != "read" and MASK in json.dumps(bound.plain):
            return receipt("invalid", "it would write the mask in place of a secret", bound.plain), bound
        call = receipt("running", None, bound.plain)
        decision = yield from self._caller.lease.result_of(partial(self._roles.gate, call, permissions))
        if decision.action == "require_approval" and call.arguments != bound.plain:
            return receipt("denied", "a call that holds a secret cannot be stored for approval", bound.plain), bound
        return receipt(_STATUS_OF.get(decision.action, "denied"), decision.reason, bound.plain), bound
