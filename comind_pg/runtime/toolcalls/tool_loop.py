"""The tool loop: ask the model, make the calls that it asks for, and stop at an answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from comind_pg.effects import Plan
from comind_pg.errors import ModelError, ModelReplyError, NativeToolsRejectedError
from comind_pg.runtime.agent import Turn
from comind_pg.runtime.llm.routing import RoutedModel
from comind_pg.runtime.llm.schemas import Answer, answer_schema
from comind_pg.runtime.meter import OverBudgetError
from comind_pg.runtime.prompt.tool_sections import (
    NO_MORE_STEPS,
    closing_rules,
    criteria_lines,
    extended,
    tool_lines,
)
from comind_pg.runtime.prompt.window import (
    Room,
    tool_spec,
)
from comind_pg.runtime.recovery import is_looping
from comind_pg.runtime.toolcalls.dispatch import Dispatcher
from comind_pg.runtime.toolcalls.gate import Permissions, decide_by_name
from comind_pg.runtime.turn_options import TurnOptions
from comind_pg.tools import Tool
from comind_pg.types.action import ToolCall
from comind_pg.types.llm import Message, Proposal, ToolCallingLLM
from comind_pg.types.trace import Packet
from comind_pg.types.tuning import ToolFormat


@dataclass(frozen=True)
class LoopResult:
    """How a run of the loop ended: with an answer, at a call that waits for approval, or `stopped`."""

    answer: Answer | None = None
    awaiting: ToolCall | None = None
    stopped: str | None = None
    error: ModelError | None = None


class ToolLoop:
    """`models` is the answering model, and then its fallbacks."""

    def __init__(
        self,
        turn: Turn,
        options: TurnOptions,
        packet: Packet,
        room: Room,
        dispatcher: Dispatcher,
        models: list[RoutedModel],
    ) -> None:
        self.models = models
        self._caller, self._tuner = turn.caller, turn.tuner
        self._options, self._packet, self._room, self._dispatcher = options, packet, room, dispatcher
        self._labels = tuple(str(shown.label) for shown in packet.shown)[-room.most_labels :]
        self._waiting = [call for call in dispatcher.calls if call.status in ("approved", "awaiting")]
        self._last_model = models[0]
        self._switch_to(models[0])

    def usable_tools(self) -> list[Tool]:
        return [
            tool
            for tool in self._options.tools.values()
            if decide_by_name(tool.name, tool.effect, self._permissions).action != "deny"
        ]

    def run(self, note: str | None, *, hidden: Sequence[ToolCall] = (), may_be_json: bool = False) -> Plan[LoopResult]:
        """The model is not shown the `hidden` calls."""
        first = len(self._dispatcher.calls)
        if paused := (yield from self._resume_waiting_calls()):
            return paused
        while True:
            shown = [call for call in self._dispatcher.calls if call not in hidden and call.status != "approved"]
            ask = partial(self._ask, calls=shown, note=note, may_be_json=may_be_json)
            try:
                reply = yield from self._caller.with_fallback("answer", self.models, ask)
            except OverBudgetError as error:
                return LoopResult(stopped=error.what)
            except ModelError as error:
                can_repair = isinstance(error, ModelReplyError) and self._options.tools
                return LoopResult(stopped="unusable_replies" if can_repair else "providers_failed", error=error)
            if isinstance(reply, Answer):
                return LoopResult(answer=reply)

            # The request's class is a guess, and a call settles it. The stronger model chooses its own calls.
            if any(proposal.tool in self._options.tools for proposal in reply):
                stronger = yield from self._caller.escalate_for_tools(self.models[0])
                if stronger:
                    self.models = stronger
                    continue
            if stopped := (yield from self._make_calls(reply, first)):
                return stopped

    def _resume_waiting_calls(self) -> Plan[LoopResult | None]:
        """An approved call has paid for its step, and one that still waits pauses the turn again."""
        while self._waiting:
            waiting = self._waiting.pop(0)
            proposal = Proposal(tool=waiting.tool, arguments=waiting.arguments)
            call = yield from self._dispatcher.call(proposal, self._permissions)
            if call.status == "awaiting":
                return LoopResult(awaiting=call)
        return None

    def _make_calls(self, proposals: Sequence[Proposal], first: int) -> Plan[LoopResult | None]:
        """None if the loop may go on. `first` is the place of this run's first call."""
        meter = self._caller.meter
        for proposal in proposals:
            if meter.left.steps <= 0:
                return LoopResult(stopped="loop" if is_looping(self._dispatcher.calls) else "steps")
            if meter.left.seconds <= 0:
                return LoopResult(stopped="time")
            meter.steps += 1
            call = yield from self._dispatcher.call(proposal, self._permissions)
            self._tuner.note_call(self.models[0], call)
            if call.status == "awaiting":
                return LoopResult(awaiting=call)
            if is_looping(self._dispatcher.calls[first:]):
                return LoopResult(stopped="loop")
        return None

    def _switch_to(self, model: RoutedModel) -> None:
        """The permissions and the budget follow the model's tier."""
        envelope = self._caller.router.envelope(model.tier)
        if not self._caller.tool_users():
            envelope = envelope.model_copy(update={"tools": []})
        self._permissions = Permissions(policies=self._options.policies, tier=model.tier, envelope=envelope)
        self._caller.meter.limit = self._tuner.choices(model).budget
        if model != self._last_model:
            self._dispatcher.start_afresh()
        self._last_model = model

    def _ask(
        self, model: RoutedModel, *, calls: Sequence[ToolCall], note: str | None, may_be_json: bool
    ) -> Plan[Answer | Sequence[Proposal]]:
        self._switch_to(model)
        specs = [tool_spec(tool) for tool in self.usable_tools()]
        if specs and self._caller.meter.left.steps <= 0:
            specs = []
            note = f"{NO_MORE_STEPS} {note}" if note else NO_MORE_STEPS
        choices = self._tuner.choices(model)

        def prompt(tool_format: ToolFormat) -> list[Message]:
            self._tuner.note_asked(model, self._packet.task.task_class, has_tools=bool(specs))
            rules = None
            if choices.prompt_style == "explicit":
                rules = closing_rules(tool_format if specs else None)
            return extended(
                self._packet.messages,
                preamble=tool_lines(specs, is_native=tool_format == "native") + criteria_lines(self._options.criteria),
                calls=calls,
                note=note,
                room=self._room.steps,
                count=self._caller.count,
                rules=rules,
            )

        if specs and choices.tool_format == "native" and isinstance(model.llm, ToolCallingLLM):
            try:
                messages = prompt("native")
                acted = yield from self._caller.call("answer", model, messages, partial(model.llm.act, messages, specs))
                return acted.calls or Answer.model_construct(response=acted.text.strip())
            except NativeToolsRejectedError:
                self._tuner.change(model.name, "tool_format", "json")
        schema = answer_schema(self._labels, specs, may_be_json=may_be_json)
        answer = yield from self._caller.fill("answer", model, prompt("json"), schema)
        return [answer.proposal] if answer.proposal else answer
