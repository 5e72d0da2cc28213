"""Turns, whether run here or by a loop of the owner's own, and their traces."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import cast

from pydantic import InstanceOf

from comind_pg.client.operations.action import Tools
from comind_pg.client.operations.turn_store import PostgresReceiptStore, PostgresStore
from comind_pg.client.session import Session
from comind_pg.criteria import Criterion
from comind_pg.effects import Plan
from comind_pg.errors import ConfigurationError, InvalidInputError
from comind_pg.runtime.meter import less
from comind_pg.runtime.store import Request
from comind_pg.runtime.toolcalls.gate import refuse_misspellings, warn_of_misspellings
from comind_pg.runtime.turn import GivenAnswer, compile_alone, take_turn
from comind_pg.runtime.turn_options import TurnOptions, narrowing
from comind_pg.tools.definition import toolset
from comind_pg.types.branch import Branch
from comind_pg.types.memory import Memory
from comind_pg.types.policy import Policy
from comind_pg.types.trace import Packet, Trace, TurnResult
from comind_pg.types.values import Id, Json, Label, Limit, Moment, Name, Text, Texts


def _request(
    message: str,
    *,
    context: str,
    thread: Label | None,
    speaker: str | None,
    at: Moment | None,
    idempotency_key: Label | None = None,
    branch: Id | None = None,
) -> Request:
    """Validation has already made text of each label and id, and a datetime of the moment."""
    if not message.strip():
        raise InvalidInputError("the message is empty")
    return Request(
        message=message,
        context=context,
        thread=cast(str | None, thread),
        speaker=speaker,
        at=cast(datetime | None, at),
        idempotency_key=cast(str | None, idempotency_key),
        branch=cast(str | None, branch),
    )


def compile_context(
    session: Session,
    message: Text,
    *,
    context: Name = "",
    thread: Label | None = None,
    speaker: Text | None = None,
    at: Moment | None = None,
    window: Limit | None = None,
    tool_schemas: Sequence[Json] = (),
) -> Plan[Packet]:
    """The prompt for a message, for a loop of your own. Stores nothing. `tool_schemas` are only counted."""
    request = _request(message, context=context, thread=thread, speaker=speaker, at=at)
    return (
        yield from compile_alone(
            PostgresStore(session), session.services.agent, request, window=window, tool_schemas=tool_schemas
        )
    )


def record_turn(
    session: Session,
    message: Text,
    response: Text,
    *,
    packet: Packet | None = None,
    cited: Texts = (),
    context: Name | None = None,
    thread: Label | None = None,
    speaker: Text | None = None,
    at: Moment | None = None,
    idempotency_key: Label | None = None,
) -> Plan[TurnResult]:
    """Store an exchange from a loop of your own, and run the critic on it if there is a model.

    Pass the `packet` that the response was made from: it gives the context, thread, speaker and time, and lets
    erasure follow what was shown. `cited` are the labels or ids of the memories that were used.
    """
    if not response.strip():
        raise InvalidInputError("the response is empty")
    if packet:
        if (context is not None and context.strip("/") != packet.context) or thread not in (None, packet.thread):
            raise InvalidInputError("the packet was compiled for another context or thread")
        context, thread = packet.context, packet.thread
        speaker = speaker or packet.speaker
        at = at or packet.at
    request = _request(
        message, context=context or "", thread=thread, speaker=speaker, at=at, idempotency_key=idempotency_key
    )
    agent = session.services.agent
    given = GivenAnswer(response=response, cited=cited, packet=packet)
    turn = take_turn(PostgresStore(session), agent, request, TurnOptions(), given)
    return (yield from agent.spans.turn(turn, session.tenant, request))


def trace(session: Session, id: Id | None = None) -> Plan[Trace]:
    """The whole record of a turn, or with no id of the latest."""
    return (yield from session.one(Trace, "trace", id=id))


def traces(
    session: Session,
    *,
    context: Name | None = None,
    thread: Label | None = None,
    before: Id | None = None,
    limit: Limit = 20,
) -> Plan[list[Trace]]:
    """The records of turns, newest first. For the next page, pass the last one's id as `before`."""
    return (yield from session.all(Trace, "traces", context=context, thread=thread, before=before, limit=limit))


