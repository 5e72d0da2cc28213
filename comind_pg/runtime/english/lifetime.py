"""What wording suggests of a fact's place in time, where no model has said."""

import re
from typing import Literal

from comind_pg.runtime.english.change import tells_of_change
from comind_pg.runtime.english.clauses import is_future, is_past

Lifetime = Literal["hours", "days", "weeks", "months", "years"]

HALF_LIFE_DAYS: dict[Lifetime, float] = {"hours": 1, "days": 7, "weeks": 30, "months": 180, "years": 1825}

_PASSING: dict[Lifetime, re.Pattern[str]] = {
    "hours": re.compile(
        r"\b(?:right now|at the moment|just now|so far|today|tonight|this (?:morning|afternoon|evening)"
        r"|on (?:my|the) way|\d ?(?:%|percent) (?:done|complete|full)|is at \d+ ?(?:%|percent))",
        re.IGNORECASE,
    ),
    "days": re.compile(r"\b(?:this week(?:end)?|tomorrow|(?:until|till) \w+day)\b", re.IGNORECASE),
    "weeks": re.compile(r"\b(?:this month|next week|for now|for the time being|temporarily)\b", re.IGNORECASE),
}
_ONGOING = re.compile(r"\b(?:is|are|am) (?:\w+ly |still |now )?\w+ing\b|\bcurrently\b")


def lifetime_of(claim: str, source: str) -> Lifetime | None:
    """None for an event, which stays true, and fades as any fact does."""
    if is_past(claim) or tells_of_change(source):
        return None
    for lifetime, pattern in _PASSING.items():
        if pattern.search(claim) or pattern.search(source):
            return lifetime
    return "months" if _ONGOING.search(claim) or is_future(claim) else "years"
