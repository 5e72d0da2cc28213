"""The life of a memory: its use, its cooling and its erasure."""

from comind_pg.types.base import Result
from comind_pg.types.values import UtcTime


class Usage(Result):
    """How much a memory is used.

    Attributes:
        access: From 0 to 1. A use adds 0.1, and it fades to 37% in 14 days.
        consolidation: From 0.3 to 1. A use adds 0.05, and it never fades.
    """

    access: float
    consolidation: float
    last_used_at: UtcTime | None


class Upkeep(Result):
    """How many memories went cold, and how many expired ones were removed."""

    cooled: int
    expired: int


class Receipt(Result):
    """What an erasure took, or in a dry run would take. It holds ids and counts, and no text.

    Attributes:
        erased: The memories that you named.
        derived: The memories that went with them.
        requeued: The derived conclusions that had other sources, which a background job reads again.
        traces: The turns that lost their text.
        goals: How many goals went.
        identities: How many contexts lost their identity.
    """

    id: str | None
    at: UtcTime
    dry_run: bool
    erased: list[str]
    derived: list[str]
    requeued: list[str]
    traces: list[str]
    goals: int
    identities: int
