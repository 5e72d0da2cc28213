"""What models are asked to fill in.

Choices and sizes are hints for the provider, and are not validated here: one bad id should cost one
conclusion, not the whole reply. A weak model gets ids right only when its schema lists them.
"""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, WithJsonSchema, model_validator
from pydantic.json_schema import SkipJsonSchema

from comind_pg.runtime.english.lifetime import Lifetime
from comind_pg.types.llm import Proposal, ToolSpec
from comind_pg.types.memory import Modality
from comind_pg.types.trace import TaskClass

CRITIC_TYPES = ("FACT", "DECISION", "CONSTRAINT", "QUESTION", "TASK", "INSIGHT")
MOST_CONCLUSIONS = 16
MOST_FACTS = 8

_NotBlank = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


def _without_titles(schema: dict[str, Any]) -> None:
    schema.pop("title", None)
    for field in schema.get("properties", {}).values():
        field.pop("title", None)
        field.pop("default", None)


def _hint(**keywords: Any) -> Any:
    return Field(json_schema_extra=keywords)


def _choice(choices: Sequence[str]) -> WithJsonSchema:
    return WithJsonSchema({"type": "string", "enum": list(choices)})


def _list_of(choices: Sequence[str], most: int) -> Any:
    items = {"type": "string", "enum": list(choices)} if choices else {"type": "string"}
    return _hint(items=items, maxItems=most if choices else 0)


class _Form(BaseModel):
    model_config = ConfigDict(json_schema_extra=_without_titles, defer_build=True)


class Classification(_Form):
    task_class: TaskClass


class Summary(_Form):
    plain_text_field: ClassVar[str] = "summary"
    summary: _NotBlank


class Judgement(_Form):
    is_met: bool
    reason: str = ""


class Answer(_Form):
    # A call is read even where no tool was offered, so that the gate can deny it.
    plain_text_field: ClassVar[str] = "response"
    action_field: ClassVar[str] = "tool"
    text_may_be_json: ClassVar[bool] = False
    tool: SkipJsonSchema[str | None] = None
    arguments: SkipJsonSchema[Any] = None
    response: Annotated[str, BeforeValidator(lambda value: "" if value is None else value)] = ""
    cited: list[str] = []
    plan: list[str] = []
    progress: str = ""
    done: bool = False
    steps: SkipJsonSchema[list[str]] = []

    @property
    def proposal(self) -> Proposal | None:
        if not self.tool or self.tool.strip().lower() in ("", "none", "null"):
            return None
        if isinstance(self.arguments, dict | None):
            return Proposal(tool=self.tool, arguments=self.arguments or {})
        return Proposal(tool=self.tool, arguments={}, problem="the arguments must be a JSON object")

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        self.response = self.response.strip()
        if not self.response and not self.proposal:
            raise ValueError("response is empty")
        return self


class Quote(_Form):
    source: str
    quote: str = ""


class Conclusion(_Form):
    type: str
    content: str
    evidence: Sequence[Quote] = []
    key: str | None = None
    confidence: float | None = None
    goals: list[str] = []
    subject: str | None = None
    modality: str | None = None
    lasts: str | None = None


class Facts(_Form):
    temperature: ClassVar[float] = 0
    facts: Annotated[list[str], _hint(maxItems=MOST_FACTS)]


class Succession(_Form):
    temperature: ClassVar[float] = 0
    answer: Literal["replaces", "both true"]


class Topics(_Form):
    temperature: ClassVar[float] = 0
    fact_topic: str
    message_topic: str


class Check(_Form):
    is_stated: bool


class Comparison(_Form):
    relations: list[Literal["same", "replaces", "adds", "contradicts"]]


class Critique(_Form):
    conclusions: Sequence[Conclusion] = []
    importance: float | None = None


def answer_schema(
    labels: tuple[str, ...], tools: Sequence[ToolSpec] = (), *, steps: tuple[str, ...] = (), may_be_json: bool = False
) -> type[Answer]:
    """`labels` are the ids of the memories in the prompt, and `steps` those of the calls."""
    return _answer_schema(labels, json.dumps({tool.name: tool.parameters for tool in tools}), steps, may_be_json)


@lru_cache(maxsize=256)
def _answer_schema(
    labels: tuple[str, ...], tools_as_json: str, steps: tuple[str, ...], may_be_json: bool
) -> type[Answer]:
    named_steps = _list_of(steps, len(steps))

    class Listed(Answer):
        text_may_be_json: ClassVar[bool] = may_be_json
        cited: Annotated[list[str], _list_of(labels, 8), Field(description="ids of the memories used")] = []
        plan: Annotated[list[str], _hint(maxItems=8), Field(description="steps of the task, if any")] = []
        progress: Annotated[str, Field(description="how far the task has come")] = ""
        done: Annotated[bool, Field(description="whether the task is finished")] = False

    schema: type[Answer] = Listed
    if steps:

        class Reporting(Listed):
            steps: Annotated[list[str], named_steps, Field(description="the step behind each deed claimed")] = []

        schema = Reporting
    if tools := json.loads(tools_as_json):
        shapes = [*tools.values(), {"type": "object", "properties": {}}]
        # A recursive schema's references would not resolve from inside this one.
        arguments_schema = {"type": "object"} if '"$ref"' in tools_as_json else {"anyOf": shapes}
        names = {"anyOf": [{"type": "null"}, {"type": "string", "enum": list(tools)}]}

        class Acting(schema):  # type: ignore[valid-type,misc]
            tool: Annotated[str | None, WithJsonSchema(names)] = None
            arguments: Annotated[Any, WithJsonSchema(arguments_schema)] = None

        schema = Acting
    schema.__name__ = Answer.__name__
    return schema


@lru_cache(maxsize=256)
def critique_schema(labels: tuple[str, ...], goals: tuple[str, ...]) -> type[Critique]:
    goal_labels = _list_of(goals, 3)

    class Evidence(Quote):
        source: Annotated[str, _hint(enum=list(labels))]

    class Proposal(Conclusion):
        type: Annotated[str, _hint(enum=list(CRITIC_TYPES))]
        evidence: Annotated[Sequence[Evidence], _hint(maxItems=4)] = []
        goals: Annotated[list[str], goal_labels] = []
        modality: Annotated[str | None, _choice(get_args(Modality))] = None
        lasts: Annotated[str | None, _choice(get_args(Lifetime))] = None

    class Listed(Critique):
        conclusions: Annotated[Sequence[Proposal], _hint(maxItems=MOST_CONCLUSIONS)] = []

    Listed.__name__ = Critique.__name__
    return Listed
