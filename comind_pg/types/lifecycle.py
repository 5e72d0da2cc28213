"""The life of a memory: its use, its cooling and its erasure."""

from comind_pg.types.base import Result
from comind_pg.types.values import UtcTime


class Usage(Result):
    """How much a memory is used: `access` is fast and fades, `consolidation` is slow and stays."""

    access: float
    consolidation: float
    last_used_at: UtcTime | None


class Upkeep(Result):
    """How many memories went cold, and how many expired ones were removed."""

    cooled: int
    expired: int


class Receipt(Result):
    """What an erasure took, or in a dry run would take. It holds ids and counts, and no text."""

    id: str | None
    at: UtcTime
    dry_run: bool
    erased: list[str]
    derived: list[str]
    requeued: list[str]
    traces: list[str]
    goals: int
    identities: int
