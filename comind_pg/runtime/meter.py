"""One budget of steps, tokens and time, for a turn with all its revisions and branches."""

import time

from comind_pg.errors import ModelError
from comind_pg.types.action import Spending
from comind_pg.types.policy import Envelope


class OverBudgetError(ModelError):
    def __init__(self, what: str) -> None:
        super().__init__(f"the turn's budget of {what} is used up")
        self.what = what


def least(first: Spending, second: Spending) -> Spending:
    return Spending(**{name: min(amount, getattr(second, name)) for name, amount in first})


def plus(first: Spending, second: Spending) -> Spending:
    return Spending(**{name: amount + getattr(second, name) for name, amount in first})


def less(first: Spending, second: Spending) -> Spending:
    return Spending(**{name: amount - getattr(second, name) for name, amount in first})


def budget_of(envelope: Envelope) -> Spending:
    return Spending(steps=envelope.steps or 0, tokens=envelope.tokens or 0, seconds=envelope.seconds or 0)


class Meter:
    """`limit` follows the answering model's tier. `cap` is a branch's, in the same running totals.

    The limit counts from `spent_before`, which a turn had spent when it was given a new budget.
    """

    def __init__(self, limit: Spending, spent: Spending, spent_before: Spending | None = None) -> None:
        self.limit, self._spent_before = limit, spent_before or Spending()
        self.cap: Spending | None = None
        self.steps, self.tokens = spent.steps, spent.tokens
        self._started = time.monotonic() - spent.seconds

    @property
    def spent(self) -> Spending:
        return Spending(steps=self.steps, tokens=self.tokens, seconds=time.monotonic() - self._started)

    @property
    def left(self) -> Spending:
        limit = plus(self.limit, self._spent_before)
        return less(least(limit, self.cap or limit), self.spent)

    def cap_at(self, further: Spending) -> None:
        cap = plus(self.spent, further)
        self.cap = least(cap, self.cap or cap)

    def check(self, prompt_tokens: int) -> None:
        left = self.left
        if left.seconds <= 0:
            raise OverBudgetError("time")
        if left.tokens <= prompt_tokens:
            raise OverBudgetError("tokens")
