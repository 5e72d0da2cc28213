"""From a call that a model asks for to its receipt: validate, gate, record, run."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from comind_pg.effects import Plan, Publish, StreamClosed
from comind_pg.errors import TurnError
from comind_pg.runtime.agent import Turn
from comind_pg.runtime.prompt.quoting import memory_text
from comind_pg.runtime.prompt.window import owners_lines
from comind_pg.runtime.toolcalls.credentials import Credentials, holds_mask
from comind_pg.runtime.toolcalls.execution import Execution, read_result, run_tool
from comind_pg.runtime.toolcalls.gate import Decision, Permissions, may_hold_secret
from comind_pg.runtime.toolcalls.origins import OriginFinder, Vouched
from comind_pg.runtime.turn_options import ReceiptStore, TurnOptions
from comind_pg.secrets import masked
from comind_pg.tools import Tool, search_memory
from comind_pg.tools.definition import Bound, InvalidArgumentsError
from comind_pg.types.action import CallStatus, Origin, ToolCall
from comind_pg.types.llm import Proposal
from comind_pg.types.trace import Note, Packet, TurnEvent

_MOST_NAME_CHARACTERS = 64
_LOST = "the turn has lost its lease, or a memory that it showed has been erased"
_WOULD_WRITE_MASK = (
    "it would write the mask in place of a secret, which a tool gets only from this turn's own message, "
    "and only if the policy's allow_secrets names it"
)
_STATUS_OF: dict[str, CallStatus] = {"allow": "running", "require_approval": "awaiting"}


class Dispatcher:
    """`calls` are the turn's receipts, in order."""

    def __init__(self, turn: Turn, options: TurnOptions) -> None:
        self._turn, self._roles, self._caller = turn.begun, turn.roles, turn.caller
        self._options = options
        self._credentials = Credentials(options.secrets)
        self._versions: Mapping[str, int] = {}
        self._message = turn.request.message
        # The memories that the model has been shown, by id, and the texts of the owner and the user.
        self._shown: dict[str, Note | None] = {}
        self._stated: list[str] = []
        self.calls: list[ToolCall] = []
        for call in turn.begun.earlier.tool_calls if turn.begun.earlier else ():
            self._keep(call)
        self.branch_id: str | None = None
        self._fresh_from = len(self.calls)

    def note_shown(self, packet: Packet) -> None:
        self._shown |= {shown.memory.id: shown.memory for shown in packet.shown}
        self._stated += [packet.messages[0].content]
        if anchor := packet.anchor:
            # Its plan and its progress are the model's words.
            self._stated += [anchor.goal, *anchor.constraints, *anchor.criteria]
            if anchor.response_id:
                self._shown.setdefault(anchor.response_id, None)

    def register(self) -> Plan[None]:
        if self._options.receipts and self._options.tools:
            self._versions = yield from self._options.receipts.register(list(self._options.tools.values()))

    def start_afresh(self) -> None:
        """A model that takes over may well begin from the top, and no write that is finished must run for that."""
        self._fresh_from = len(self.calls)

    def call(self, proposal: Proposal, permissions: Permissions) -> Plan[ToolCall]:
        name = proposal.tool if proposal.tool in self._options.tools else None
        call = yield from self._caller.spans.tool_call(self._call(proposal, permissions), name)
        yield from Publish(TurnEvent(type="approval" if call.status == "awaiting" else "tool_result", call=call))
        return call

    def _call(self, proposal: Proposal, permissions: Permissions) -> Plan[ToolCall]:
        tool, receipts = self._options.tools.get(proposal.tool), self._options.receipts
        call, bound = yield from self._checked(proposal, tool, permissions)
        if receipts is None:
            return self._keep(call)
        # Of the masked arguments, since a weak password could be found from its digest.
        exact = json.dumps(call.arguments if bound else None, sort_keys=True)
        fields = call.model_dump(mode="json", exclude={"id"}) | {
            "fingerprint": hashlib.sha256(exact.encode()).hexdigest(),
            "repeatable_since": self._fresh_from if tool and tool.repeatable else None,
        }
        stored = yield from receipts.begin_call(self._turn, fields, list(self._shown), self._caller.meter.spent)
        call = self._keep(stored)
        yield from self._announce(call, receipts)
        if call.status != "running" or tool is None or bound is None:
            return call
        notes: list[Note] = []
        if tool is search_memory:
            notes = yield from receipts.find(self._turn, bound.values["query"])
            self._shown |= {note.id: note for note in notes}
            execution = read_result(tool, "\n".join(map(memory_text, notes)) or "No memory matches.", bound.plain)
        else:
            work = partial(self._roles.executor, tool, bound.values)
            execution = yield from run_tool(tool, work, bound.plain, self._caller.lease, self._caller.meter)
        hide, result, problem = self._credentials.without_known, execution.result, execution.problem
        execution = replace(execution, result=result and hide(result), problem=problem and hide(problem))
        stored = yield from receipts.end_call(call, execution, shown=[note.id for note in notes])
        return self._keep(stored)

    def _announce(self, call: ToolCall, receipts: ReceiptStore) -> Plan[None]:
        try:
            yield from Publish(TurnEvent(type="tool_call", call=call))
        except StreamClosed:
            # Left as running, a write would count as one that may have taken effect.
            if call.status == "running":
                unrun = Execution("failed", problem="its turn was cancelled before it ran", attempts=0)
                yield from receipts.end_call(call, unrun, shown=[])
            raise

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
        hidden = self._credentials.hidden
        self._credentials.note(proposal.arguments)

        def receipt(status: CallStatus, problem: str | None, arguments: Mapping[str, Any]) -> ToolCall:
            return ToolCall(
                id=f"call-{len(self.calls) + 1}",
                tool=masked(proposal.tool)[:_MOST_NAME_CHARACTERS],
                status=status,
                problem=hidden(problem),
                arguments=hidden(arguments),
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
            bound = tool.bind(self._with_secrets(tool, proposal.arguments))
        except InvalidArgumentsError as error:
            return receipt("invalid", str(error), proposal.arguments), None
        protection = self._options.protection
        if problem := (protection and protection.problem(tool, bound)) or tool.refusal(bound):
            return receipt("denied", problem, bound.plain), bound
        if tool.effect != "read" and holds_mask(bound.plain):
            return receipt("invalid", _WOULD_WRITE_MASK, bound.plain), bound
        origins = yield from self._origins(tool, bound)
        call = receipt("running", None, bound.plain).model_copy(update={"origins": origins})
        decision = yield from self._caller.lease.result_of(partial(self._roles.gate, call, permissions))
        if decision.action == "require_approval" and call.arguments != bound.plain:
            decision = Decision("deny", "a call that holds a secret cannot be stored for approval")
        outcome = {"status": _STATUS_OF.get(decision.action, "denied"), "problem": hidden(decision.reason)}
        return call.model_copy(update=outcome), bound

    def _with_secrets(self, tool: Tool, arguments: Mapping[str, Any]) -> dict[str, Any]:
        may_hold = partial(may_hold_secret, self._options.policies, tool.name, tool.effect)
        return {name: self._credentials.filled(value) if may_hold(name) else value for name, value in arguments.items()}

    def _origins(self, tool: Tool, bound: Bound) -> Plan[list[Origin]]:
        if tool.effect == "read":
            return []
        finder = partial(
            OriginFinder,
            stated=[
                *(self._message, *self._options.secrets, *owners_lines(self._options), *self._stated),
                *(tool.description, json.dumps(tool.parameters, ensure_ascii=False)),
            ],
            memories=[note for note in self._shown.values() if note],
            calls=self.calls,
            own_search=search_memory.name if self._options.tools.get(search_memory.name) is search_memory else None,
        )
        target = next(iter(tool.parameters.get("properties", ())), None)
        origins = finder(vouched=Vouched()).origins(bound.plain, target)
        # Most writes hold only what the message says, and need no query.
        if self._options.receipts and any(origin.source != "user" for origin in origins):
            vouched = yield from self._options.receipts.vouched(self._turn, list(self._shown))
            origins = finder(vouched=vouched).origins(bound.plain, target)
        return [origin.model_copy(update={"value": self._credentials.hidden(origin.value)}) for origin in origins]
