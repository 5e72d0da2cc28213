"""What is known of a model, what that chooses for it, and what traces recommend."""

from typing import Any, Generic, Literal, TypeVar

from comind_pg.types.action import ModelTier, Spending
from comind_pg.types.base import Result
from comind_pg.types.values import UtcTime

ToolFormat = Literal["native", "json"]
PromptStyle = Literal["plain", "explicit"]
Source = Literal["default", "owner", "provider", "probe", "rates", "recommendation"]

Value = TypeVar("Value")


class Probe(Result):
    """What a test of a model found.

    Attributes:
        json_schema: The share of the trials at filling a schema that it passed, from 0 to 1.
        native_tools: The same for native tool calls.
        instructions: The same for obeying an instruction.
        milliseconds: The median time of a call.
    """

    model: str
    provider: str
    json_schema: float
    native_tools: float
    instructions: float
    milliseconds: float
    probed_at: UtcTime


class Rate(Result):
    """A figure, and the number of turns that it rests on."""

    value: float | None
    turns: int


class Rates(Result):
    """How a model has done in a tenant's latest turns.

    Attributes:
        valid_json: The share of replies that could be read with no repair.
        valid_tool_calls: The share of calls that named a tool and had valid arguments.
        verified: The share of answers that passed every check.
        milliseconds: The median latency.
    """

    valid_json: Rate
    valid_tool_calls: Rate
    verified: Rate
    milliseconds: Rate


class Choices(Result):
    """How a model is asked.

    Attributes:
        tool_format: Native tool calls, or the JSON action format. In a trace it is None if no tool was offered.
        chosen_by: What made each choice.
    """

    model: str
    provider: str
    tier: ModelTier
    tool_format: ToolFormat | None
    prompt_style: PromptStyle
    budget: Spending
    chosen_by: dict[str, Source]


class ModelProfile(Result):
    """All that is known of one model.

    Attributes:
        choices: What the next turn would use. A model that this process lacks has none.
    """

    model: str
    provider: str
    probe: Probe | None
    rates: Rates
    choices: Choices | None = None


class Adjustment(Result):
    """A model's budget of the `subject`; or the route or the minimum tier of the `subject`, a class of task."""

    kind: Literal["budget", "route", "tier"]
    subject: str
    model: str | None
    value: int | float | str


class Recommendation(Adjustment):
    """A change from `previous` to `value`, which a tenant's traces speak for.

    Attributes:
        subject: For a budget, which one it is. For a route or a tier, the class of task.
        sample_size: The turns that it rests on. In a comparison, they are those of the smaller side.
        evidence: The counts behind it, and the ids of up to three traces.
    """

    id: str
    status: Literal["proposed", "applied", "overridden", "reverted"]
    provider: str | None
    previous: int | float | str
    sample_size: int
    evidence: dict[str, Any]
    applied_at: UtcTime | None


class Advised(Result, Generic[Value]):
    value: Value
    source: Source


class Advice(Result):
    """What a model's probe and rates say, where they say anything."""

    tool_format: Advised[ToolFormat] | None = None
    prompt_style: Advised[PromptStyle] | None = None
    small_steps: Advised[bool] | None = None
    share_of_budget: Advised[float] | None = None
    milliseconds: Advised[float] | None = None


class Tuning(Result):
    """All that storage has to say about a turn's models. A store of your own can leave it empty.

    Attributes:
        advice: What each model's probe and rates say, by the model's name.
        adjustments: The recommendations that the owner has applied.
    """

    advice: dict[str, Advice] = {}
    adjustments: list[Adjustment] = []

    def applied(self, kind: str, model: str | None = None) -> dict[str, Any]:
        """Give the values of the adjustments that are in force, by subject.

        Args:
            kind: "budget", "route" or "tier".
            model: Keep only the adjustments of this model.
        """
        return {a.subject: a.value for a in self.adjustments if a.kind == kind and model in (None, a.model)}
