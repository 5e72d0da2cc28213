"""What the tools take and give. A model reads these descriptions, and pays for each field."""

import json
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from comind_pg import Hit, Memory
from comind_pg.secrets import masked

_MOST_CHARACTERS = 2000


def _as_list(value: object) -> object:
    """Clients send a list as its JSON text, and models send one item bare."""
    if not isinstance(value, str):
        return value
    with suppress(ValueError):
        if isinstance(decoded := json.loads(value), list):
            return decoded
    return [value]


Texts = Annotated[list[str], BeforeValidator(_as_list)]
# A coding agent reads files that hold keys, and must not leave them in memory.
Content = Annotated[str, AfterValidator(masked)]


class Arguments(BaseModel):
    # An unknown argument, such as a tenant, must not seem to have been obeyed. Numbers and flags may come as text.
    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Clients fill the optional arguments that they have no value for with null or an empty text."""
        optional = {name for name, field in cls.model_fields.items() if not field.is_required()}
        return {name: value for name, value in given.items() if name not in optional or value not in (None, "")}


class Remember(Arguments):
    content: Content = Field(description="What was said or seen, in full sentences.")
    speaker: str | None = Field(None, description="Who said it.")
    thread: str | None = Field(None, description="The name of the conversation that it belongs to.")
    at: str | None = Field(None, description="When it happened, in ISO 8601. The default is now.")
    tags: Texts | None = None
    key: str | None = Field(
        None, description="What it is about, such as project/test-command. It replaces what had that key before."
    )


class Update(Arguments):
    id: str = Field(description="The id of a memory that was stored through these tools.")
    content: Content | None = Field(None, description="Its new text.")
    tags: Texts | None = Field(None, description="Its new tags, in place of all the old ones.")


class ListMemories(Arguments):
    words: str | None = Field(None, description="Only memories that hold all of these words.")
    tags: Texts | None = Field(None, description="Only memories with all of these.")
    types: Texts | None = Field(None, description="Only these types, such as OBSERVATION, FACT or TASK.")
    limit: int = Field(20, ge=1, le=100)
    after: str | None = Field(None, description="The `next` of the previous page.")


class Recall(Arguments):
    query: str = Field(description="A question, or some words.")
    limit: int = Field(10, ge=1, le=100)
    as_of: str | None = Field(None, description="Answer for this past time, in ISO 8601.")
    tags: Texts | None = Field(None, description="Only memories with all of these.")
    now: str | None = Field(None, description='The user\'s time with its UTC offset, for words such as "yesterday".')


class Brief(Arguments):
    query: str | None = Field(None, description="What to recall for, such as the user's message.")
    tokens: int = Field(1000, ge=1, le=20_000, description="The most tokens that the text may take.")


class Conclude(Arguments):
    type: Literal["FACT", "DECISION", "CONSTRAINT", "QUESTION", "TASK", "INSIGHT", "SUMMARY"]
    content: Content = Field(description="One statement that stands alone.")
    sources: Texts = Field(min_length=1, description="The ids of the memories that it rests on: at least one.")
    key: str | None = Field(
        None,
        description="What it is about, such as ann/home. Of those with one key, the latest by `at` holds.",
    )
    at: str | None = Field(
        None,
        description="Since when it holds, in ISO 8601. The default is its latest source's time.",
    )


class Why(Arguments):
    id: str = Field(description="The id of a memory.")


class Goals(Arguments):
    status: Literal["active", "paused", "completed", "archived"] = "active"


class Forget(Arguments):
    id: str = Field(description="The id of one memory.")
    dry_run: bool = Field(False, description="Only show what would be erased.")
    sources: bool = Field(False, description="For a conclusion, also erase the words that it was drawn from.")


class Shown(BaseModel):
    """A memory. `is_excerpt` says that its content is longer than this, and `stale` that a source was edited."""

    id: str
    type: str
    content: str
    at: datetime
    context: str
    status: str
    speaker: str | None = None
    thread: str | None = None
    tags: list[str] | None = None
    key: str | None = None
    score: float | None = None
    outdated: bool | None = None
    stale: bool | None = None
    is_excerpt: bool | None = None

    @classmethod
    def of(cls, memory: Memory, most: int = _MOST_CHARACTERS) -> Self:
        fields = memory.model_dump(include=set(cls.model_fields))
        fields |= {"stale": memory.stale or None, "tags": memory.tags or None}
        fields["at"] = memory.at.astimezone(timezone(timedelta(seconds=memory.utc_offset)))
        if len(memory.content) > most:
            excerpt = memory.passage if isinstance(memory, Hit) else memory.content[:most]
            fields |= {"content": excerpt, "is_excerpt": True}
        if isinstance(memory, Hit):
            fields |= {"score": round(memory.score, 3), "outdated": memory.outdated or None}
        return cls(**fields)


class Stored(BaseModel):
    id: str
    context: str
    status: str
    outcome: str


class Recalled(BaseModel):
    memories: list[Shown]


class Listed(BaseModel):
    """For more, call again with `next` as `after`."""

    memories: list[Shown]
    next: str | None = None


class Link(BaseModel):
    from_id: str
    relation: str
    to_id: str


class Grounds(BaseModel):
    """The memory itself comes first. `left_out` counts those that did not fit."""

    memories: list[Shown]
    links: list[Link]
    left_out: int


class ShownGoal(BaseModel):
    id: str
    text: str
    weight: float
    status: str
    parent: str | None = None


class GoalList(BaseModel):
    goals: list[ShownGoal]


class Erased(BaseModel):
    dry_run: bool
    erased: list[str]
    derived: list[str]


class Briefed(BaseModel):
    """A line that starts with an id in brackets is the memory with that id."""

    text: str
