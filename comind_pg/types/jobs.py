"""The background jobs, and how a tenant's fare."""

from collections import Counter
from typing import Literal

from comind_pg.types.base import Result
from comind_pg.types.values import UtcTime


class JobState(Result):
    """`stalls` are its cycles in a row that had work and made no progress. `last_error` is a class of error."""

    job: str
    is_running: bool
    stalls: int
    not_before: UtcTime | None
    last_run_at: UtcTime | None
    last_outcome: str | None
    last_error: str | None


class Remediation(Result):
    """A job that has put its tenant in degraded mode, and the repairs that were tried."""

    id: str
    tenant: str
    job: str
    status: Literal["open", "needs_owner", "repaired", "resumed"]
    error: str | None
    repairs: list[str]
    opened_at: UtcTime
    closed_at: UtcTime | None


class WorkReport(Result):
    """How many runs of each job made progress, and how many failed."""

    done: Counter[str]
    failed: Counter[str]


class Status(Result):
    """A tenant's size and settings, what waits to be done, and the state of its background jobs."""

    memories: int
    unembedded: int
    unsealed: int
    unconsolidated: int
    to_summarise: int
    to_distil: int
    to_derive_again: int
    set_aside: int
    language: str | None
    model: str | None
    dimensions: int | None
    is_degraded: bool
    tokens_today: int
    spend_cap: int | None
    jobs: list[JobState]
    remediations: list[Remediation]
