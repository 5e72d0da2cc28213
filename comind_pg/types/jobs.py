"""The background jobs, and how a tenant's fare."""

from collections import Counter
from typing import Literal

from comind_pg.types.base import Result
from comind_pg.types.values import UtcTime


class JobState(Result):
    """The state of one background job in one tenant.

    Attributes:
        stalls: Its cycles in a row that had work and made no progress. At three, the tenant is degraded.
        not_before: The earliest time of its next run, if it has been put off.
        last_error: Only the class of the error, since its message may quote a user.
    """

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
    """A tenant's size and settings, what waits to be done, and the state of its background jobs.

    Attributes:
        unembedded: The memories that wait for their vectors.
        unsealed: The audit events that wait to be sealed.
        unconsolidated: The memories that consolidation has not read yet.
        unextracted: The messages and other observations that the critic has not read yet.
        to_summarise: The batches of messages that wait for a summary.
        to_distil: The batches of messages that wait for the critic.
        to_derive_again: The erased conclusions whose other sources wait to be read again.
        set_aside: The batches that kept failing, and wait for `resume`.
        model: The name of the embedder that made the tenant's vectors.
        is_degraded: Whether a stalled job has suspended the tenant's jobs.
        tokens_today: What background jobs, and callers who waited for an extraction, have spent in this UTC day.
        spend_cap: The tenant's own limit on that. With None, the setting `daily_tokens` holds.
        capped: What a worker has put off until the next day because of that limit: "all" extraction, or the "backlog".
        unembeddable: Those of `unembedded` that are set aside, since the embedder rejects a passage of theirs.
    """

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
    unextracted: int = 0
    capped: Literal["all", "backlog"] | None = None
    unembeddable: int = 0
