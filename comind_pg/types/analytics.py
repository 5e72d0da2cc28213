"""A tenant's headline figures, and who may analyse it."""

from datetime import date

from comind_pg.types.base import Result


class _TurnFigures(Result):
    turns: int
    verified: int
    failed: int
    tokens: int
    # All tokens, with those of failures and branches, over the verified turns.
    tokens_per_success: float | None
    # The compiled prompts over the full transcripts of their threads, in characters.
    context_ratio: float | None
    recalled: int
    cited: int
    cited_ratio: float | None
    p50_milliseconds: float | None
    p95_milliseconds: float | None
    p99_milliseconds: float | None


class Stats(_TurnFigures):
    """The memories as they are now, and the turns of the period. A figure with nothing to measure is None."""

    memories: int
    tiers: dict[str, int]


class DayStats(_TurnFigures):
    """The turns that began on one day in UTC."""

    day: date


class Analyst(Result):
    """A database role, and the tenants that it can read in the schema comind_analytics."""

    role: str
    tenants: list[str]
