"""A turn: the context that was compiled for it, and the record of all that it decided."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from comind_pg.types.action import Escalation, Spending, ToolCall, TurnStatus, Verdict
from comind_pg.types.base import Result
from comind_pg.types.branch import Branch
from comind_pg.types.lens import Lens
from comind_pg.types.llm import Attempt, Message
from comind_pg.types.memory import MemoryType, Tier
from comind_pg.types.policy import Policy
from comind_pg.types.tuning import Choices
from comind_pg.types.values import UtcTime

TaskClass = Literal["greeting", "recall", "reasoning", "tool_use", "continuation"]
ModelRole = Literal["classify", "answer", "critic", "summary", "judge"]
SectionName = Literal["system", "state", "anchor", "recalled", "recent"]


class Task(Result):
    """A request, normalised. A task that `is_new` replaces the thread's anchor."""

    task_class: TaskClass
    goal: str
    constraints: list[str] = []
    criteria: list[str] = []
    is_new: bool = False
    decided_by: Literal["rule", "default", "model"] = "default"


class Anchor(Result):
    """A thread's working memory: the task in hand."""

    goal: str
    constraints: list[str] = []
    criteria: list[str] = []
    plan: list[str] = []
    progress: str = ""
    # The reply that last wrote it. Erasing that erases the anchor.
    response_id: str | None = None


class Note(Result):
    """As much of a memory as a turn needs. `text` is its best passage if it was recalled."""

    id: str
    text: str
    at: UtcTime
    utc_offset: int = 0
    type: MemoryType = "OBSERVATION"
    tier: Tier = "warm"
    speaker: str | None = None
    role: str | None = None
    key: str | None = None
    status: str = "active"
    outdated: bool = False
    stale: bool = False
    score: float | None = None
    signals: dict[str, float] = Field(default_factory=dict)


class Candidate(Result):
    """A memory that was considered for a section. If it was shown it has a `label`, and if not, `dropped` says why."""

    section: SectionName
    memory: Note
    label: str | None = None
    tokens: int = 0
    is_cut: bool = False
    dropped: str | None = None


class Section(Result):
    """`is_cut` says that some of its text was shortened or left out."""

    name: SectionName
    budget: int
    tokens: int
    is_cut: bool = False


class Packet(Result):
    """A compiled context. `tokens` is the count for `messages` and the tool schemas together."""

    context: str
    thread: str | None
    speaker: str | None = None
    at: datetime | None = None
    task: Task
    lens: Lens
    anchor: Anchor | None
    query: str | None
    sections: list[Section]
    candidates: list[Candidate]
    messages: list[Message]
    tokens: int

    @property
    def shown(self) -> list[Candidate]:
        return [candidate for candidate in self.candidates if candidate.label]

    @property
    def prompt(self) -> str:
        return "\n\n".join(message.content for message in self.messages)


class ModelCall(Result):
    role: ModelRole
    model: str
    ok: bool
    prompt_tokens: int | None
    completion_tokens: int | None
    milliseconds: float
    # What the turn was charged: the provider's counts, or else the client's own.
    tokens: int | None = None
    prompt: list[Message] = []
    attempts: list[Attempt] = []
    error: str | None = None


class Evidence(Result):
    id: str
    quote: str | None = None


class Artifact(Result):
    """A conclusion that a turn proposed. If it was kept it has an `id`, and if not, `rejected` says why."""

    type: str
    content: str
    key: str | None = None
    confidence: float = 1
    attribution: Literal["told", "inferred"] = "inferred"
    evidence: list[Evidence] = []
    goals: list[str] = []
    id: str | None = None
    outcome: Literal["created", "updated", "unchanged"] | None = None
    rejected: str | None = None


class Reinforcement(Result):
    id: str
    strength: float
    is_cited: bool


class Terms(Result):
    """What a turn was given before it began. They bind it when it is resumed, and its branches too."""

    tools: list[str] = []
    policies: list[Policy] = []
    criteria: list[dict[str, Any]] = []
    model: str | None = None
    at: datetime | None = None


class Trace(Result):
    """The whole decision. Once it `is_erased`, it has ids and figures, and no text but that of living memories."""

    id: str
    context: str
    thread: str | None
    status: TurnStatus | Literal["running", "paused"]
    reason: str | None = None
    branch_id: str | None = None
    started_at: UtcTime
    finished_at: UtcTime | None = None
    task_class: TaskClass | None = None
    input_id: str | None = None
    response_id: str | None = None
    message: str | None = None
    response: str | None = None
    error: str | None = None
    is_erased: bool = False
    packet: Packet | None = None
    model_calls: list[ModelCall] = []
    artifacts: list[Artifact] = []
    reinforcements: list[Reinforcement] = []
    terms: Terms = Terms()
    model: str | None = None
    spent: Spending = Spending()
    tool_calls: list[ToolCall] = []
    verdicts: list[Verdict] = []
    escalations: list[Escalation] = []
    branches: list[Branch] = []
    # How each model was asked for the answer, in order.
    tuning: list[Choices] = []

    @property
    def proof(self) -> float | None:
        """The share of the completion criteria that the last answer met. None if there were none."""
        met = [v.passed for v in self.verdicts if v.check == "proof" and v.round == self.verdicts[-1].round]
        return sum(met) / len(met) if met else None

    @property
    def made(self) -> list[Artifact]:
        return [artifact for artifact in self.artifacts if artifact.id]

    @property
    def rejected(self) -> list[Artifact]:
        return [artifact for artifact in self.artifacts if artifact.rejected]


class TurnResult(Result):
    """`reason` says why it is not completed. With an `approval` it is blocked until the owner decides on that call."""

    response: str
    status: TurnStatus
    reason: str | None
    approval: ToolCall | None
    trace: Trace
