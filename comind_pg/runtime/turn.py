"""One turn: classify, compile, answer, criticise, compact, and commit it all together."""

import logging
import re
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from comind_pg.effects import Plan, Wait, drive
from comind_pg.errors import ComindError, ModelError, ThreadBusyError, TurnError
from comind_pg.models.llm import LLMProvider, Message
from comind_pg.models.trace import Anchor, Packet, Reinforcement, Task, Trace, TurnResult
from comind_pg.runtime.asking import Asker
from comind_pg.runtime.budget import prompt_room
from comind_pg.runtime.compaction import departed, summarise
from comind_pg.runtime.compiler import Limits, compile_packet
from comind_pg.runtime.critic import Critic
from comind_pg.runtime.intent import read_task
from comind_pg.runtime.quoting import quoted
from comind_pg.runtime.schemas import Answer, Classification, answer_schema
from comind_pg.runtime.secrets import masked
from comind_pg.runtime.store import RESPONSE, Begun, MemoryStore, Record, Request, Standing, resolved
from comind_pg.runtime.tokens import TokenCounter, estimate_tokens

log = logging.getLogger("comind_pg")

_CLASSIFY = (
    "Classify the quoted request. greeting: only a pleasantry. recall: asks for something said or known. tool_use: "
    "asks for an action. continuation: asks to go on. reasoning: anything else."
)
_MOST_CLASSIFIED_CHARACTERS = 300
_MOST_GREETING_WORDS = 6
_ONLY_SHOWN = 0.05
_CITATION = re.compile(r" ?\[(m\d+)\]")
_MOST_ANCHOR_ITEMS = 12
# The schema's share of the window is set aside before it is known how many ids it will list.
_MOST_LABELS = 100
_WINDOW_TOKENS_PER_LABEL = 100


@dataclass(frozen=True)
class Agent:
    """The models and settings that turns run with."""

    llm: LLMProvider | None
    helper_llm: LLMProvider | None = None
    count: TokenCounter = estimate_tokens
    window: int = 16_384
    keep_every_seconds: float = 10
    wait_seconds: float = 120


@dataclass(frozen=True)
class Given:
    """An answer that the caller's own loop has made, and the packet that it was made from."""

    response: str
    cited: Collection[str] = ()
    packet: Packet | None = None


