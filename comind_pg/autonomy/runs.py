"""One run of one job, and how it can end."""

from dataclasses import dataclass
from typing import Literal

from comind_pg.errors import (
    DatabaseUnavailableError,
    EmbedderUnavailableError,
    ModelError,
    ModelRefusalError,
    ModelReplyError,
)
from comind_pg.runtime.lease import Lease
from comind_pg.store.failures import is_lock_timeout

JobOutcome = Literal[
    "done",
    "more",  # It made progress, and more work is due.
    "failed",
    "unavailable",  # A provider is down, which says nothing against the work.
    "waiting",  # Another transaction holds what it needs.
    "capped",  # The tenant's tokens for the day are spent.
    "released",  # It is handed back, for another process to take.
]


@dataclass
class JobRun:
    tenant: str
    job: str
    token: str
    lease: Lease
    episode_id: str | None
    now: str
    # The most rows of its batch, and the most tokens that it may spend.
    limit: int
    tokens: int
    # How long its model calls may take in all.
    seconds: float = 600
    # Whether a caller runs it, and wants its conclusions at once.
    is_waited_for: bool = False
    spent: int = 0
    outcome: JobOutcome = "released"


def outcome_of(error: Exception) -> JobOutcome:
    if is_lock_timeout(error):
        return "waiting"
    if isinstance(error, DatabaseUnavailableError):
        return "released"
    if isinstance(error, ModelReplyError | ModelRefusalError):
        return "failed"
    # A refused key or a wrong model name says nothing against the work that was sent.
    if isinstance(error, ModelError | EmbedderUnavailableError):
        return "unavailable"
    return "failed"
