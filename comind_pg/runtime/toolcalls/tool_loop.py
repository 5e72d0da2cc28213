"""The tool loop: ask the model, make the calls that it asks for, and stop at an answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from comind_pg.effects import Plan
from comind_pg.errors import ModelError, ModelReplyError, NativeToolsRejectedError
from comind_pg.runtime.llm.model_calls import ModelCaller
from comind_pg.runtime.llm.routing import RoutedModel
from comind_pg.runtime.llm.schemas import Answer, answer_schema
from comind_pg.runtime.llm.tuning import Tuner
from comind_pg.runtime.meter import OverBudgetError
from comind_pg.runtime.prompt.budget import LEAST_PROMPT_TOKENS, count_schemas, prompt_room
from comind_pg.runtime.prompt.tool_sections import (
    NO_MORE_STEPS,
    NOTE_TOKENS,
    closing_rules,
    criteria_lines,
    extended,
    tool_lines,
)
from comind_pg.runtime.recovery import is_looping
from comind_pg.runtime.toolcalls.dispatch import Dispatcher
from comind_pg.runtime.toolcalls.gate import Permissions, decide_by_name
from comind_pg.runtime.turn_options import TurnOptions
from comind_pg.tools import Tool
from comind_pg.types.action import ToolCall
from comind_pg.types.llm import Message, Proposal, ToolCallingLLM, ToolSpec
from comind_pg.types.trace import Packet
from comind_pg.types.tuning import ToolFormat

# The schema's share of the window is set aside before it is known how many ids it will list.
_MOST_LABELS = 100
_WINDOW_TOKENS_PER_LABEL = 100
_MOST_STEP_TOKENS = 12_000


@dataclass(frozen=True)
class LoopResult:
    """How a run of the loop ended: with an answer, at a call that waits for approval, or `stopped`."""

    answer: Answer | None = None
    awaiting: ToolCall | None = None
    stopped: str | None = None
    error: ModelError | None = None


def _spec(tool: Tool) -> ToolSpec:
    return ToolSpec(name=tool.name, description=tool.description, parameters=tool.parameters)


class Room:
    """How the window is shared between the compiled context, the tools, and the steps that are to come."""

    def __init__(self, mandate: TurnOptions, asker: ModelCaller, tuner: Tuner) -> None:
        window, specs = asker.window("answer"), [_spec(tool) for tool in mandate.tools.values()]
        self.most_labels = min(window // _WINDOW_TOKENS_PER_LABEL, _MOST_LABELS)
        widest = answer_schema(tuple(f"m{number}" for number in range(1, self.most_labels + 1)), specs)
        preamble = "\n".join(tool_lines(specs, is_native=False) + criteria_lines(mandate.criteria))
        native_extra = count_schemas([{"type": "function", "function": {"name": "", "description": ""}}], asker.count)
        free = prompt_room(window, widest, asker.count) - asker.count(preamble) - native_extra * len(specs)
        self.steps = NOTE_TOKENS + (min(max(free, 0) // 3, _MOST_STEP_TOKENS) if specs else 0)
        self.context = free - self.steps
        if tuner.has_explicit_style:
            rules = asker.count("\n" + closing_rules("json"))
            # A style must not cost a small window its turn.
            if self.context - rules < LEAST_PROMPT_TOKENS:
                tuner.give_up_explicit_style()
            else:
                self.context -= rules


class ToolLoop:
    """`models` is the answering model, and then its fallbacks."""

    def __init__(
        self, packet: Packet, mandate: TurnOptions, room: Room, asker: ModelCaller, tuner: Tuner, caller: Dispatcher
    ) -> None:
        self._packet, self._mandate, self._room, self._asker, self._caller = packet, mandate, room, asker, caller
        self._tuner = tuner
        self._labels = tuple(str(shown.label) for shown in packet.shown)[-room.most_labels :]
        self.models = asker.models("answer", packet.task.task_class)
        self._waiting = [call for call in caller.calls if call.status in ("approved", "awaiting")]
        # A resumed turn has shown that it uses tools.
        if any(call.effect for call in caller.calls):
            self.models = asker.escalate_for_tools(self.models[0]) or self.models
        self._last_model = self.models[0]
        self._take_up(self.models[0])

    def usable_tools(self) -> list[Tool]:
        permissions = self._permissions
        tools = self._mandate.tools.values()
        return [tool for tool in tools if decide_by_name(tool.name, tool.effect, permissions).action != "deny"]

    def run(self, note: str | None, *, hidden: Sequence[ToolCall] = (), may_be_json: bool = False) -> Plan[LoopResult]:
        """The model is not shown the `hidden` calls."""
        meter, first = self._asker.meter, len(self._caller.calls)
        # An approved call has paid for its step, and one that still waits pauses the turn again.
        while self._waiting:
            waiting = self._waiting.pop(0)
            proposal = Proposal(tool=waiting.tool, arguments=waiting.arguments)
            if (call := (yield from self._caller.call(proposal, self._permissions))).status == "awaiting":
                return LoopResult(awaiting=call)
        while True:
            shown = [call for call in self._caller.calls if call not in hidden and call.status != "approved"]
            ask = partial(self._ask, shown, note, may_be_json)
            try:
                reply = yield from self._asker.in_turn("answer", self.models, ask)
            except OverBudgetError as error:
                return LoopResult(stopped=error.what)
            except ModelError as error:
                can_repair = isinstance(error, ModelReplyError) and self._mandate.tools
                return LoopResult(stopped="unusable_replies" if can_repair else "providers_failed", error=error)
            if isinstance(reply, Answer):
                return LoopResult(answer=reply)
            # The request's class is a guess, and a call settles it. The stronger model chooses its own.
            wants_a_tool = any(proposal.tool in self._mandate.tools for proposal in reply)
            if wants_a_tool and (stronger := self._asker.escalate_for_tools(self.models[0])):
                self.models = stronger
                continue
            for proposal in reply:
                if meter.left.steps <= 0:
                    return LoopResult(stopped="loop" if is_looping(self._caller.calls) else "steps")
                if meter.left.seconds <= 0:
                    return LoopResult(stopped="time")
                meter.steps += 1
                call = yield from self._caller.call(proposal, self._permissions)
                self._tuner.note_call(self.models[0], call)
                if call.status == "awaiting":
                    return LoopResult(awaiting=call)
                if is_looping(self._caller.calls[first:]):
                    return LoopResult(stopped="loop")

    def _take_up(self, model: RoutedModel) -> None:
        envelope = self._asker.router.envelope(model.tier)
        if not self._asker.tool_users():
            envelope = envelope.model_copy(update={"tools": []})
        self._permissions = Permissions(self._mandate.policies, model.tier, envelope)
        self._asker.meter.limit = self._tuner.choices(model).budget
        if model != self._last_model:
            self._caller.start_afresh()
        self._last_model = model

    def _ask(
        self, calls: Sequence[ToolCall], note: str | None, may_be_json: bool, model: RoutedModel
    ) -> Plan[Answer | Sequence[Proposal]]:
        self._take_up(model)
        specs = [_spec(tool) for tool in self.usable_tools()]
        if specs and self._asker.meter.left.steps <= 0:
            specs, note = [], " ".join(filter(None, [NO_MORE_STEPS, note]))

        choices = self._tuner.choices(model)

        def prompt(tool_format: ToolFormat) -> list[Message]:
            self._tuner.note_asked(model, self._packet.task.task_class, has_tools=bool(specs))
            preamble = tool_lines(specs, is_native=tool_format == "native") + criteria_lines(self._mandate.criteria)
            rules = closing_rules(tool_format if specs else None) if choices.prompt_style == "explicit" else None
            return extended(self._packet.messages, preamble, calls, note, self._room.steps, self._asker.count, rules)

        if specs and choices.tool_format == "native" and isinstance(model.llm, ToolCallingLLM):
            try:
                messages = prompt("native")
                acted = yield from self._asker.call("answer", model, messages, partial(model.llm.act, messages, specs))
                return acted.calls or Answer.model_construct(response=acted.text.strip())
            except NativeToolsRejectedError:
                self._tuner.change(model.name, "tool_format", "json")
        schema = answer_schema(self._labels, specs, may_be_json=may_be_json)
        answer = yield from self._asker.fill("answer", model, prompt("json"), schema)
        return [answer.proposal] if answer.proposal else answer
