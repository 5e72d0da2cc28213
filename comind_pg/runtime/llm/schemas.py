"""What models are asked to fill in.

Choices and sizes are hints for the provider, and are not validated here: one bad id should cost one
conclusion, not the whole reply. A weak model gets ids right only when its schema lists them.
"""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    WithJsonSchema,
    create_model,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from comind_pg.runtime.english.lifetime import Lifetime
from comind_pg.types.llm import Proposal, ToolSpec
from comind_pg.types.memory import Modality
from comind_pg.types.trace import TaskClass

CRITIC_TYPES = ("FACT", "DECISION", "CONSTRAINT", "QUESTION", "TASK", "INSIGHT")
MOST_CONCLUSIONS = 16
MOST_FACTS = 8

NO_TOOL = "none"

_TextOrNull = Annotated[str, BeforeValidator(lambda value: "" if value is None else value)]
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
    may_be_silent: ClassVar[bool] = False
    tool: SkipJsonSchema[str | None] = None
    arguments: SkipJsonSchema[Any] = None
    response: _TextOrNull = ""
    cited: SkipJsonSchema[list[str]] = []
    plan: SkipJsonSchema[list[str]] = []
    progress: SkipJsonSchema[str] = ""
    done: SkipJsonSchema[bool] = False
    steps: SkipJsonSchema[list[str]] = []

    @property
    def proposal(self) -> Proposal | None:
        if not self.tool or self.tool.strip().lower() in ("", NO_TOOL, "null"):
            return None
        if isinstance(self.arguments, dict | None):
            return Proposal(tool=self.tool, arguments=self.arguments or {})
        return Proposal(tool=self.tool, arguments={}, problem="the arguments must be a JSON object")

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        self.response = self.response.strip()
        if not (self.response or self.proposal or (self.may_be_silent and "tool" in self.model_fields_set)):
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


def action_schema(tools: Sequence[ToolSpec], *, may_be_json: bool = False) -> type[Answer]:
    """It asks only for the next call. Asked for a response beside it, a weak model makes the call's result up.

    A model that answers all the same is understood, and one that chooses no tool is asked for its answer next.
    """
    return _action_schema(json.dumps({tool.name: tool.parameters for tool in tools}), may_be_json)


@lru_cache(maxsize=256)
def _action_schema(tools_as_json: str, may_be_json: bool) -> type[Answer]:
    tools = json.loads(tools_as_json)
    shapes = [*tools.values(), {"type": "object", "properties": {}}]
    # A recursive schema's references would not resolve from inside this one.
    arguments_schema = {"type": "object"} if '"$ref"' in tools_as_json else {"anyOf": shapes}

    class Action(Answer):
        text_may_be_json: ClassVar[bool] = may_be_json
        may_be_silent: ClassVar[bool] = True
        # A name, and the last: offered null, a weak model takes that at once.
        tool: Annotated[str | None, _choice([*tools, NO_TOOL])] = None
        arguments: Annotated[Any, WithJsonSchema(arguments_schema)] = None
        response: SkipJsonSchema[_TextOrNull] = ""

    Action.__name__ = Answer.__name__
    return Action


@lru_cache(maxsize=256)
def answer_schema(
    labels: tuple[str, ...], *, steps: tuple[str, ...] = (), has_task: bool = True, may_be_json: bool = False
) -> type[Answer]:
    """`labels` are the ids of the memories in the prompt, and `steps` those of the writes.

    A field that nothing would read is not asked for: a weak model fills it with noise, and loses the thread.
    """
    fields: dict[str, Any] = {}
    if labels:
        fields["cited"] = Annotated[list[str], _list_of(labels, 8), Field(description="ids of the memories used")], []
    if has_task:
        fields["plan"] = Annotated[list[str], _hint(maxItems=8), Field(description="steps of the task, if any")], []
        fields["progress"] = Annotated[str, Field(description="how far the task has come")], ""
        fields["done"] = Annotated[bool, Field(description="whether the task is finished")], False
    if steps:
        described = Field(description="the step behind each deed that the response claims")
        fields["steps"] = Annotated[list[str], _list_of(steps, len(steps)), described], []
    schema = create_model(Answer.__name__, __base__=Answer, **fields)
    schema.text_may_be_json = may_be_json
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