def _classify(request: Request, agent: Agent, asker: Asker) -> Plan[Task]:
    task = read_task(request.message)
    if task.decided_by != "default" or agent.helper_llm is None:
        return task
    prompt = [
        Message(role="system", content=_CLASSIFY),
        Message(role="user", content=quoted(request.message[:_MOST_CLASSIFIED_CHARACTERS])),
    ]
    with suppress(ModelError):
        chosen = (yield from asker.ask("classify", agent.helper_llm, prompt, Classification)).task_class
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
    def __init__(self, store: MemoryStore, agent: Agent, request: Request, begun: Begun) -> None:
        self._store, self._agent, self._request, self._begun = store, agent, request, begun
        self.record = Record()
        self._asker = Asker(self.record.model_calls, lambda: resolved(store.keep_turn(begun)), agent.keep_every_seconds)

    def run(self, given: Given | None) -> Plan[None]:
        standing = yield from resolved(self._store.standing(self._request, self._begun))
        packet = given.packet if given and given.packet else (yield from self._compile(standing))
        self.record.packet = packet
        if given:
            answer = Answer(response=given.response, cited=list(given.cited))
        else:
            answer = yield from self._answer(packet)
        cited = {label.strip("[] ") for label in answer.cited}.union(_CITATION.findall(answer.response))
        response = masked(given.response if given else self._without_citations(answer.response, packet))

        self.record.reinforcements = _reinforcements(packet, cited)
        self.record.anchor = _next_anchor(packet, answer)
        # From here on the response is safe, whatever fails.
        self.record.response = response
        yield from self._criticise(packet, response)
        if notes := departed(standing, packet):
            self.record.summarised = [note.id for note in notes]
            self.record.artifacts.append((yield from summarise(notes, self._asker, self._agent.llm, self._agent.count)))

    def _compile(self, standing: Standing) -> Plan[Packet]:
        agent = self._agent
        task = yield from _classify(self._request, agent, self._asker)
        schema = answer_schema(tuple(f"m{number}" for number in range(1, self._most_labels() + 1)))
        limits = Limits(prompt_room(agent.window, schema, agent.count), agent.count)
        return (yield from compile_packet(self._store, self._request, task, standing, limits, self._begun))

    def _most_labels(self) -> int:
        return min(self._agent.window // _WINDOW_TOKENS_PER_LABEL, _MOST_LABELS)

    def _answer(self, packet: Packet) -> Plan[Answer]:
        assert self._agent.llm is not None
        labels = tuple(str(shown.label) for shown in packet.shown)[-self._most_labels() :]
        return (yield from self._asker.ask("answer", self._agent.llm, packet.messages, answer_schema(labels)))

    @staticmethod
    def _without_citations(response: str, packet: Packet) -> str:
        """The short ids mean nothing to a reader, and something else in the next prompt."""
        labels = {shown.label for shown in packet.shown}
        return _CITATION.sub(lambda match: "" if match[1] in labels else match[0], response).strip() or response

    def _criticise(self, packet: Packet, response: str) -> Plan[None]:
        if self._agent.llm is None or packet.task.task_class == "greeting":
            return
        message = self._begun.message.model_copy(update={"text": self._request.message})
        reply = message.model_copy(update={"id": RESPONSE, "text": response, "role": "assistant", "speaker": None})
        try:
            review = Critic(packet, message, reply).review(self._asker, self._agent.llm, self._agent.count)
            self.record.artifacts, self.record.importance = yield from review
        except ModelError as error:
            log.warning("The critic failed, so this turn draws no conclusion: %s", error)


def _begin(store: MemoryStore, agent: Agent, request: Request) -> Plan[Begun | Trace]:
    deadline, pause = time.monotonic() + agent.wait_seconds, 0.02
    while not isinstance(begun := (yield from resolved(store.begin_turn(request))), Begun | Trace):
        if time.monotonic() >= deadline:
            raise ThreadBusyError(f"another turn still holds the thread after {agent.wait_seconds:g} seconds")
        yield Wait(pause)
        pause = min(pause * 1.5, 0.5)
    return begun


def take_turn(store: MemoryStore, agent: Agent, request: Request, given: Given | None = None) -> Plan[TurnResult]:
    request = replace(request, message=masked(request.message))
    begun = yield from _begin(store, agent, request)
    if isinstance(begun, Trace):
        return TurnResult(response=begun.response or "", trace=begun)

    turn = _Turn(store, agent, request, begun)
    try:
        yield from turn.run(given)
        trace = yield from resolved(store.finish_turn(request, begun, turn.record))
    except GeneratorExit:
        raise
    except BaseException as error:
        # A cancelled or failed turn frees its thread, and leaves a trace with whatever response it had.
        record = replace(turn.record, error=masked(str(error) or type(error).__name__), artifacts=[])
        with suppress(ComindError):
            trace = yield from resolved(store.finish_turn(request, begun, record))
            if isinstance(error, TurnError):
                error.trace = trace
        raise
    if trace.status != "completed" or trace.response is None:
        failure = TurnError(f"the turn's results were not stored: {trace.error}")
        failure.trace = trace
        raise failure
    return TurnResult(response=trace.response, trace=trace)


def compile_alone(
    store: MemoryStore, agent: Agent, request: Request, window: int | None, tool_schemas: Sequence[Mapping[str, object]]
) -> Plan[Packet]:
    request = replace(request, message=masked(request.message))
    task = yield from _classify(request, agent, Asker([], lambda: resolved(None), agent.keep_every_seconds))
    standing = yield from resolved(store.standing(request, None))
    limits = Limits(
        prompt_room(agent.window if window is None else window, None, agent.count), agent.count, tool_schemas
    )
    return (yield from compile_packet(store, request, task, standing, limits, None))


def run_turn(
    store: MemoryStore, llm: LLMProvider, message: str, *, context: str = "", thread: str | None = None
) -> TurnResult:
    """Run a turn on a store of your own, in place of PostgreSQL."""
    turn = take_turn(store, Agent(llm, window=llm.window), Request(message, context, thread))
    return drive(turn, lambda effect: effect.perform())
