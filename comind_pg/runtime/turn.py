"""One turn, from start to end. `_steps` is the whole story.

Each step is a plan that takes values and returns one. What happens on the way, such as a model call or a verdict, is
emitted as an event (see `events.py`), which passes through here to the driver.
"""

import logging
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from pydantic import BaseModel, ValidationError

from comind_pg.effects import HasReader, Plan, Wait, drive, local, shielded
from comind_pg.errors import ComindError, ModelError, PromptCutError, ThreadBusyError, TurnError
from comind_pg.providers.retry import RetryPolicy
from comind_pg.runtime.agent import Agent, Turn
from comind_pg.runtime.answer_loop import Answered, answer_request
from comind_pg.runtime.classification import classify
from comind_pg.runtime.compaction import departed, summarise
from comind_pg.runtime.critic.reading import Reading
from comind_pg.runtime.events import Event, observed, with_events, without_texts
from comind_pg.runtime.llm.routing import Router
from comind_pg.runtime.llm.schemas import Answer
from comind_pg.runtime.prompt.budget import prompt_room
from comind_pg.runtime.prompt.citations import citations
from comind_pg.runtime.prompt.compiler import Limits, compile_packet
from comind_pg.runtime.prompt.window import Room, share_window
from comind_pg.runtime.store import RESPONSE, Begun, FactStore, MemoryStore, Record, Request, date_reader, resolved
from comind_pg.runtime.streaming import AnswerStream
from comind_pg.runtime.toolcalls.dispatch import Dispatcher
from comind_pg.runtime.turn_options import TurnOptions
from comind_pg.runtime.working_memory import next_anchor, reinforcements
from comind_pg.secrets import masked, secrets_in
from comind_pg.types.action import ToolCall
from comind_pg.types.llm import LLMProvider
from comind_pg.types.trace import Artifact, Note, Packet, Trace, TurnResult

log = logging.getLogger("comind_pg")

_BUSY_THREAD_RETRY = RetryPolicy(first_delay=0.02, factor=1.5, longest_delay=0.5)


@dataclass(frozen=True)
class GivenAnswer:
    """An answer that the caller's own loop has made, and the packet that it was made from."""

    response: str
    cited: Collection[str] = ()
    packet: Packet | None = None


def take_turn(
    store: MemoryStore, agent: Agent, request: Request, options: TurnOptions, given: GivenAnswer | None = None
) -> Plan[TurnResult]:
    events: list[Event] = []
    stream = AnswerStream(has_reader=(yield from HasReader()))
    options = replace(options, secrets=secrets_in(request.message))
    request = replace(request, message=masked(request.message))
    trace = yield from observed(_steps(store, agent, request, options, given, events, stream), events.append)
    result = _result(trace, options.output_type)
    yield from stream.settle(result.response, result.reason)
    return result


