"""The tool loop: ask the model, make the calls that it asks for, and stop at an answer."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from comind_pg.effects import Plan
from comind_pg.errors import ModelError, ModelReplyError, NativeToolsRejectedError, PromptCutError
from comind_pg.runtime.agent import Turn
from comind_pg.runtime.english.intent import asks_for_json_or_code
from comind_pg.runtime.llm.model_calls import OnPiece
from comind_pg.runtime.llm.routing import RoutedModel
from comind_pg.runtime.llm.schemas import Answer, action_schema, answer_schema
from comind_pg.runtime.meter import OverBudgetError
from comind_pg.runtime.prompt.tool_sections import (
    GIVE_OUTPUT,
    NO_MORE_STEPS,
    closing_rules,
    extended,
    steps_of,
    tool_lines,
)
from comind_pg.runtime.prompt.window import Room, owners_lines, tool_spec
from comind_pg.runtime.recovery import is_looping, repeated_tools
from comind_pg.runtime.streaming import Draft
from comind_pg.runtime.toolcalls.dispatch import Dispatcher
from comind_pg.runtime.toolcalls.gate import Permissions, decide_by_name
from comind_pg.runtime.turn_options import TurnOptions
from comind_pg.tools import Tool
from comind_pg.types.action import ToolCall
from comind_pg.types.llm import Message, ModelSettings, Proposal, ToolCallingLLM
from comind_pg.types.trace import Packet
from comind_pg.types.tuning import ToolFormat

R = TypeVar("R")

# The JSON action format is mostly for small models, whose arguments go astray at a server's default temperature.
_SETTINGS_FOR_ACTIONS = ModelSettings(temperature=0.2)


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
        self._caller, self._tuner, self._stream = turn.caller, turn.tuner, turn.stream
        self._may_be_json = bool(options.output_type) or asks_for_json_or_code(
            f"{options.instructions or ''} {turn.request.message}"
        )
        self._has_task = packet.thread is not None and (packet.task.is_new or packet.anchor is not None)
        self._hidden: Sequence[ToolCall] = ()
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

    @property
    def labels(self) -> set[str]:
        """The ids that an answer may cite."""
        return {*(str(shown.label) for shown in self._packet.shown), *steps_of(self._dispatcher.calls)}

    def run(self, note: str | None, *, hidden: Sequence[ToolCall] = ()) -> Plan[LoopResult]:
        """The model is not shown the `hidden` calls."""
        self._hidden = hidden
        first = len(self._dispatcher.calls)
        if paused := (yield from self._resume_waiting_calls()):
            return paused
        try:
            result = yield from self._act_until_answer(note, first)
            if result.answer and not result.stopped and self._options.output_type:
                return LoopResult(answer=(yield from self._with_fallback(partial(self._ask_for_output, note=note))))
            return result
        except OverBudgetError as error:
            return LoopResult(stopped=error.what)
        except PromptCutError:
            raise
        except ModelError as error:
            can_repair = isinstance(error, ModelReplyError) and self._options.tools
            return LoopResult(stopped="unusable_replies" if can_repair else "providers_failed", error=error)

    def _with_fallback(self, ask: Callable[[RoutedModel], Plan[R]]) -> Plan[R]:
        return self._caller.with_fallback("answer", self.models, ask)

    def _act_until_answer(self, note: str | None, first: int) -> Plan[LoopResult]:
        if self._options.output_type and not self._options.tools:
            return LoopResult(answer=Answer.model_construct())
        while True:
            reply = yield from self._with_fallback(partial(self._ask, note=note))
            if isinstance(reply, Answer):
                return LoopResult(answer=reply)
            yield from self._stream.take_back("The model went on to call a tool.")

            # The request's class is a guess, and a call settles it. The stronger model chooses its own calls.
            if any(proposal.tool in self._options.tools for proposal in reply):
                stronger = yield from self._caller.escalate_for_tools(self.models[0])
                if stronger:
                    self.models = stronger
                    continue
            if stopped := (yield from self._make_calls(reply, first)):
                return (yield from self._with_last_words(stopped)) if stopped.stopped == "steps" else stopped

    def _with_last_words(self, stopped: LoopResult) -> Plan[LoopResult]:
        """The model has asked for a step too many, and may still say how far it has come."""
        with suppress(ModelError):
            reply = yield from self._with_fallback(partial(self._ask, note=NO_MORE_STEPS, offers_tools=False))
            if isinstance(reply, Answer):
                return replace(stopped, answer=reply)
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

    @property
    def _steps(self) -> dict[str, ToolCall]:
        steps = steps_of(self._dispatcher.calls).items()
        return {label: call for label, call in steps if call not in self._hidden and call.status != "approved"}

    def _prompt(self, tools: Sequence[str], note: str | None, rules: str | None = None) -> list[Message]:
        return extended(
            self._packet.messages,
            preamble=[*owners_lines(self._options), *tools],
            steps=self._steps,
            note=note,
            room=self._room.for_steps(self._packet.tokens),
            count=self._caller.count,
            rules=rules,
            attachments=self._options.attachments,
        )

    def _showing(self, *, is_form: bool) -> OnPiece | None:
        """Shows the reader a reply as it is written. With an `output_type`, only the validated whole is shown."""
        if not self._stream.has_reader or self._options.output_type:
            return None
        new_draft = partial(Draft, self.labels, is_form=is_form)
        draft = new_draft()

        def show(piece: str | None) -> Plan[None]:
            nonlocal draft
            if piece is None:
                draft = new_draft()
                return self._stream.take_back("The request to the model failed, and is made again.")
            return self._stream.add(draft.feed(piece))

        return show

    def _ask(
        self, model: RoutedModel, *, note: str | None, offers_tools: bool = True
    ) -> Plan[Answer | Sequence[Proposal]]:
        self._switch_to(model)
        stuck_on = repeated_tools(self._dispatcher.calls)
        specs = [tool_spec(tool) for tool in self.usable_tools() if offers_tools and tool.name not in stuck_on]
        choices = self._tuner.choices(model)

        def prompt(tool_format: ToolFormat) -> list[Message]:
            self._tuner.note_asked(model, self._packet.task.task_class, has_tools=bool(specs))
            rules = closing_rules(tool_format if specs else None) if choices.prompt_style == "explicit" else None
            return self._prompt(tool_lines(specs, is_native=tool_format == "native"), note, rules)

        if specs and choices.tool_format == "native" and isinstance(model.llm, ToolCallingLLM):
            try:
                acted = yield from self._caller.act(model, prompt("native"), specs, self._showing(is_form=False))
                return acted.calls or Answer.model_construct(response=acted.text.strip())
            except NativeToolsRejectedError:
                self._tuner.change(model.name, "tool_format", "json")
        if self._options.tools:
            model = replace(model, settings=model.settings.over(_SETTINGS_FOR_ACTIONS))
        # Both calls have one prompt, so that a server's cache serves the second.
        fill = partial(self._caller.fill, "answer", model, prompt("json"), on_piece=self._showing(is_form=True))
        answer = (yield from fill(action_schema(specs, may_be_json=self._may_be_json))) if specs else None
        if answer is None or not (answer.proposal or answer.response or self._options.output_type):
            writes = tuple(label for label, call in self._steps.items() if call.effect not in (None, "read"))
            form = answer_schema(self._labels, steps=writes, has_task=self._has_task, may_be_json=self._may_be_json)
            answer = yield from fill(form)
        return [answer.proposal] if answer.proposal else answer

    def _ask_for_output(self, model: RoutedModel, *, note: str | None) -> Plan[Answer]:
        """A call of its own, so that the server can enforce the owner's schema as it stands."""
        assert self._options.output_type is not None
        self._switch_to(model)
        self._tuner.note_asked(model, self._packet.task.task_class, has_tools=False)
        prompt = self._prompt([], f"{GIVE_OUTPUT} {note}" if note else GIVE_OUTPUT)
        output = yield from self._caller.fill("answer", model, prompt, self._options.output_type)
        return Answer.model_construct(response=output.model_dump_json(by_alias=True, round_trip=True))
