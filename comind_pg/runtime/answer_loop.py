"""Answer, verify, and try a bounded remedy, until there is an honest end."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from comind_pg.criteria import Work
from comind_pg.effects import Plan
from comind_pg.runtime.agent import Turn
from comind_pg.runtime.events import Emit, RoundEnded
from comind_pg.runtime.llm.routing import RoutedModel
from comind_pg.runtime.llm.schemas import Answer
from comind_pg.runtime.meter import less
from comind_pg.runtime.prompt.citations import citations, without_citations
from comind_pg.runtime.prompt.quoting import quoted
from comind_pg.runtime.prompt.tool_sections import MAY_BE_MISTAKEN, NOT_ACCEPTED, TRY_ANOTHER_WAY, call_text
from comind_pg.runtime.prompt.window import Room
from comind_pg.runtime.recovery import Remedy, Trouble
from comind_pg.runtime.store import SideRun
from comind_pg.runtime.toolcalls.dispatch import Dispatcher
from comind_pg.runtime.toolcalls.origins import relays_a_tool
from comind_pg.runtime.toolcalls.tool_loop import LoopResult, ToolLoop
from comind_pg.runtime.turn_options import TurnOptions
from comind_pg.runtime.verification import conclude, has_evidence
from comind_pg.runtime.verification.judge import judge_criteria, settle_doubts
from comind_pg.secrets import MASK, masked
from comind_pg.types.action import BUDGETS, MODEL_TIERS, Escalation, Spending, ToolCall, TurnStatus, Verdict
from comind_pg.types.trace import Packet

# Whatever the planner says.
_MOST_ROUNDS = 8
_MOST_BRANCH_STEPS = 3
_MOST_LESSON_GOAL_CHARACTERS = 200


@dataclass(frozen=True)
class Answered:
    """With no `answer`, the turn is paused or has failed, and can be resumed."""

    status: TurnStatus | Literal["paused"]
    answer: Answer | None = None
    reason: str | None = None
    error: str | None = None
    ran_out: bool = False
    # Why the response may be untrue, although it was returned.
    doubt: str | None = None
    relays_a_tool: bool = False


@dataclass(frozen=True)
class _Round:
    """One run of the tool loop, and the verdicts on its answer."""

    result: LoopResult
    work: Work
    verdicts: Sequence[Verdict] = ()

    @property
    def has_passed(self) -> bool:
        return all(verdict.passed for verdict in self.verdicts)

    @property
    def complaint(self) -> str:
        reasons = [verdict.reason for verdict in self.verdicts if not verdict.passed]
        if self.result.error:
            reasons.append(str(self.result.error))
        return " ".join(dict.fromkeys(reasons))


def answer_request(
    turn: Turn,
    options: TurnOptions,
    packet: Packet,
    room: Room,
    dispatcher: Dispatcher,
    *,
    earlier_calls: Sequence[ToolCall],
    earlier_rounds: int,
) -> Plan[Answered]:
    """`earlier_calls` are what tools have lately done in the thread, which the answer may truthfully mention."""
    dispatcher.note_shown(packet)
    models = yield from turn.caller.models("answer", packet.task.task_class)
    # A resumed turn has shown that it uses tools.
    if any(call.effect for call in dispatcher.calls):
        models = (yield from turn.caller.escalate_for_tools(models[0])) or models
    tool_loop = ToolLoop(turn, options, packet, room, dispatcher, models)
    yield from dispatcher.register()

    work = Work(
        message=turn.request.message,
        task=packet.task,
        response="",
        had_secret=False,
        calls=[],
        tools={name: tool.description for name, tool in options.tools.items()},
        criteria=options.criteria,
        earlier=earlier_calls,
        memories=[candidate.memory.text for candidate in packet.shown],
        effects={name: tool.effect for name, tool in options.tools.items()},
    )
    last = yield from _Rounds(turn, options, packet, dispatcher, tool_loop, earlier_rounds).run(work)
    return _ending(last)


class _Rounds:
    """Asks for an answer and verifies it, and after each failure tries the remedy that the planner chooses."""

    def __init__(
        self, turn: Turn, options: TurnOptions, packet: Packet, dispatcher: Dispatcher, loop: ToolLoop, rounds: int
    ) -> None:
        self._begun, self._roles, self._caller = turn.begun, turn.roles, turn.caller
        self._options, self._packet, self._dispatcher, self._loop = options, packet, dispatcher, loop
        self._stream = turn.stream
        self._rounds_verified = rounds
        self._has_branched = False

    def run(self, work: Work) -> Plan[_Round]:
        last = yield from self._round(work, note=None)
        model, failures = self._loop.models[0], 0
        for _ in range(_MOST_ROUNDS - 1):
            if last.has_passed:
                break
            if self._loop.models[0] != model:
                model, failures = self._loop.models[0], 0
            failures += 1

            remedies = self._possible_remedies()
            trouble = Trouble(
                verdicts=last.verdicts, calls=self._dispatcher.calls, failures=failures, remedies=remedies
            )
            remedy = self._roles.planner(trouble)
            if remedy == "stop" or remedy not in remedies:
                break
            yield from self._stream.take_back(masked(last.complaint))
            if remedy == "branch":
                revised = yield from self._branch(last)
            else:
                if remedy == "escalate":
                    yield from self._escalate()
                caution = "" if has_evidence(last.verdicts) else f" {MAY_BE_MISTAKEN}"
                revised = yield from self._round(work, note=f"{NOT_ACCEPTED} {last.complaint}{caution}")
            # A remedy that brings nothing, as when the model is down, must not cost the user the answer.
            if revised.result.stopped and last.result.answer and revised.work.calls == last.work.calls:
                return last
            last = revised
        return last

    def _escalate(self) -> Plan[None]:
        weaker = self._loop.models[0].name
        self._loop.models = self._stronger_models()
        stronger = self._loop.models[0].name
        yield from Emit(Escalation(role="answer", reason="failed_verification", from_model=weaker, to_model=stronger))

    def _round(self, work: Work, *, note: str | None, hidden: Sequence[ToolCall] = ()) -> Plan[_Round]:
        result = yield from self._loop.run(note, hidden=hidden)
        model = self._loop.models[0].name
        yield from Emit(RoundEnded(model))

        answer = result.answer or Answer.model_construct()
        is_structured = bool(self._options.output_type) and not result.stopped
        said = answer.response
        if not is_structured:
            said = without_citations(said, self._loop.labels).strip() or said
        response = masked(said)
        work = replace(
            work,
            response=response,
            had_secret=response.count(MASK) > said.count(MASK),
            calls=[call for call in self._dispatcher.calls if call.status != "approved"],
            stopped=result.stopped,
            steps_named=self._steps_named(answer),
            is_structured=is_structured,
        )
        if result.awaiting:
            return _Round(result, work)
        yield from self._stream.settle(response)

        verdicts = yield from self._verify(work)
        if verdicts:
            self._rounds_verified += 1
        for verdict in verdicts:
            place = {"round": self._rounds_verified, "model": model, "reason": masked(verdict.reason)}
            yield from Emit(verdict.model_copy(update=place))
        return _Round(result, work, verdicts)

    def _verify(self, work: Work) -> Plan[list[Verdict]]:
        verdicts = list((yield from self._caller.lease.result_of(partial(self._roles.verifier, work))))
        verdicts = yield from settle_doubts(work, verdicts, self._caller)
        if not all(verdict.passed for verdict in verdicts):
            return verdicts
        if work.stopped:
            return [*verdicts, Verdict(check="goal", passed=False, code=work.stopped, reason="There is no answer.")]
        return verdicts + (yield from judge_criteria(work, self._caller))

    def _steps_named(self, answer: Answer) -> list[str]:
        """In prose an answer may also point to a step that failed, to say so. It cannot point to one never made."""
        cited = citations(answer.response) if self._options.tools else []
        made_up = [label for label in cited if label.startswith("s") and label not in self._loop.labels]
        return [step.strip("[] ") for step in answer.steps] + made_up

    def _stronger_models(self) -> list[RoutedModel]:
        """The nearest tier first."""
        above = MODEL_TIERS[MODEL_TIERS.index(self._loop.models[0].tier) + 1 :]
        models = self._caller.models_from(above[0]) if above else []
        return sorted(models, key=lambda model: MODEL_TIERS.index(model.tier))

    def _possible_remedies(self) -> list[Remedy]:
        remedies: list[Remedy] = ["revise"]
        if self._stronger_models():
            remedies.append("escalate")
        can_act = self._options.receipts and self._loop.usable_tools() and self._caller.meter.left.steps > 0
        is_in_branch = self._options.cap is not None
        if can_act and not self._has_branched and not is_in_branch:
            remedies.append("branch")
        return [*remedies, "stop"]

    def _branch(self, failed: _Round) -> Plan[_Round]:
        """A fresh start on a part of what is left of the budget, shown only the calls that must not be made again."""
        assert self._options.receipts is not None
        meter, dispatcher = self._caller.meter, self._dispatcher
        left, before = meter.left, meter.spent
        budget = Spending(
            steps=min(left.steps, _MOST_BRANCH_STEPS),
            tokens=max(left.tokens * 3 // 4, 1),
            seconds=max(left.seconds * 3 / 4, 0),
        )
        branch = yield from self._options.receipts.open_branch(self._begun, budget)
        self._has_branched = True
        yield from Emit(SideRun(id=branch.id))

        hidden = [call for call in dispatcher.calls if not _may_have_written(call)]
        note = f"{TRY_ANOTHER_WAY} {failed.complaint}"
        if tried := "; ".join(dict.fromkeys(call_text(call) for call in hidden if not call.succeeded)):
            note += f" Do not repeat: {tried}"
        meter.cap_at(budget)
        dispatcher.branch_id = branch.id
        dispatcher.start_afresh()
        try:
            last = yield from self._round(failed.work, note=note, hidden=hidden)
        except GeneratorExit:
            raise
        except BaseException:
            yield from Emit(SideRun(id=branch.id, spent=less(meter.spent, before)))
            raise
        finally:
            meter.cap = None
            dispatcher.branch_id = None

        run = SideRun(id=branch.id, spent=less(meter.spent, before))
        worked = [call for call in dispatcher.calls if call.branch_id == branch.id and call.status == "succeeded"]
        is_steered = any(origin.is_untrusted for call in worked for origin in call.origins)
        if worked and last.has_passed and not is_steered:
            goal = quoted(self._packet.task.goal[:_MOST_LESSON_GOAL_CHARACTERS])
            names = ", then ".join(call.tool for call in worked)
            run.lesson = f"For the request {goal}, what worked after a failed try was {names}."
            run.evidence = [f"{call_text(call)} succeeded." for call in worked]
        yield from Emit(run)
        return last


def _may_have_written(call: ToolCall) -> bool:
    return call.effect != "read" and (call.succeeded or call.status == "unknown")


def _ending(last: _Round) -> Answered:
    result = last.result
    if call := result.awaiting:
        return Answered(status="paused", reason=f"{call.tool} waits for approval: {call.problem}.")
    end = conclude(last.work, last.verdicts)
    if result.error and result.stopped == "providers_failed":
        if not any(call.attempts for call in last.work.calls):
            raise result.error
        # The caller must learn what the tools have done, and can resume once a model is back.
        return Answered(status="failed", reason=masked(end.response), error=masked(str(result.error)))

    work, answer = last.work, result.answer or Answer.model_construct()
    is_kept = bool(work.response) and end.response.startswith(work.response)
    is_doubted = is_kept and any(
        not verdict.passed and verdict.check not in ("safety", "output") for verdict in last.verdicts
    )
    # What is false, or a tool's own order, must not become the thread's working memory.
    notes = "\n".join([*answer.plan, answer.progress])
    is_plan_sound = not relays_a_tool(notes, work.calls, work.message)
    answer = Answer.model_construct(
        response=masked(end.response),
        cited=[*answer.cited, *citations(answer.response)] if is_kept else [],
        done=answer.done and end.status == "completed",
        plan=answer.plan if is_plan_sound else [],
        progress=answer.progress if is_plan_sound and is_kept and not is_doubted else "",
    )
    return Answered(
        status=end.status,
        answer=answer,
        reason=end.reason,
        ran_out=work.stopped in BUDGETS,
        doubt=f"its turn ended as {end.status}" if is_doubted else None,
        relays_a_tool=relays_a_tool(answer.response, work.calls, work.message),
    )
