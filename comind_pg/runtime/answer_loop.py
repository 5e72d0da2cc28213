"""Answer, verify, and try a bounded remedy, until there is an honest end."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from comind_pg.criteria import Work
from comind_pg.effects import Plan
from comind_pg.runtime.english.intent import asks_for_json_or_code
from comind_pg.runtime.llm.model_calls import ModelCaller
from comind_pg.runtime.llm.routing import RoutedModel
from comind_pg.runtime.llm.schemas import Answer
from comind_pg.runtime.llm.tuning import Tuner
from comind_pg.runtime.meter import less
from comind_pg.runtime.prompt.quoting import quoted
from comind_pg.runtime.prompt.tool_sections import NOT_ACCEPTED, TRY_ANOTHER_WAY, call_text
from comind_pg.runtime.recovery import Remedy, Trouble
from comind_pg.runtime.roles import Roles
from comind_pg.runtime.secrets import MASK, masked
from comind_pg.runtime.store import Begun, Record, SideRun
from comind_pg.runtime.toolcalls.dispatch import Dispatcher
from comind_pg.runtime.toolcalls.tool_loop import LoopResult, Room, ToolLoop
from comind_pg.runtime.turn_options import TurnOptions
from comind_pg.runtime.verification import conclude
from comind_pg.runtime.verification.judge import judge
from comind_pg.types.action import MODEL_TIERS, Escalation, Spending, ToolCall, Verdict
from comind_pg.types.trace import Packet

CITATION = re.compile(r" ?\[([ms]\d+)\]")

# Whatever the planner says.
_MOST_ROUNDS = 8
_MOST_BRANCH_STEPS = 3
_MOST_LESSON_GOAL_CHARACTERS = 200


@dataclass(frozen=True)
class _Round:
    ending: LoopResult
    work: Work
    verdicts: Sequence[Verdict] = ()

    @property
    def is_final(self) -> bool:
        return all(verdict.passed for verdict in self.verdicts)

    @property
    def complaint(self) -> str:
        reasons = [verdict.reason for verdict in self.verdicts if not verdict.passed]
        return " ".join(dict.fromkeys(reasons + [str(self.ending.error)] * bool(self.ending.error)))


class Orchestrator:
    def __init__(
        self,
        turn: Begun,
        packet: Packet,
        mandate: TurnOptions,
        roles: Roles,
        room: Room,
        asker: ModelCaller,
        tuner: Tuner,
        record: Record,
    ) -> None:
        self._turn, self._packet, self._mandate, self._roles = turn, packet, mandate, roles
        self._asker, self._record = asker, record
        shown = [shown.memory.id for shown in packet.shown]
        shown += filter(None, [packet.anchor.response_id if packet.anchor else None])
        self._caller = Dispatcher(turn, mandate, roles, asker, shown)
        self._loop = ToolLoop(packet, mandate, room, asker, tuner, self._caller)

    def run(self, message: str, deeds: Sequence[ToolCall]) -> Plan[Answer | None]:
        """Writes the status into the record. With no answer, the turn is left to be resumed."""
        yield from self._caller.register()
        memories = [shown.memory.text for shown in self._packet.shown]
        work = Work(message, self._packet.task, "", False, [], {}, self._mandate.criteria, deeds, memories=memories)
        last = yield from self._round(work, None)
        failures, model = 0, self._loop.models[0]
        for _ in range(_MOST_ROUNDS - 1):
            if last.is_final:
                break
            failures, model = failures + 1 if self._loop.models[0] == model else 1, self._loop.models[0]
            trouble = Trouble(last.verdicts, self._caller.calls, failures, self._remedies())
            remedy = self._roles.planner(trouble)
            if remedy == "stop" or remedy not in trouble.remedies:
                break
            if remedy == "branch":
                last = yield from self._branch(last)
                continue
            if remedy == "escalate":
                self._loop.models = self._stronger()
                names = {"from_model": model.name, "to_model": self._loop.models[0].name}
                self._record.escalations.append(Escalation(role="answer", reason="failed_verification", **names))
            last = yield from self._round(work, f"{NOT_ACCEPTED} {last.complaint}")
        return self._end(last)

    def _round(self, work: Work, note: str | None, hidden: Sequence[ToolCall] = ()) -> Plan[_Round]:
        ending = yield from self._loop.run(note, hidden=hidden, may_be_json=asks_for_json_or_code(work.message))
        self._record.model = self._loop.models[0].name
        said = self._without_citations(ending.answer.response) if ending.answer else ""
        work = replace(
            work,
            response=masked(said),
            had_secret=masked(said).count(MASK) > said.count(MASK),
            calls=[call for call in self._caller.calls if call.status != "approved"],
            tools={name: tool.description for name, tool in self._mandate.tools.items()},
            stopped=ending.stopped,
        )
        if ending.awaiting:
            return _Round(ending, work)
        verdicts = list((yield from self._asker.lease.result_of(partial(self._roles.verifier, work))))
        if ending.stopped and all(verdict.passed for verdict in verdicts):
            verdicts.append(Verdict(check="goal", passed=False, code=ending.stopped, reason="There is no answer."))
        if all(verdict.passed for verdict in verdicts):
            verdicts += yield from judge(work, self._asker)
        place = {"round": max((v.round for v in self._record.verdicts), default=0) + 1, "model": self._record.model}
        self._record.verdicts += [v.model_copy(update=place | {"reason": masked(v.reason)}) for v in verdicts]
        return _Round(ending, work, verdicts)

    def _without_citations(self, response: str) -> str:
        """The short ids mean nothing to a reader, and something else in the next prompt."""
        labels = {shown.label for shown in self._packet.shown}
        labels.update(f"s{number + 1}" for number in range(len(self._caller.calls)))
        return CITATION.sub(lambda match: "" if match[1] in labels else match[0], response).strip() or response

    def _stronger(self) -> list[RoutedModel]:
        """The nearest tier first."""
        above = MODEL_TIERS[MODEL_TIERS.index(self._loop.models[0].tier) + 1 :]
        models = self._asker.models_from(above[0]) if above else []
        return sorted(models, key=lambda model: MODEL_TIERS.index(model.tier))

    def _remedies(self) -> list[Remedy]:
        can_branch = self._mandate.ledger and self._loop.usable_tools() and self._asker.meter.left.steps > 0
        possible: dict[Remedy, object] = {
            "revise": True,
            "escalate": self._stronger(),
            "branch": can_branch and not self._record.side_runs and self._mandate.cap is None,
            "stop": True,
        }
        return [remedy for remedy, is_possible in possible.items() if is_possible]

    def _branch(self, failed: _Round) -> Plan[_Round]:
        """A fresh start, shown only what must not be done again, on a part of what is left of the budget."""
        assert self._mandate.ledger is not None
        meter, earlier = self._asker.meter, self._caller.calls
        left, before = meter.left, meter.spent
        budget = Spending(
            steps=min(left.steps, _MOST_BRANCH_STEPS),
            tokens=max(left.tokens * 3 // 4, 1),
            seconds=max(left.seconds * 3 / 4, 0),
        )
        run = SideRun((yield from self._mandate.ledger.open_branch(self._turn, budget)).id)
        self._record.side_runs.append(run)
        hidden = [call for call in earlier if call.effect == "read" or not (call.succeeded or call.status == "unknown")]
        tried = "; ".join(dict.fromkeys(call_text(call) for call in hidden if not call.succeeded))
        note = f"{TRY_ANOTHER_WAY} {failed.complaint}" + f" Do not repeat: {tried}" * bool(tried)
        meter.cap_at(budget)
        self._caller.branch_id = run.id
        self._caller.start_afresh()
        try:
            last = yield from self._round(failed.work, note, hidden)
        finally:
            meter.cap, self._caller.branch_id, run.spent = None, None, less(meter.spent, before)
        worked = [call for call in self._caller.calls if call.branch_id == run.id and call.status == "succeeded"]
        if worked and last.is_final:
            goal = quoted(self._packet.task.goal[:_MOST_LESSON_GOAL_CHARACTERS])
            names = ", then ".join(call.tool for call in worked)
            run.lesson = f"For the request {goal}, what worked after a failed try was {names}."
            run.evidence = [f"{call_text(call)} succeeded." for call in worked]
        return last

    def _end(self, last: _Round) -> Answer | None:
        record = self._record
        if call := last.ending.awaiting:
            record.status, record.reason = "paused", f"{call.tool} waits for approval: {call.problem}."
            return None
        end = conclude(last.work, last.verdicts)
        record.status, record.reason = end.status, end.reason and masked(end.reason)
        if last.ending.error and last.ending.stopped == "providers_failed":
            if not any(call.attempts for call in last.work.calls):
                raise last.ending.error
            # The caller must learn what the tools have done, and can resume once a model is back.
            record.status, record.reason, record.error = "failed", masked(end.response), masked(str(last.ending.error))
            return None
        answer = last.ending.answer or Answer.model_construct(response="")
        if end.response != last.work.response:
            return Answer.model_construct(response=masked(end.response), plan=answer.plan)
        cited, done = [*answer.cited, *CITATION.findall(answer.response)], answer.done and end.status == "completed"
        return answer.model_copy(update={"response": end.response, "cited": cited, "done": done})
