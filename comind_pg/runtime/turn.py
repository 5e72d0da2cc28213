"""One turn: classify, compile, answer, criticise, compact, and commit it all together."""

import logging
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache

from comind_pg.effects import Plan, Wait, drive
from comind_pg.errors import ComindError, ModelError, ThreadBusyError, TurnError
from comind_pg.runtime.answer_loop import CITATION, Orchestrator
from comind_pg.runtime.compaction import departed, summarise
from comind_pg.runtime.critic.extraction import Critic
from comind_pg.runtime.lease import Lease
from comind_pg.runtime.llm.model_calls import ModelCaller
from comind_pg.runtime.llm.routing import Router
from comind_pg.runtime.llm.schemas import Answer, Classification
from comind_pg.runtime.llm.tuning import Tuner
from comind_pg.runtime.meter import Meter, budget_of
from comind_pg.runtime.prompt.budget import prompt_room
from comind_pg.runtime.prompt.compiler import Limits, compile_packet
from comind_pg.runtime.prompt.quoting import quoted
from comind_pg.runtime.prompt.tokens import TokenCounter, estimate_tokens
from comind_pg.runtime.roles import Roles
from comind_pg.runtime.secrets import masked
from comind_pg.runtime.spans import Spans
from comind_pg.runtime.store import RESPONSE, Begun, MemoryStore, Record, Request, resolved
from comind_pg.runtime.toolcalls.tool_loop import Room
from comind_pg.runtime.turn_options import TurnOptions
from comind_pg.types.llm import LLMProvider, Message
from comind_pg.types.trace import Anchor, Packet, Reinforcement, Task, Trace, TurnResult

log = logging.getLogger("comind_pg")

_CLASSIFY = (
    "Classify the quoted request. greeting: only a pleasantry. recall: asks for something said or known. tool_use: "
    "asks for an action. continuation: asks to go on. reasoning: anything else."
)
_MOST_CLASSIFIED_CHARACTERS = 300
_MOST_GREETING_WORDS = 6
_ONLY_SHOWN = 0.05
_MOST_ANCHOR_ITEMS = 12
_REMEMBERED_COUNTS = 16


@dataclass(frozen=True)
class Agent:
    """The models and settings that turns run with."""

    router: Router
    count: TokenCounter = estimate_tokens
    roles: Roles = field(default_factory=Roles)
    keep_every_seconds: float = 10
    wait_seconds: float = 120
    spans: Spans = field(default_factory=Spans)

    def asker(self, record: Record, lease: Lease, forced: str | None = None) -> ModelCaller:
        tier = self.router.primary.tier if self.router.primary else "balanced"
        meter = Meter(budget_of(self.router.envelope(tier)), record.spent)
        # A prompt is counted when it is made, and again when it is sent. The cache ends with the turn.
        return ModelCaller(
            self.router, forced, lru_cache(_REMEMBERED_COUNTS)(self.count), record, lease, meter, self.spans
        )


@dataclass(frozen=True)
class Given:
    """An answer that the caller's own loop has made, and the packet that it was made from."""

    response: str
    cited: Collection[str] = ()
    packet: Packet | None = None


def _classify(request: Request, agent: Agent, asker: ModelCaller) -> Plan[Task]:
    task = agent.roles.normaliser(request.message)
    if task.decided_by != "default" or not agent.router.has_helper:
        return task
    prompt = [
        Message(role="system", content=_CLASSIFY),
        Message(role="user", content=quoted(request.message[:_MOST_CLASSIFIED_CHARACTERS])),
    ]
    with suppress(ModelError):
        chosen = (yield from asker.ask("classify", prompt, Classification)).task_class
        # A wrong "greeting" would switch memory off, so it is not believed of a long message.
        if chosen != "greeting" or len(request.message.split()) <= _MOST_GREETING_WORDS:
            return task.model_copy(update={"task_class": chosen, "decided_by": "model"})
    return task


def _reinforcements(packet: Packet, cited: Collection[str]) -> list[Reinforcement]:
    """Being in the window or the anchor earns a memory nothing, unless it is cited."""
    return [
        Reinforcement(id=shown.memory.id, strength=1 if is_cited else _ONLY_SHOWN, is_cited=is_cited)
        for shown in packet.shown
        if (is_cited := shown.label in cited or shown.memory.id in cited) or shown.section == "recalled"
    ]


def _next_anchor(packet: Packet, answer: Answer) -> Anchor | None:
    task = packet.task
    anchor = Anchor(goal=task.goal) if task.is_new else packet.anchor
    if anchor is None or answer.done:
        return None
    return Anchor(
        goal=anchor.goal,
        constraints=list(dict.fromkeys(anchor.constraints + task.constraints))[:_MOST_ANCHOR_ITEMS],
        criteria=list(dict.fromkeys(anchor.criteria + task.criteria))[:_MOST_ANCHOR_ITEMS],
        plan=[masked(step) for step in answer.plan if step.strip()][:_MOST_ANCHOR_ITEMS] or anchor.plan,
        progress=masked(answer.progress.strip()) or anchor.progress,
    )


