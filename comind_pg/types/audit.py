"""The audit log, and what checking it gives."""

from typing import Any

from pydantic import Json

from comind_pg.types.base import Result
from comind_pg.types.values import UtcTime


class AuditEntry(Result):
    """A sealed event.

    Attributes:
        position: Its place in the tenant's chain, from 1.
        action: The kind of change, such as "remember" or "move_tier".
        subject: The id of what was changed.
        payload: The details. It is None if the event had none, or if its subject has been erased.
        key_id: The fingerprint of the key that sealed it.
    """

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
    """What a check of the audit chain found.

    Attributes:
        entries: How many entries were found whole.
        unsealed: How many events wait to be sealed, and so were not checked.
        position: The first entry that is wrong, if the report is not `ok`.
        event_id: The id of that entry's event, where it is known.
        problem: What is wrong.
        checkpoint: The end of a whole chain, to keep outside the database for a later check.
    """

    ok: bool
    entries: int
    unsealed: int = 0
    position: int | None = None
    event_id: str | None = None
    problem: str | None = None
    checkpoint: Checkpoint | None = None
