"""All that a turn asks of storage."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, Protocol, TypeAlias, TypeVar

from comind_pg.effects import Plan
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
    message: str
    context: str = ""
    thread: str | None = None
    speaker: str | None = None
    at: datetime | None = None
    idempotency_key: str | None = None
    branch: str | None = None


@dataclass(frozen=True)
class Begun:
    """The turn holds its thread, and its message is stored."""

    id: str
    message: Note
    run: int = 1
    # What it had come to, if it is being resumed.
    earlier: Trace | None = None
    tuning: Tuning = field(default_factory=Tuning)


class Standing(Result):
    """What a prompt holds whatever the request. `recent` is newest first, and `unsummarised` oldest first."""

    context: str = ""
    lens: Lens = Lens()
    anchor: Anchor | None = None
    hot: list[Note] = []
    summary: Note | None = None
    recent: list[Note] = []
    unsummarised: list[Note] = []
    # What tools have lately done in the thread.
    deeds: list[ToolCall] = []


@dataclass
class SideRun:
    """A branch that a turn opened for itself, and what it learnt if it succeeded."""

    id: str
    spent: Spending = field(default_factory=Spending)
    lesson: str | None = None
    evidence: list[str] = field(default_factory=list)


@dataclass
class Record:
    """All that a turn has come to. With no response, it has failed or is paused."""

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
    # What was chosen for each model that was asked for the answer, and its count of tool calls.
    tuning: list[dict[str, Any]] = field(default_factory=list)
    artifacts: list[Artifact] = field(default_factory=list)
    reinforcements: list[Reinforcement] = field(default_factory=list)
    # The critic's new importance for the message.
    importance: float | None = None
    anchor: Anchor | None = None
    # The messages that were read for a summary, oldest first.
    summarised: list[str] = field(default_factory=list)
    # No critic has read the exchange, so a background job should.
    is_critic_deferred: bool = False


class MemoryStore(Protocol):
    def begin_turn(self, request: Request) -> MaybePlan[Begun | Trace | Literal["busy"]]:
        """Take the thread and store the message; or give the trace of the turn that has answered this request."""

    def keep_turn(self, turn: Begun) -> MaybePlan[None]:
        """Called now and then while a model works, to say that the turn is alive."""

    def standing(self, request: Request, turn: Begun | None) -> MaybePlan[Standing]:
        """The standing context, without the turn's own message."""

    def search(self, request: Request, query: str, limit: int, exclude: Sequence[str]) -> MaybePlan[list[Note]]:
        """The memories that best answer the query, best first."""

    def finish_turn(self, request: Request, turn: Begun, record: Record) -> MaybePlan[Trace]:
        """Store the record, all or nothing, and free the thread."""


def resolved(reply: MaybePlan[T]) -> Plan[T]:
    if isinstance(reply, Generator):
        result: T = yield from reply
        return result
    return reply
