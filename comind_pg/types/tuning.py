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
    """The share of each kind of trial that a model passed, and the median time of a call."""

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
    """How a model has done in a tenant's latest turns. `milliseconds` is a median."""

    valid_json: Rate
    valid_tool_calls: Rate
    verified: Rate
    milliseconds: Rate


class Choices(Result):
    """How a model is asked, and `chosen_by` what. In a trace, `tool_format` is None if it was offered no tool."""

    model: str
    provider: str
    tier: ModelTier
    tool_format: ToolFormat | None
    prompt_style: PromptStyle
    budget: Spending
    chosen_by: dict[str, Source]


class ModelProfile(Result):
    """`choices` are what the next turn would use. A model that this process lacks has none."""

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
    """A change from `previous` to `value`. `sample_size` counts turns: in a comparison, those of the smaller side."""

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
    share_of_budget: Advised[float] | None = None
    milliseconds: Advised[float] | None = None


class Tuning(Result):
    """All that storage has to say about a turn's models, by name."""

    advice: dict[str, Advice] = {}
    adjustments: list[Adjustment] = []

    def applied(self, kind: str, model: str | None = None) -> dict[str, Any]:
        """The values in force, by subject."""
        return {a.subject: a.value for a in self.adjustments if a.kind == kind and model in (None, a.model)}
