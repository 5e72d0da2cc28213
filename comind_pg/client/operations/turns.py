"""The turns of a loop of the owner's own, and the traces of all turns."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Literal, cast

from comind_pg.client.operations.costs import counted
from comind_pg.client.operations.turn_store import PostgresStore
from comind_pg.client.session import Session
from comind_pg.effects import Plan
from comind_pg.errors import InvalidInputError
from comind_pg.runtime.store import Request
from comind_pg.runtime.turn import GivenAnswer, compile_alone, take_turn
from comind_pg.runtime.turn_options import TurnOptions
from comind_pg.types.trace import Packet, Trace, TurnResult
from comind_pg.types.values import Id, Json, Label, Limit, Moment, Name, Text, Texts


def request_of(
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


def placed(session: Session, request: Request) -> Request:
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
    request = placed(session, request_of(message, context=context, thread=thread, speaker=speaker, at=at))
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
    request = request_of(
        message, context=context or "", thread=thread, speaker=speaker, at=at, idempotency_key=idempotency_key
    )
    request = placed(session, request)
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
    descendants: bool = False,
    status: Text | None = None,
    words: Text | None = None,
    since: Moment | None = None,
    until: Moment | None = None,
) -> Plan[list[Trace]]:
    """List the records of turns, newest first.

    Args:
        context: Keep only the turns of this context.
        thread: Keep only the turns of this thread.
        before: Keep only turns older than this one. For the next page, pass the id of the last trace.
        limit: The most traces, from 1 to 1,000.
        descendants: Keep the turns of the contexts below `context` too.
        status: Keep only this status: "running", "paused", "completed", "partial", "blocked" or "failed".
        words: Keep only turns whose message, or whose response, holds every one of these words, or did before it
            was edited. They are compared by their stems.
        since: Keep only turns that began at this time or later.
        until: Keep only turns that began before this time.
    """
    arguments = {name: value for name, value in locals().items() if name != "session"}
    return (yield from session.all(Trace, "traces", **arguments))
