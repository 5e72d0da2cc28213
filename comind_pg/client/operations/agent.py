"""Turns that the runtime takes: run, streamed or resumed."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import BaseModel, InstanceOf, PlainValidator

from comind_pg.client.messages.attachments import read_content
from comind_pg.client.operations.action import Tools
from comind_pg.client.operations.turn_store import PostgresReceiptStore, PostgresStore
from comind_pg.client.operations.turns import placed, request_of
from comind_pg.client.session import Session
from comind_pg.criteria import Criterion
from comind_pg.effects import Plan, Publish
from comind_pg.errors import ConfigurationError, InvalidInputError
from comind_pg.runtime.meter import less
from comind_pg.runtime.store import Request
from comind_pg.runtime.toolcalls.gate import refuse_misspellings, warn_of_misspellings
from comind_pg.runtime.turn import take_turn
from comind_pg.runtime.turn_options import TurnOptions, narrowing
from comind_pg.secrets import masked
from comind_pg.tools.definition import toolset
from comind_pg.types.branch import Branch
from comind_pg.types.llm import LLMProvider, ModelSettings, StreamingLLM
from comind_pg.types.memory import Memory
from comind_pg.types.policy import Policy
from comind_pg.types.routing import text_or_provider
from comind_pg.types.trace import Trace, TurnEvent, TurnResult
from comind_pg.types.values import Content, Id, Label, Moment, Name, Text

ModelChoice = Annotated[str | LLMProvider, PlainValidator(text_or_provider)]


def run_agent(
    session: Session,
    message: Content,
    *,
    context: Name = "",
    thread: Label | None = None,
    speaker: Text | None = None,
    at: Moment | None = None,
    tools: Tools = (),
    policy: Policy | None = None,
    criteria: Sequence[InstanceOf[Criterion]] = (),
    model: ModelChoice | None = None,
    branch: Id | None = None,
    idempotency_key: Label | None = None,
    extract: Literal["now", "later"] = "now",
    instructions: Text | None = None,
    output_type: type[BaseModel] | None = None,
    model_settings: ModelSettings | None = None,
) -> Plan[TurnResult]:
    """Answer a message from a compiled context, with tools if it needs them, and remember what follows from it.

    Args:
        message: What the user said: a text, or a list of texts, `Attachment`s and content parts as OpenAI or Anthropic
            spell them. Attachments go to the model, and only a note such as "[image]" is stored.
        context: Where the exchange is stored. The turn sees this context and its ancestors.
        thread: The conversation. Without one, the prompt has no recent messages and no anchor.
        speaker: The user's name.
        at: When the message was said. The default is now. Give the user's UTC offset, so that "today" means their day.
        tools: The functions that the model may ask for. One that is not declared with `tool` counts as a write.
        policy: Limits on those tools, beside the client's own policy. A denial or a required approval in either holds.
        criteria: Conditions from `comind_pg.criteria`, which must all hold for the turn to count as completed.
        model: The name of the one configured model to use, with no fallback and no escalation. Or a provider
            object, which fills every role of this turn alone. By default the routing settings choose.
        branch: The id of an open branch to run in. The turn then has that branch's context, thread and budget.
        idempotency_key: Your own id for the turn. A retry with the same key returns the first result, or resumes the
            first run if that did not finish.
        extract: With "later", it returns without running the critic, and a background job does so within seconds. A
            turn in a branch always runs it.
        instructions: Your own words for the system message of this turn. They are never cut.
        output_type: A pydantic model that the answer must fit. The result's `output` is then its instance, and
            `response` its JSON.
        model_settings: The temperature, reasoning effort and reply limit for this turn's answer.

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
    text, attachments = read_content(message)
    request = request_of(
        text, context=context, thread=thread, speaker=speaker, at=at, idempotency_key=idempotency_key, branch=branch
    )
    options = replace(
        _options(session, tools, criteria, model, output_type, policy),
        defers_extraction=extract == "later",
        instructions=instructions and masked(instructions),
        attachments=attachments,
        model_settings=model_settings or ModelSettings(),
    )
    return (yield from _take_turn(session, request, options))


def stream_agent(
    session: Session,
    message: Content,
    *,
    context: Name = "",
    thread: Label | None = None,
    speaker: Text | None = None,
    at: Moment | None = None,
    tools: Tools = (),
    policy: Policy | None = None,
    criteria: Sequence[InstanceOf[Criterion]] = (),
    model: ModelChoice | None = None,
    branch: Id | None = None,
    idempotency_key: Label | None = None,
    extract: Literal["now", "later"] = "later",
    instructions: Text | None = None,
    output_type: type[BaseModel] | None = None,
    model_settings: ModelSettings | None = None,
) -> Plan[TurnEvent]:
    """Take the turn of `run_agent`, and give its events as they happen. On an `AsyncMind`, read it with `async for`.

    The turn goes on only while you read. If you close the stream, or leave its loop, the turn is cancelled: the request
    to the model ends, no further tool runs, and the thread is freed.

    Args:
        message: What the user said, as a text or a list of parts.
        context: Where the exchange is stored.
        thread: The conversation.
        speaker: The user's name.
        at: When the message was said.
        tools: The functions that the model may ask for.
        policy: Limits on those tools.
        criteria: Conditions that must all hold for the turn to count as completed.
        model: The name of a configured model, or a provider object.
        branch: The id of an open branch to run in.
        idempotency_key: Your own id for the turn. A retry gives the first result's text, and then that result.
        extract: By default a background job runs the critic, so that the result does not wait for it.
        instructions: Your own words for the system message.
        output_type: A pydantic model that the answer must fit. Its JSON comes in one piece, once it is valid.
        model_settings: The temperature, reasoning effort and reply limit for the answer.

    Returns:
        The events. The last has the type "result". Errors are those of `run_agent`, and are raised as you read.

    Example:
        from comind_pg.testing import ScriptedLLM

        with Comind(llm=ScriptedLLM("Oslo is the capital of Norway.")) as scripted:
            events = list(scripted.tenant("acme").stream_agent("What is the capital of Norway?"))
        assert "".join(event.text for event in events) == events[-1].result.response
    """
    turn = run_agent(
        session,
        message,
        context=context,
        thread=thread,
        speaker=speaker,
        at=at,
        tools=tools,
        policy=policy,
        criteria=criteria,
        model=model,
        branch=branch,
        idempotency_key=idempotency_key,
        extract=extract,
        instructions=instructions,
        output_type=output_type,
        model_settings=model_settings,
    )
    return (yield from _with_result(turn))


