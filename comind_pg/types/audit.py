"""The audit log, and what checking it gives."""

from typing import Any

from pydantic import Json

from comind_pg.types.base import Result
from comind_pg.types.values import UtcTime


class AuditEntry(Result):
    """A sealed event. Its payload is None if it had none, or if its subject has been erased."""

    position: int
    id: str
    at: UtcTime | None
    actor: str | None
    action: str | None
    subject: str | None
    payload: Json[Any] | None
    erased: bool
    key_id: str


class Checkpoint(Result):
    """The end of a chain. Kept outside the database, it shows whether the chain has been cut since."""

    tenant: str
    position: int
    mac: str


class AuditReport(Result):
    """`entries` were found whole. If it is not `ok`, `position` is the first that was not, and `problem` says why."""

    ok: bool
    entries: int
    unsealed: int = 0
    position: int | None = None
    event_id: str | None = None
    problem: str | None = None
    checkpoint: Checkpoint | None = None
