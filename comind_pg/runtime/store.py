"""All that a turn asks of storage."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any, Literal, Protocol, TypeAlias, TypeVar, runtime_checkable

from comind_pg.effects import Plan
from comind_pg.runtime.english.dates import DateReader, RelativeDate
from comind_pg.types.action import Escalation, Spending, ToolCall, TurnStatus, Verdict
from comind_pg.types.base import Result
from comind_pg.types.lens import Lens
from comind_pg.types.trace import Anchor, Artifact, ModelCall, Note, Packet, Reinforcement, Trace
from comind_pg.types.tuning import Tuning

T = TypeVar("T")

# A store returns plain values. The PostgreSQL one returns plans, so that it also runs awaited.
MaybePlan: TypeAlias = T | Plan[T]

# What evidence calls the response, which has no id until it is stored.
RESPONSE = "response"


@dataclass(frozen=True)
class Request:
    """The message that a turn answers, and where it was said.

    Attributes:
        message: What the user said.
        context: The context that the turn runs in.
        thread: The conversation, if there is one.
        speaker: The user's name.
        at: When it was said, with the user's UTC offset. None means now.
        idempotency_key: The caller's own id for the turn, by which a retry is known.
        branch: The id of the branch that the turn runs in, if any.
    """

    message: str
    context: str = ""
    thread: str | None = None
    speaker: str | None = None
    at: datetime | None = None
    idempotency_key: str | None = None
    branch: str | None = None


@dataclass(frozen=True)
class Begun:
    """A turn that holds its thread, and whose message is stored.

    Attributes:
        id: The turn's id.
        message: The message as it was stored.
        run: Which run of the turn this is, from 1. A turn that is resumed has several.
        earlier: What the turn had come to, if it is being resumed.
        tuning: What storage knows about the turn's models.
    """

    id: str
    message: Note
    run: int = 1
    earlier: Trace | None = None
    tuning: Tuning = field(default_factory=Tuning)


class Standing(Result):
    """What a prompt holds whatever the request.

    Attributes:
        stated: The standing part of a brief: constraints, facts and open tasks, in the order in which they get room.
        hot: The memories of the hot tier.
        summary: The thread's last summary.
        recent: The thread's latest messages, newest first.
        unsummarised: The thread's messages that no summary covers yet, oldest first.
        deeds: What tools have lately done in the thread.
    """

    context: str = ""
    lens: Lens = Lens()
    anchor: Anchor | None = None
    stated: list[Note] = []
    hot: list[Note] = []
    summary: Note | None = None
    recent: list[Note] = []
    unsummarised: list[Note] = []
    deeds: list[ToolCall] = []


@dataclass
class SideRun:
    """A branch that a turn opened for itself.

    Attributes:
        id: The branch's id.
        spent: What it used of the turn's budget.
        lesson: What it learnt, if it succeeded.
        evidence: One sentence for each tool call that bears out the lesson.
    """

    id: str
    spent: Spending = field(default_factory=Spending)
    lesson: str | None = None
    evidence: list[str] = field(default_factory=list)


@dataclass
class Record:
    """All that a turn has come to, for `finish_turn` to store.

    Attributes:
        packet: The compiled context, if the turn came so far.
        response: The answer. With none, the turn has failed or is paused.
        status: How the turn ended.
        reason: Why it is not completed.
        error: The error that ended it, if one did.
        model: The name of the model that answered.
        spent: The steps, tokens and seconds that it used.
        verdicts: Each check of each answer.
        escalations: Each change of model.
        side_runs: The branches that it opened for itself.
        model_calls: Each call of a model, in order.
        tuning: What was chosen for each model that was asked for the answer, and its count of tool calls.
        artifacts: The conclusions that it proposes, with those that were rejected.
        reinforcements: The memories that it used, and how strongly.
        importance: The critic's new importance for the message.
        anchor: The thread's working memory after the turn.
        summarised: The ids of the messages that were read for a summary, oldest first.
        is_critic_deferred: Whether no critic has read the exchange, so that a background job should.
        doubt: Why the response may be untrue, if it failed a check and was returned all the same.
        relays_a_tool: Whether the response passes on a tool's words, which anyone may have written.
    """

    packet: Packet | None = None
    response: str | None = None
    status: TurnStatus | Literal["paused"] = "completed"
    reason: str | None = None
    error: str | None = None
    model: str | None = None
    spent: Spending = field(default_factory=Spending)
    verdicts: list[Verdict] = field(default_factory=list)
    escalations: list[Escalation] = field(default_factory=list)
    side_runs: list[SideRun] = field(default_factory=list)
    model_calls: list[ModelCall] = field(default_factory=list)
    tuning: list[dict[str, Any]] = field(default_factory=list)
    artifacts: list[Artifact] = field(default_factory=list)
    reinforcements: list[Reinforcement] = field(default_factory=list)
    importance: float | None = None
    anchor: Anchor | None = None
    summarised: list[str] = field(default_factory=list)
    is_critic_deferred: bool = False
    doubt: str | None = None
    relays_a_tool: bool = False


class MemoryStore(Protocol):
    """All that a turn asks of storage. Pass one of your own to `run_turn`.

    Each method returns a plain value. Only the PostgreSQL store returns a generator that leads to that value.
    """

    def begin_turn(self, request: Request) -> MaybePlan[Begun | Trace | Literal["busy"]]:
        """Take the request's thread, and store its message.

        Args:
            request: The message, and where it was said.

        Returns:
            The turn that has begun, or the trace of the turn that has already answered this request, or "busy" if
            another turn holds the thread.
        """

    def keep_turn(self, turn: Begun) -> MaybePlan[None]:
        """Note that the turn is still alive. It is called now and then while a model works.

        Args:
            turn: What `begin_turn` returned.
        """

    def standing(self, request: Request, turn: Begun | None) -> MaybePlan[Standing]:
        """Give what the prompt holds whatever the request, without the turn's own message.

        Args:
            request: The request, whose context and thread say where to read.
            turn: What `begin_turn` returned, or None if a context is compiled outside a turn.
        """

    def search(self, request: Request, query: str, limit: int, exclude: Sequence[str]) -> MaybePlan[list[Note]]:
        """Find the memories that best answer a query, best first.

        Args:
            request: The request, whose context says where to search.
            query: The text to search for.
            limit: The most memories.
            exclude: The ids of memories to leave out, since the prompt has them already.
        """

    def finish_turn(self, request: Request, turn: Begun, record: Record) -> MaybePlan[Trace]:
        """Store the record, all or nothing, free the thread, and return the turn's trace.

        Args:
            request: The request that the turn answered.
            turn: What `begin_turn` returned.
            record: All that the turn has come to.
        """


@runtime_checkable
class FactStore(Protocol):
    """A store that can look up facts and read dates.

    With any other, a new fact is compared with those that the turn was shown, and "yesterday" stays as it was said.
    """

    def nearest_facts(self, request: Request, text: str, key: str | None) -> Plan[list[Note]]: ...

    def relative_dates(self, texts: Sequence[tuple[str, date]]) -> Plan[list[list[RelativeDate]]]: ...


def date_reader(store: MemoryStore) -> DateReader:
    return store.relative_dates if isinstance(store, FactStore) else lambda texts: resolved([[] for _ in texts])


def resolved(reply: MaybePlan[T]) -> Plan[T]:
    if isinstance(reply, Generator):
        result: T = yield from reply
        return result
    return reply
