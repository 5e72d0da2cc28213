"""A side run, and what its settlement came to."""

from typing import Literal

from comind_pg.types.action import Spending
from comind_pg.types.base import Result
from comind_pg.types.policy import Policy
from comind_pg.types.values import UtcTime


class Conflict(Result):
    id: str
    reason: str


class Branch(Result):
    """A bounded side run. Its `id` is the scratch scope of its memories."""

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
    # The parent's conclusions that its verified ones became, and those that were refused.
    merged: list[str] = []
    conflicts: list[Conflict] = []
