"""A turn: the context that was compiled for it, and the record of all that it decided."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from comind_pg.types.action import BUDGETS, Escalation, Spending, ToolCall, TurnStatus, Verdict
from comind_pg.types.base import Result
from comind_pg.types.branch import Branch
from comind_pg.types.lens import Lens
from comind_pg.types.llm import Attempt, Message, ModelSettings
from comind_pg.types.memory import MemoryType, Modality, Tier
from comind_pg.types.policy import Policy
from comind_pg.types.tuning import Choices
from comind_pg.types.values import UtcTime

TaskClass = Literal["greeting", "recall", "reasoning", "tool_use", "continuation"]
ModelRole = Literal["classify", "answer", "critic", "summary", "judge"]
SectionName = Literal["system", "state", "anchor", "recalled", "recent"]


class Task(Result):
    """A request, normalised.

    Attributes:
        is_new: Whether it assigns something new, and so replaces the thread's anchor.
        decided_by: What chose its class.
    """

    task_class: TaskClass
    goal: str
    constraints: list[str] = []
    criteria: list[str] = []
    is_new: bool = False
    decided_by: Literal["rule", "default", "model"] = "default"


class Anchor(Result):
    """A thread's working memory: the task in hand.

    Attributes:
        response_id: The reply that last wrote it. Erasing that reply erases the anchor.
    """

    goal: str
    constraints: list[str] = []
    criteria: list[str] = []
    plan: list[str] = []
    progress: str = ""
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
    modality: Modality | None = None
    doubt: str | None = None
    score: float | None = None
    signals: dict[str, float] = Field(default_factory=dict)


class Candidate(Result):
    """A memory that was considered for a section of a prompt.

    Attributes:
        label: What the prompt calls it, such as "m3", if it was shown.
        is_cut: Whether its text was shortened to fit.
        dropped: Why it was not shown.
        original_text: In a trace, the text that the prompt showed, where `memory.text` is the start of the memory as it
            is now. If the prompt did not show it or is no longer on record, it is the start of the text at that time.
        is_excerpt: In a trace, whether `original_text` was only a part of the memory's text.
    """

    section: SectionName
    memory: Note
    label: str | None = None
    tokens: int = 0
    is_cut: bool = False
    dropped: str | None = None
    original_text: str | None = None
    is_excerpt: bool = False


class Section(Result):
    """One section of a prompt.

    Attributes:
        budget: The most tokens that it could have had.
        tokens: The tokens that it has.
        is_cut: Whether some of its text was shortened or left out.
    """

    name: SectionName
    budget: int
    tokens: int
    is_cut: bool = False


class Packet(Result):
    """A compiled context: the prompt for one message, and how it was put together.

    Attributes:
        query: What recall was asked, if it was asked at all.
        candidates: Every memory that was considered, whether or not it was shown.
        messages: The prompt, ready to send.
        tokens: The count for `messages` and the tool schemas together.
    """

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
        """The candidates that are in the prompt."""
        return [candidate for candidate in self.candidates if candidate.label]

    @property
    def prompt(self) -> str:
        """The text of all the messages, joined."""
        return "\n\n".join(message.content for message in self.messages)


class ModelCall(Result):
    """One call of a model, with all the requests that it took.

    Attributes:
        prompt_tokens: The provider's own count, or None if it gave none.
        completion_tokens: The provider's own count, or None if it gave none.
        tokens: What the turn was charged: the provider's counts, or else the client's own.
    """

    role: ModelRole
    model: str
    ok: bool
    prompt_tokens: int | None
    completion_tokens: int | None
    milliseconds: float
    tokens: int | None = None
    prompt: list[Message] = []
    attempts: list[Attempt] = []
    error: str | None = None


class Evidence(Result):
    """A memory that a proposed conclusion rests on, and the words of it that were quoted."""

    id: str
    quote: str | None = None


class Artifact(Result):
    """A conclusion that a turn proposed. If it was kept it has an `id`, and if not, `rejected` says why.

    Attributes:
        doubt: Why it may be untrue, if it was kept with nothing to confirm it.
        relations: How it stands to earlier conclusions, by their ids. "#0" is the first artifact of the same turn.
    """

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
    modality: Modality | None = None
    doubt: str | None = None
    half_life_days: float | None = None
    relations: dict[str, Literal["same", "replaces", "contradicts"]] = {}


class Reinforcement(Result):
    """A turn's use of one memory.

    Attributes:
        strength: 1 if the answer cited it, and 0.05 if it was only recalled.
    """

    id: str
    strength: float
    is_cited: bool


class Terms(Result):
    """What a turn was given before it began. They bind it when it is resumed, and its branches too.

    Attributes:
        model: The name of the configured model that was forced.
        own_model: The name of the model object that was passed for this turn alone.
        output_type: The name of the class that the answer must fit.
        spent_before: What it had spent when it last ran out, and was resumed with a new budget.
    """

    tools: list[str] = []
    policies: list[Policy] = []
    criteria: list[dict[str, Any]] = []
    model: str | None = None
    at: datetime | None = None
    instructions: str | None = None
    model_settings: ModelSettings = Field(default_factory=ModelSettings)
    own_model: str | None = None
    output_type: str | None = None
    spent_before: Spending = Spending()


class Trace(Result):
    """The whole record of a turn.

    Attributes:
        reason: Why the turn is not completed.
        input_id: The id of the memory that holds the message.
        response_id: The id of the memory that holds the response.
        is_erased: Whether an erasure took its text. It then has ids and figures, and no text but that of memories that
            still exist.
        artifacts: The conclusions that it proposed, both `made` and `rejected`.
        terms: The tools, policies and criteria that it was given.
        model: The model that answered.
        tuning: How each model was asked for the answer, in order.
        changes: What has happened since the turn began to the memories that it showed or wrote, by their ids.
        original_message: The message as the turn had it, if it has been edited since. `message` has its present text.
        original_response: The same for the response.
    """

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
    tuning: list[Choices] = []
    changes: dict[str, list[Literal["edited", "superseded", "retracted", "merged", "closed"]]] = {}
    original_message: str | None = None
    original_response: str | None = None

    @property
    def proof(self) -> float | None:
        """The share of the completion criteria that the last answer met. None if there were none."""
        met = [v.passed for v in self.verdicts if v.check == "proof" and v.round == self.verdicts[-1].round]
        return sum(met) / len(met) if met else None

    @property
    def ran_out(self) -> bool:
        """Whether it stopped for want of steps, tokens or time. `resume_turn` then goes on with a new budget."""
        return any(v.code in BUDGETS and not v.passed and v.round == self.verdicts[-1].round for v in self.verdicts)

    @property
    def made(self) -> list[Artifact]:
        """The proposed conclusions that were kept."""
        return [artifact for artifact in self.artifacts if artifact.id]

    @property
    def rejected(self) -> list[Artifact]:
        """The proposed conclusions that were refused, each with its reason."""
        return [artifact for artifact in self.artifacts if artifact.rejected]


class TurnResult(Result):
    """What a turn came to.

    Attributes:
        status: "completed" if no check failed, "partial" if some of the work was done, and "failed" if none was. It
            is "blocked" if a denial, an approval, a refusal or an open question stands in the way.
        reason: Why it is not completed.
        approval: The tool call that waits for the owner. Decide on it, and then call `resume_turn`.
        output: The answer as an instance of `output_type`, if that was given and the turn came to an answer.
    """

    response: str
    status: TurnStatus
    reason: str | None
    approval: ToolCall | None
    trace: Trace
    output: Any = None


class TurnEvent(Result):
    """One thing that happens in a streamed turn.

    Attributes:
        type: "text" is the next piece of the answer. "revised" takes back all the text so far. "tool_call" comes before
            a call runs, and "tool_result" after it. "approval" says that a call waits for the owner. The last event
            is always "result".
        text: The piece, for "text". The pieces since the last "revised" make up the result's `response`.
        reason: Why the text was taken back, for "revised".
        call: The call's receipt as it then stands, for "tool_call", "tool_result" and "approval".
        result: What `run_agent` would have returned, for "result".
    """

    type: Literal["text", "revised", "tool_call", "tool_result", "approval", "result"]
    text: str = ""
    reason: str | None = None
    call: ToolCall | None = None
    result: TurnResult | None = None