class _Turn:
    def __init__(self, store: MemoryStore, agent: Agent, request: Request, begun: Begun, mandate: TurnOptions) -> None:
        self._store, self._agent, self._request, self._begun, self._mandate = store, agent, request, begun, mandate
        self._record = Record()
        if earlier := begun.earlier:
            self._record.spent, self._record.model_calls = earlier.spent, list(earlier.model_calls)
            self._record.verdicts, self._record.escalations = list(earlier.verdicts), list(earlier.escalations)
        lease = Lease(lambda: resolved(store.keep_turn(begun)), agent.keep_every_seconds)
        forced = earlier.terms.model if earlier else mandate.model
        self._tuner = Tuner(agent.router, begun.tuning, forced)
        self._asker = replace(agent, router=self._tuner.router).asker(self._record, lease, forced)
        if mandate.cap:
            self._asker.meter.cap_at(mandate.cap)

    @property
    def record(self) -> Record:
        return replace(self._record, spent=self._asker.meter.spent, tuning=self._tuner.uses)

    def run(self, given: Given | None) -> Plan[None]:
        request, record, asker = self._request, self._record, self._asker
        mandate = self._mandate.under(self._begun.earlier) if self._begun.earlier else self._mandate
        room = Room(mandate, asker, self._tuner)
        standing = yield from resolved(self._store.standing(request, self._begun))
        if (packet := given.packet if given else None) is None:
            task, limits = (yield from _classify(request, self._agent, asker)), Limits(room.context, asker.count)
            packet = yield from compile_packet(self._store, request, task, standing, limits, self._begun)
        record.packet = packet
        answer: Answer | None
        if given:
            cited = [*given.cited, *CITATION.findall(given.response)]
            answer = Answer.model_construct(response=masked(given.response), cited=cited)
        else:
            orchestrator = Orchestrator(
                self._begun, packet, mandate, self._agent.roles, room, asker, self._tuner, record
            )
            answer = yield from orchestrator.run(request.message, standing.deeds)
        if answer is None:
            return

        record.reinforcements = _reinforcements(packet, {label.strip("[] ") for label in answer.cited})
        record.anchor = _next_anchor(packet, answer)
        # From here on the response is safe, whatever fails.
        record.response = answer.response
        yield from self._criticise(packet, answer.response)
        if request.branch is None and (notes := departed(standing, packet)):
            record.summarised = [note.id for note in notes]
            record.artifacts.append((yield from summarise(notes, asker)))

    def _criticise(self, packet: Packet, response: str) -> Plan[None]:
        if packet.task.task_class == "greeting":
            return
        self._record.is_critic_deferred = True
        if self._agent.router.primary is None:
            return
        message = self._begun.message.model_copy(update={"text": self._request.message})
        reply = message.model_copy(update={"id": RESPONSE, "text": response, "role": "assistant", "speaker": None})
        try:
            review = Critic.of_turn(packet, message, reply).review(self._asker)
            self._record.artifacts, self._record.importance = yield from review
            self._record.is_critic_deferred = False
        except ModelError as error:
            log.warning("The critic failed, so this turn's conclusions are left to a background job: %s", error)


def _begin(store: MemoryStore, agent: Agent, request: Request) -> Plan[Begun | Trace]:
    deadline, pause = time.monotonic() + agent.wait_seconds, 0.02
    while not isinstance(begun := (yield from resolved(store.begin_turn(request))), Begun | Trace):
        if time.monotonic() >= deadline:
            raise ThreadBusyError(f"another turn still holds the thread after {agent.wait_seconds:g} seconds")
        yield Wait(pause)
        pause = min(pause * 1.5, 0.5)
    return begun


def _result(trace: Trace) -> TurnResult:
    """A turn that can be resumed has stored no response, and gives its reason instead."""
    if trace.status == "running" or (response := trace.response or trace.reason) is None:
        failure = TurnError(f"the turn's results were not stored: {trace.error or 'another process has resumed it'}")
        failure.trace = trace
        raise failure
    return TurnResult(
        response=response,
        status="blocked" if trace.status == "paused" else trace.status,
        reason=trace.error or trace.reason,
        approval=next((call for call in trace.tool_calls if call.status == "awaiting"), None),
        trace=trace,
    )


def take_turn(
    store: MemoryStore, agent: Agent, request: Request, mandate: TurnOptions, given: Given | None = None
) -> Plan[TurnResult]:
    request = replace(request, message=masked(request.message))
    begun = yield from _begin(store, agent, request)
    if isinstance(begun, Trace):
        return _result(begun)

    turn = _Turn(store, agent, request, begun, mandate)
    try:
        yield from turn.run(given)
        trace = yield from resolved(store.finish_turn(request, begun, turn.record))
    except GeneratorExit:
        raise
    except BaseException as error:
        # A cancelled or failed turn frees its thread, and leaves a trace with whatever response it had.
        record = replace(turn.record, error=masked(str(error) or type(error).__name__), artifacts=[])
        record.status = "failed" if record.response is None else record.status
        with suppress(ComindError):
            trace = yield from resolved(store.finish_turn(request, begun, record))
            if isinstance(error, TurnError):
                error.trace = trace
        raise
    return _result(trace)


def compile_alone(
    store: MemoryStore, agent: Agent, request: Request, window: int | None, tool_schemas: Sequence[Mapping[str, object]]
) -> Plan[Packet]:
    request = replace(request, message=masked(request.message))
    asker = agent.asker(Record(), Lease(lambda: resolved(None), agent.keep_every_seconds))
    task = yield from _classify(request, agent, asker)
    standing = yield from resolved(store.standing(request, None))
    room = prompt_room(asker.window("answer") if window is None else window, None, agent.count)
    return (yield from compile_packet(store, request, task, standing, Limits(room, agent.count, tool_schemas), None))


def run_turn(
    store: MemoryStore, llm: LLMProvider, message: str, *, context: str = "", thread: str | None = None
) -> TurnResult:
    """Run a turn on a store of your own, in place of PostgreSQL. It has no tools."""
    agent, request = Agent(Router.lone(llm)), Request(message, context, thread)
    turn = agent.spans.turn(take_turn(store, agent, request, TurnOptions()), None, request)
    return drive(turn, lambda effect: effect.perform())