def resume_turn(
    session: Session,
    id: Id,
    *,
    tools: Tools = (),
    criteria: Sequence[InstanceOf[Criterion]] = (),
    model: ModelChoice | None = None,
    output_type: type[BaseModel] | None = None,
) -> Plan[TurnResult]:
    """Go on with a turn that was paused, cut off or out of budget, in any process.

    The turn keeps its policies, criteria, instructions and receipts, and gains no tool. It keeps what it has spent,
    unless it ran out: then it gets its budget anew. Its attachments were not stored, so the model no longer sees them.

    Args:
        id: The turn, which is `result.trace.id`, or the `turn_id` of a call that waited for approval.
        tools: The turn's tools again, since functions are not stored.
        criteria: The turn's `predicate` criteria again, for the same reason.
        model: The turn's provider object again, if it had one of its own.
        output_type: The turn's `output_type` again, if it had one.

    Raises:
        NotFoundError: There is no such turn.
        InvalidInputError: Something that must be passed again is missing, or the message has been erased.
    """
    return (yield from _resume(session, id, _options(session, tools, criteria, model, output_type)))


def resume_stream(
    session: Session,
    id: Id,
    *,
    tools: Tools = (),
    criteria: Sequence[InstanceOf[Criterion]] = (),
    model: ModelChoice | None = None,
    output_type: type[BaseModel] | None = None,
) -> Plan[TurnEvent]:
    """Go on with a turn as `resume_turn` does, and give its events as `stream_agent` does.

    Args:
        id: The turn.
        tools: The turn's tools again.
        criteria: The turn's `predicate` criteria again.
        model: The turn's provider object again, if it had one of its own.
        output_type: The turn's `output_type` again, if it had one.
    """
    options = replace(_options(session, tools, criteria, model, output_type), defers_extraction=True)
    return (yield from _with_result(_resume(session, id, options)))


def _with_result(turn: Plan[TurnResult]) -> Plan[TurnEvent]:
    last = TurnEvent(type="result", result=(yield from turn))
    yield from Publish(last)
    return last


def _options(
    session: Session,
    tools: Tools,
    criteria: Sequence[Criterion],
    model: str | LLMProvider | None,
    output_type: type[BaseModel] | None,
    policy: Policy | None = None,
) -> TurnOptions:
    named_tools = toolset(tools)
    policies = [session.services.settings.policy]
    if policy:
        refuse_misspellings(policy, named_tools)
        policies.append(policy)
    options = TurnOptions(tools=named_tools, policies=policies, criteria=criteria, output_type=output_type)
    return replace(options, model=model) if isinstance(model, str | None) else replace(options, own_model=model)


def _resume(session: Session, id: Id, options: TurnOptions) -> Plan[TurnResult]:
    trace = yield from session.one(Trace, "trace", id=id)
    if trace.message is None:
        raise InvalidInputError("the turn cannot go on, since its message has been erased")
    if options.model not in (None, trace.terms.model) or (options.own_model and not trace.terms.own_model):
        raise InvalidInputError("a turn goes on with the model that it began with: leave out model=")
    speaker = (yield from session.one(Memory, "get", id=trace.input_id)).speaker
    request = Request(
        message=trace.message,
        context=trace.context,
        thread=trace.thread,
        speaker=speaker,
        at=trace.terms.at,
        branch=trace.branch_id,
    )
    options = replace(options, model=trace.terms.model)
    if trace.response is None or trace.ran_out:
        # Refuses what is missing, before the turn takes its thread again.
        options.resuming(trace)
    return (yield from _take_turn(session, request, options, resumes=trace.id))


def _take_turn(
    session: Session, request: Request, options: TurnOptions, resumes: str | None = None
) -> Plan[TurnResult]:
    agent = session.services.agent
    if options.own_model:
        agent = replace(agent, router=agent.router.with_only(options.own_model, session.services.settings.llm_settings))
    if agent.router.primary is None:
        raise ConfigurationError(
            "run_agent needs a model: set COMIND_LLM=openai:<model> (and COMIND_LLM_URL for a server of your "
            "own), or pass Comind(llm=...)"
        )
    # Refuses a model that cannot be forced, before anything is stored.
    for model in agent.router.route("answer", forced=options.model).models:
        if options.attachments and not isinstance(model.llm, StreamingLLM):
            raise InvalidInputError(f"the model {model.name} takes no attachments, since it is no StreamingLLM")
    if request.branch:
        request, options = yield from _within_branch(session, request, options)
    request = placed(session, request)
    warn_of_misspellings(options.policies, options.tools)
    options = replace(options, receipts=PostgresReceiptStore(session, request), protection=session.services.protection)
    store = PostgresStore(session, terms=options.terms(request.at), resumes=resumes, router=agent.router)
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
        # No job reads a branch's memories, so its critic cannot be left to one.
        replace(options, policies=policies, cap=less(branch.budget, branch.spent), defers_extraction=False),
    )