def _steps(
    store: MemoryStore,
    agent: Agent,
    request: Request,
    options: TurnOptions,
    given: GivenAnswer | None,
    events: list[Event],
    stream: AnswerStream,
) -> Plan[Trace]:
    # 1. Take the thread, and commit the message. A request that has been answered before gets that turn's trace.
    # It is shielded, or a cancellation could leave the thread taken by a turn whose id we never learn.
    begun = yield from shielded(_begin(store, request, agent.wait_seconds))
    if isinstance(begun, Trace):
        return begun
    turn = agent.turn(store, request, begun, options, stream)

    # What the steps have returned so far, which is stored however the turn ends.
    record = Record()
    try:
        if begun.earlier:
            options = options.resuming(begun.earlier)

        # 2. Read what a prompt holds whatever the request: the lens, the working memory and the recent messages.
        standing = yield from resolved(store.standing(request, begun))

        dispatcher, answered = Dispatcher(turn, options), None
        while answered is None:
            # 3. Classify the request, recall for it, and compile the prompt.
            window, room = turn.caller.window("answer"), _share_window(turn, options)
            if given and given.packet:
                packet = given.packet
            else:
                task = yield from classify(request, turn.roles, turn.caller, options.tools)
                limits = Limits(room=room.context, count=turn.caller.count)
                packet = yield from compile_packet(
                    store, request, task=task, standing=standing, limits=limits, turn=begun
                )
            record = replace(record, packet=packet)

            # 4. Ask the model, make its tool calls, and verify its answer. Each call's receipt commits as it happens.
            if given:
                answered = _accept(given)
                break
            rounds = max((verdict.round for verdict in with_events(record, events, begun.earlier).verdicts), default=0)
            try:
                answered = yield from answer_request(
                    turn, options, packet, room, dispatcher, earlier_calls=standing.deeds, earlier_rounds=rounds
                )
            except PromptCutError:
                # The server's window is smaller than was set, and now known, so the prompt is compiled again.
                if turn.caller.window("answer") >= window:
                    raise
                events[:] = map(without_texts, events)
        record = replace(
            record,
            packet=_with_class_shown(packet, dispatcher.calls),
            status=answered.status,
            reason=answered.reason,
            error=answered.error,
        )

        # With no answer the turn waits for an approval, or for a model to come back.
        if answer := answered.answer:
            # 5. Strengthen the memories that were used, and note how far the task has come.
            record = replace(
                record,
                response=answer.response,
                doubt=answered.doubt,
                relays_a_tool=answered.relays_a_tool,
                reinforcements=reinforcements(packet, answer),
                anchor=next_anchor(packet, answer, ran_out=answered.ran_out),
            )

            # 6. Extract conclusions from the exchange. Until that has worked, it is left to a background job.
            if packet.task.task_class != "greeting":
                record = replace(record, is_critic_deferred=True)
                if not (options.defers_extraction or answered.ran_out) and (
                    extracted := (yield from _extract(store, agent, turn, packet, answer.response))
                ):
                    artifacts, importance = extracted
                    record = replace(record, artifacts=artifacts, importance=importance, is_critic_deferred=False)

            # 7. Summarise the messages that have left the window.
            if request.branch is None and not answered.ran_out and (notes := departed(standing, packet)):
                record = replace(record, summarised=[note.id for note in notes])
                summary = yield from summarise(notes, turn.caller, date_reader(store))
                record = replace(record, artifacts=[*record.artifacts, summary])

        # 8. Commit the results together, and free the thread.
        return (yield from _finish(store, turn, record, events))
    except GeneratorExit:
        raise
    except BaseException as error:
        # A failed or cancelled turn frees its thread too, and leaves a trace with whatever response it had.
        with suppress(ComindError):
            trace = yield from shielded(_finish(store, turn, _failed(record, error), events))
            if isinstance(error, TurnError):
                error.trace = trace
        raise


def _begin(store: MemoryStore, request: Request, wait_seconds: float) -> Plan[Begun | Trace]:
    deadline, delays = time.monotonic() + wait_seconds, _BUSY_THREAD_RETRY.delays()
    while True:
        begun = yield from resolved(store.begin_turn(request))
        if isinstance(begun, Begun | Trace):
            return begun
        if time.monotonic() >= deadline:
            raise ThreadBusyError(f"another turn still holds the thread after {wait_seconds:g} seconds")
        yield from Wait(next(delays))


def _share_window(turn: Turn, options: TurnOptions) -> Room:
    window = turn.caller.window("answer")
    room = share_window(window, options, turn.caller.count, has_explicit_style=turn.tuner.has_explicit_style)
    if not room.fits_explicit_style:
        turn.tuner.give_up_explicit_style()
    return room


def _with_class_shown(packet: Packet, calls: Sequence[ToolCall]) -> Packet:
    """A class is a guess until the turn has written something."""
    if not any(call.effect not in (None, "read") for call in calls) or packet.task.task_class == "continuation":
        return packet
    return packet.model_copy(update={"task": packet.task.model_copy(update={"task_class": "tool_use"})})


def _accept(given: GivenAnswer) -> Answered:
    cited = [*given.cited, *citations(given.response)]
    return Answered(status="completed", answer=Answer.model_construct(response=masked(given.response), cited=cited))


