"""What the tools take and give. A model reads these descriptions, and pays for each field."""

from datetime import datetime
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from comind_pg import Hit, Memory

_MOST_CHARACTERS = 2000


class Arguments(BaseModel):
    # An unknown argument, such as a tenant, must not seem to have been obeyed.
    model_config = ConfigDict(extra="forbid", strict=True)


class Remember(Arguments):
    content: str = Field(description="What was said or seen, in full sentences.")
    speaker: str | None = Field(None, description="Who said it.")
    thread: str | None = Field(None, description="The name of the conversation that it belongs to.")
    at: str | None = Field(None, description="When it happened, in ISO 8601. The default is now.")
    tags: list[str] | None = None


class Recall(Arguments):
    query: str = Field(description="A question, or some words.")
    limit: int = Field(10, ge=1, le=100)
    as_of: str | None = Field(None, description="Answer for this past time, in ISO 8601.")
    tags: list[str] | None = Field(None, description="Only memories with all of these.")
    now: str | None = Field(None, description='The user\'s time with its UTC offset, for words such as "yesterday".')


class Brief(Arguments):
    query: str | None = Field(None, description="What to recall for, such as the user's message.")
    tokens: int = Field(1000, ge=1, le=20_000, description="The most tokens that the text may take.")


class Conclude(Arguments):
    type: Literal["FACT", "DECISION", "CONSTRAINT", "QUESTION", "TASK", "INSIGHT", "SUMMARY"]
    content: str = Field(description="One statement that stands alone.")
    sources: list[str] = Field(description="The ids of the memories that it rests on: at least one.")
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
