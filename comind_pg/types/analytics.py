"""A tenant's headline figures, and who may analyse it."""

from datetime import date
from typing import Literal

from comind_pg.types.base import Result
from comind_pg.types.values import UtcTime


class _TurnFigures(Result):
    """The figures of some turns and model calls.

    Attributes:
        verified: The turns that were checked, and found completed.
        tokens: The tokens of every model call: in turns, outside them, and in turns that have been erased.
        background_tokens: The part of `tokens` that was spent outside turns, mostly on extraction and summaries.
        tokens_per_success: The tokens of the turns, with failures and branches, divided by the verified turns.
        context_ratio: The characters of the compiled prompts, divided by those of their threads' full transcripts.
        recalled: How many times recall put a memory in a prompt.
        cited: How many of those times the answer cited it.
        cited_ratio: `cited` divided by `recalled`.
        p50_milliseconds: The median running time of a turn, without waits for its thread or an approval.
    """

    turns: int
    verified: int
    failed: int
    tokens: int
    tokens_per_success: float | None
    context_ratio: float | None
    recalled: int
    cited: int
    cited_ratio: float | None
    p50_milliseconds: float | None
    p95_milliseconds: float | None
    p99_milliseconds: float | None
    background_tokens: int = 0


class Stats(_TurnFigures):
    """The memories as they are now, and the turns of the period. A figure with nothing to measure is None.

    Attributes:
        tiers: How many memories each tier holds.
    """

    memories: int
    tiers: dict[str, int]


class DayStats(_TurnFigures):
    """The turns and model calls that began on one day in UTC."""

    day: date


class Rejection(Result):
    """A proposed conclusion that the critic rejected, or kept as doubtful.

    Attributes:
        id: For a doubtful conclusion, the id of its memory.
        turn_id: The turn that proposed it, if one did.
        type: The proposed type, if that is a type of conclusion.
        source_ids: The memories that it cites. If it cites none of the messages that the critic read, all of those.
    """

    id: str
    context: str
    turn_id: str | None
    at: UtcTime
    outcome: Literal["rejected", "doubtful"]
    type: str | None
    content: str
    reason: str
    source_ids: list[str]


class Analyst(Result):
    """A database role, and the tenants that it can read in the schema comind_analytics."""

    role: str
    tenants: list[str]


class TenantSize(Result):
    """A tenant, and how much it holds.

    Attributes:
        memories: Its observations and conclusions, in every tier and status.
        text_bytes: The bytes of their text, without indexes, vectors or traces.
    """

    name: str
    memories: int
    text_bytes: int
    turns: int