def run_agent(
    session: Session,
    message: Text,
    *,
    context: Name = "",
    thread: Label | None = None,
    speaker: Text | None = None,
    at: Moment | None = None,
    tools: Tools = (),
    policy: Policy | None = None,
    criteria: Sequence[InstanceOf[Criterion]] = (),
    model: Text | None = None,
    branch: Id | None = None,
    idempotency_key: Label | None = None,
) -> Plan[TurnResult]:
    """Answer a message from a compiled context, with `tools` if it needs them, and remember what follows from it.

    The result's `status` says whether it was verified as completed. `criteria` must all hold for that, and `model`
    forces one of the configured models. A retry with the same `idempotency_key` returns or resumes the first run.
    """
    request = _request(
        message, context=context, thread=thread, speaker=speaker, at=at, idempotency_key=idempotency_key, branch=branch
    )
    named_tools = toolset(tools)
    policies = [session.services.settings.policy]
    if policy:
        refuse_misspellings(policy, named_tools)
        policies.append(policy)
    options = TurnOptions(tools=named_tools, policies=policies, criteria=criteria, model=model)
    return (yield from _take_turn(session, request, options))


def resume_turn(
    session: Session, id: Id, *, tools: Tools = (), criteria: Sequence[InstanceOf[Criterion]] = ()
) -> Plan[TurnResult]:
    """Go on with a turn that was paused or cut off, in any process. Pass its tools, and any predicates, again."""
    trace = yield from session.one(Trace, "trace", id=id)
    if trace.message is None:
        raise InvalidInputError("the turn cannot go on, since its message has been erased")
    speaker = (yield from session.one(Memory, "get", id=trace.input_id)).speaker
    request = Request(
        message=trace.message,
        context=trace.context,
        thread=trace.thread,
        speaker=speaker,
        at=trace.terms.at,
        branch=trace.branch_id,
    )
    options = TurnOptions(
        tools=toolset(tools), policies=[session.services.settings.policy], criteria=criteria, model=trace.terms.model
    )
    if trace.response is None:
        # Refuses a missing tool or predicate, before the turn takes its thread again.
        options.resuming(trace)
    return (yield from _take_turn(session, request, options, resumes=trace.id))


def _take_turn(
    session: Session, request: Request, options: TurnOptions, resumes: str | None = None
) -> Plan[TurnResult]:
    agent = session.services.agent
    if agent.router.primary is None:
        raise ConfigurationError(
            "run_agent needs a model: set COMIND_LLM=openai:<model> (and COMIND_LLM_URL for a server of your "
            "own), or pass Comind(llm=...)"
        )
    # Refuses a model that cannot be forced, before anything is stored.
    agent.router.route("answer", forced=options.model)
    if request.branch:
        request, options = yield from _within_branch(session, request, options)
    warn_of_misspellings(options.policies, options.tools)
    options = replace(options, receipts=PostgresReceiptStore(session, request), protection=session.services.protection)
    store = PostgresStore(session, terms=options.terms(request.at), resumes=resumes)
    turn = take_turn(store, agent, request, options)
    return (yield from agent.spans.turn(turn, session.tenant, request))


def _within_branch(session: Session, request: Request, options: TurnOptions) -> Plan[tuple[Request, TurnOptions]]:
    branch = yield from session.one(Branch, "branches", id=request.branch)
    if request.context.strip("/") not in ("", branch.context) or request.thread not in (None, branch.thread):
        raise InvalidInputError("a turn in a branch has that branch's context and thread")
    if others := sorted(set(options.tools).difference(branch.tools)):
        raise InvalidInputError(f"the branch was not opened with the tool {', '.join(others)}")
    policies = [*branch.policies, *narrowing(options.policies)]
    return (
        replace(request, context=branch.context, thread=branch.thread),
        replace(options, policies=policies, cap=less(branch.budget, branch.spent)),
    )
