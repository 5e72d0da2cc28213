"""A context's identity and goals, which steer recall."""

from typing import Literal

from comind_pg.types.base import Result
from comind_pg.types.values import UtcTime

GoalStatus = Literal["active", "paused", "completed", "archived"]


class Goal(Result):
    """Something to work towards. It is `steering` recall while it and all its parents are active."""

    id: str
    text: str
    context: str
    weight: float
    status: GoalStatus
    parent: str | None
    steering: bool
    recorded_at: UtcTime
    updated_at: UtcTime


class Identity(Result):
    """What a context stands for. The version is 0 if it has no identity of its own."""

    context: str
    version: int
    recorded_at: UtcTime | None
    intent: str | None
    description: str | None
    values: list[str]
    directives: list[str]
    watch_words: list[str]
    constraints: list[str]
    assumptions: list[str]
    worth_keeping: str | None = None


class LensGoal(Result):
    """A goal that steers a context, as a prompt shows it."""

    id: str
    text: str
    weight: float


class Lens(Result):
    """A context's identity, and the goals that steer it."""

    intent: str | None = None
    description: str | None = None
    values: list[str] = []
    directives: list[str] = []
    watch_words: list[str] = []
    constraints: list[str] = []
    assumptions: list[str] = []
    goals: list[LensGoal] = []
    worth_keeping: str | None = None
