"""A side run, and what its settlement came to."""

from typing import Literal

from comind_pg.types.action import Spending
from comind_pg.types.base import Result
from comind_pg.types.policy import Policy
from comind_pg.types.values import UtcTime


class Conflict(Result):
    """A conclusion of a branch that did not merge, and the reason."""

    id: str
    reason: str


class Branch(Result):
    """A bounded side run.

    Attributes:
        id: Its id, which is also the scratch scope of its memories.
        turn_id: The turn that it branched from, if any.
        tools: The names of the only tools that its turns may be given.
        merged: The ids of the parent's conclusions that its verified ones became.
        conflicts: Its conclusions that were refused.
    """

    id: str
    status: Literal["open", "settled", "expired"]
    context: str
    thread: str | None
    turn_id: str | None
    tools: list[str]
    policies: list[Policy]
    budget: Spending
    spent: Spending
    opened_at: UtcTime
    expires_at: UtcTime
    settled_at: UtcTime | None = None
    merged: list[str] = []
    conflicts: list[Conflict] = []