def _extract(
    store: MemoryStore, agent: Agent, turn: Turn, packet: Packet, response: str
) -> Plan[tuple[list[Artifact], float | None] | None]:
    """The conclusions, and the importance of the message. None if no model could read the exchange."""
    if turn.caller.router.primary is None:
        return None
    message = turn.begun.message.model_copy(update={"text": turn.request.message})
    reply = message.model_copy(update={"id": RESPONSE, "text": response, "role": "assistant", "speaker": None})

    def find_facts(text: str, key: str | None) -> Plan[list[Note]]:
        if isinstance(store, FactStore):
            return store.nearest_facts(turn.request, text, key)
        return resolved([shown.memory for shown in packet.shown if shown.memory.type != "OBSERVATION"])

    try:
        critic = agent.critic(turn.caller, turn.begun.tuning, find_facts, date_reader(store))
        return (yield from critic.review(Reading.of_turn(packet, message, reply)))
    except ModelError as error:
        log.warning("The critic failed, so this turn's conclusions are left to a background job: %s", error)
        return None


def _failed(record: Record, error: BaseException) -> Record:
    status = "failed" if record.response is None else record.status
    # The conclusions may be what could not be stored, so a job draws them again.
    record = replace(record, artifacts=[], is_critic_deferred=record.is_critic_deferred or bool(record.artifacts))
    return replace(record, status=status, error=masked(str(error) or type(error).__name__))


def _finish(store: MemoryStore, turn: Turn, record: Record, events: Sequence[Event]) -> Plan[Trace]:
    record = with_events(record, events, turn.begun.earlier)
    record = replace(record, spent=turn.caller.meter.spent, tuning=turn.tuner.uses)
    return (yield from resolved(store.finish_turn(turn.request, turn.begun, record)))


def _output(response: str, output_type: type[BaseModel] | None) -> BaseModel | None:
    """Read from the stored response, so that a retry gets it too. An account of a failure is no instance."""
    try:
        return output_type.model_validate_json(response) if output_type else None
    except ValidationError:
        return None


def _result(trace: Trace, output_type: type[BaseModel] | None) -> TurnResult:
    # A turn that can be resumed has stored no response, and gives its reason instead.
    response = trace.response or trace.reason
    if trace.status == "running" or response is None:
        failure = TurnError(f"the turn's results were not stored: {trace.error or 'another process has resumed it'}")
        failure.trace = trace
        raise failure
    return TurnResult(
        response=response,
        status="blocked" if trace.status == "paused" else trace.status,
        reason=trace.error or trace.reason,
        approval=next((call for call in trace.tool_calls if call.status == "awaiting"), None),
        trace=trace,
        output=_output(response, output_type),
    )


def compile_alone(
    store: MemoryStore,
    agent: Agent,
    request: Request,
    *,
    window: int | None,
    tool_schemas: Sequence[Mapping[str, object]],
) -> Plan[Packet]:
    """Steps 2 and 3 alone, for a loop of the caller's own. It stores nothing."""
    request = replace(request, message=masked(request.message))
    caller = agent.caller_outside_turn()
    task = yield from classify(request, agent.roles, caller)
    standing = yield from resolved(store.standing(request, None))
    if window is None:
        window = caller.window("answer")
    limits = Limits(room=prompt_room(window, None, agent.count), count=agent.count, tool_schemas=tool_schemas)
    return (yield from compile_packet(store, request, task=task, standing=standing, limits=limits, turn=None))


def run_turn(
    store: MemoryStore, llm: LLMProvider, message: str, *, context: str = "", thread: str | None = None
) -> TurnResult:
    """Run a turn on a store of your own, in place of PostgreSQL. It has no tools.

    Args:
        store: Where the turn finds and keeps its memories.
        llm: The model that answers, and fills every other role that needs one.
        message: What the user said.
        context: The context, which is passed on to the store in the `Request`.
        thread: The conversation, which is passed on likewise.
    """
    agent = Agent(Router.lone(llm))
    request = Request(message=message, context=context, thread=thread)
    turn = agent.spans.turn(take_turn(store, agent, request, TurnOptions()), None, request)
    return drive(turn, lambda effect: local(effect).perform())
