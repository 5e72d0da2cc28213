"""Turns, whether run here or by a loop of the owner's own, and their traces."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Literal, cast

from pydantic import InstanceOf

from comind_pg.client.operations.action import Tools
from comind_pg.client.operations.costs import counted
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


def _placed(session: Session, request: Request) -> Request:
    """The owner's own retriever and the spans read the request, so it must name the default context too."""
    return replace(request, context=request.context or session.within or "")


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
    """Compile the prompt for a message, for an agent loop of your own. It needs no model, and stores no text.

    Args:
        message: What the user said.
        context: The context whose memories, identity and goals go into the prompt, with those of its ancestors.
        thread: The conversation. Without one, the prompt has no recent messages and no anchor.
        speaker: The user's name.
        at: When the message was said. The default is now. Give the user's UTC offset, so that "today" means their day.
        window: The tokens that your model's prompt and reply may hold together. The default is the window of the
            configured model, or else the setting `llm_window`.
        tool_schemas: The JSON schemas of the tools that you will offer. They are only counted, to leave room for them.

    Example:
        mind.remember("I am allergic to nuts", context="users/cai", speaker="Cai")
        packet = mind.compile_context("What am I allergic to?", context="users/cai", window=8192)
        messages = [message.model_dump() for message in packet.messages]  # for your own model
        assert "allergic to nuts" in packet.prompt
    """
    request = _placed(session, _request(message, context=context, thread=thread, speaker=speaker, at=at))
    agent = session.services.agent
    compiling = compile_alone(PostgresStore(session), agent, request, window=window, tool_schemas=tool_schemas)
    return (yield from counted(compiling, session, origin="compile_context", context=request.context.strip("/")))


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
    extract: Literal["now", "later"] = "now",
) -> Plan[TurnResult]:
    """Store an exchange from an agent loop of your own, and run the critic on it if there is a model.

    The response is not verified.

    Args:
        message: What the user said.
        response: What your model answered.
        packet: What `compile_context` gave for this message. Without it one is compiled anew, so erasure may miss what
            your prompt really held.
        cited: The memories that the response used, by label (such as "m1") or by id. They are reinforced, and so are
            those that the response itself cites as `[m1]`.
        context: Where the exchange is stored. The default is the packet's, or else the root.
        thread: The conversation. The default is the packet's.
        speaker: The user's name. The default is the packet's.
        at: When the message was said. The default is the packet's time, or else now.
        idempotency_key: Your own id for the turn. A retry with the same key returns the first result.
        extract: With "later", it returns without running the critic, and a background job does so within seconds.

    Raises:
        InvalidInputError: The message or the response is blank, or the packet is of another context or thread.
        ThreadBusyError: Another turn held the thread for longer than `turn_wait_seconds`.

    Example:
        packet = mind.compile_context("Name a colour", context="users/dan", thread="t1")
        result = mind.record_turn("Name a colour", "Teal is one.", packet=packet)
        assert result.trace.thread == "t1"
    """
    if not response.strip():
        raise InvalidInputError("the response is empty")
    if packet:
        named = packet.context if context is None else context.strip("/") or session.within or ""
        if named != packet.context or thread not in (None, packet.thread):
            raise InvalidInputError("the packet was compiled for another context or thread")
        context, thread = packet.context, packet.thread
        speaker = speaker or packet.speaker
        at = at or packet.at
    request = _request(
        message, context=context or "", thread=thread, speaker=speaker, at=at, idempotency_key=idempotency_key
    )
    request = _placed(session, request)
    agent = session.services.agent
    given = GivenAnswer(response=response, cited=cited, packet=packet)
    turn = take_turn(PostgresStore(session), agent, request, TurnOptions(defers_extraction=extract == "later"), given)
    return (yield from agent.spans.turn(turn, session.tenant, request))


def trace(session: Session, id: Id | None = None) -> Plan[Trace]:
    """Read the whole record of a turn.

    Args:
        id: The turn. The default is the tenant's latest.

    Raises:
        NotFoundError: There is no such turn, or the tenant has had none.
    """
    return (yield from session.one(Trace, "trace", id=id))


def traces(
    session: Session,
    *,
    context: Name | None = None,
    thread: Label | None = None,
    before: Id | None = None,
    limit: Limit = 20,
) -> Plan[list[Trace]]:
    """List the records of turns, newest first.

    Args:
        context: Keep only the turns of exactly this context.
        thread: Keep only the turns of this thread.
        before: Keep only turns older than this one. For the next page, pass the id of the last trace.
        limit: The most traces, from 1 to 1,000.
    """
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
    extract: Literal["now", "later"] = "now",
) -> Plan[TurnResult]:
    """Answer a message from a compiled context, with tools if it needs them, and remember what follows from it.

    Args:
        message: What the user said.
        context: Where the exchange is stored. The turn sees this context and its ancestors.
        thread: The conversation. Without one, the prompt has no recent messages and no anchor.
        speaker: The user's name.
        at: When the message was said. The default is now. Give the user's UTC offset, so that "today" means their day.
        tools: The functions that the model may ask for. One that is not declared with `tool` counts as a write.
        policy: Limits on those tools, beside the client's own policy. A denial or a required approval in either holds.
        criteria: Conditions from `comind_pg.criteria`, which must all hold for the turn to count as completed.
        model: The name of the one configured model to use, with no fallback and no escalation. By default the routing
            settings choose.
        branch: The id of an open branch to run in. The turn then has that branch's context, thread and budget.
        idempotency_key: Your own id for the turn. A retry with the same key returns the first result, or resumes the
            first run if that did not finish.
        extract: With "later", it returns without running the critic, and a background job does so within seconds. A
            turn in a branch always runs it.

    Returns:
        The response, with a `status` that says whether it was verified as completed. An answer that fails its checks is
        a result, and not an error.

    Raises:
        ConfigurationError: No model is configured, or `model` cannot be forced.
        ThreadBusyError: Another turn held the thread for longer than `turn_wait_seconds`.
        ModelError: No model answered, and no tool had run. The error's `trace` is stored.

    Example:
        from comind_pg.testing import ScriptedLLM

        with Comind(llm=ScriptedLLM("Oslo is the capital of Norway.")) as scripted:
            result = scripted.tenant("acme").run_agent("What is the capital of Norway?", thread="t1")
        assert result.status == "completed" and "Oslo" in result.response
    """
    request = _request(
        message, context=context, thread=thread, speaker=speaker, at=at, idempotency_key=idempotency_key, branch=branch
    )
    named_tools = toolset(tools)
    policies = [session.services.settings.policy]
    if policy:
        refuse_misspellings(policy, named_tools)
        policies.append(policy)
    # No job reads a branch's memories.
    defers = extract == "later" and branch is None
    options = TurnOptions(
        tools=named_tools, policies=policies, criteria=criteria, model=model, defers_extraction=defers
    )
    return (yield from _take_turn(session, request, options))


def resume_turn(
    session: Session, id: Id, *, tools: Tools = (), criteria: Sequence[InstanceOf[Criterion]] = ()
) -> Plan[TurnResult]:
    """Go on with a turn that was paused or cut off, in any process.

    The turn keeps its policies, its criteria and what it has spent, and gains no tool.

    Args:
        id: The turn, which is `result.trace.id`, or the `turn_id` of a call that waited for approval.
        tools: The turn's tools again, since functions are not stored.
        criteria: The turn's `predicate` criteria again, for the same reason.

    Raises:
        NotFoundError: There is no such turn.
        InvalidInputError: A predicate or the tool of an approved call is missing, or the message has been erased.
    """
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
    request = _placed(session, request)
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
