"""The life of a memory: its use, its cooling and its erasure."""

from typing import Any, Literal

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
    """How many memories went cold, how many expired ones were removed, and how many aged out."""

    cooled: int
    expired: int
    aged: int = 0


class RetentionPolicy(Result):
    """How long the memories of a context, and of those below it, are kept.

    Attributes:
        keep: What stays whatever its age: any of "hot", "canonical" and "conclusions".
    """

    context: str
    days: float
    keep: list[str]


class ErasureReason(Result):
    """Why one thing went in an erasure.

    Attributes:
        id: The memory, the tool call or the turn. An anchor has the id of the reply that wrote it.
        kind: What it is. A `trace` and a `tool_call` lose text, and keep their figures.
        reason: It was `named`; it is the `source` of a named conclusion; it is the `reply` to an erased message; it was
            `derived` from an erased memory; its turn `cited` one; it `repeated` the words of one; it was written after
            one was `shown`; it held a `copy`; or it `aged` out.
        cause: The erased memory that led to it, where there is just one.
    """

    id: str
    kind: Literal["memory", "tool_call", "anchor", "trace"]
    reason: Literal["named", "source", "reply", "derived", "cited", "repeated", "shown", "copy", "aged"]
    cause: str | None


class Receipt(Result):
    """What an erasure took, or in a dry run would take. It holds ids and counts, and no text.

    Attributes:
        erased: The memories that you named.
        derived: The memories that went with them.
        requeued: The derived conclusions that had other sources, which a background job reads again.
        traces: The turns that lost text, which for most is only their copy of an erased memory.
        goals: How many goals went.
        identities: How many contexts lost their identity.
        reasons: Why each thing went.
        sources: The messages that stay, of those in an erased conclusion's own context that it was drawn from. They
            may still state it. Naming that conclusion with `sources=True` takes its words from them.
        redacted: The messages that lost such words, and kept the rest.
        stubs: Of the memories that aged out, those that stay with no text, because a conclusion cites them.
        shared_sources: An erased conclusion's sources in the contexts above it. Even `sources=True` leaves them alone.
        keys: How many keys of the HTTP API were revoked, because their context went.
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
    reasons: list[ErasureReason] = []
    sources: list[str] = []
    redacted: list[str] = []
    stubs: list[str] = []
    shared_sources: list[str] = []
    keys: int = 0


def one_receipt(batches: list[dict[str, Any]]) -> Receipt:
    """The receipts of an erasure's batches, as one. It has the first id among them."""
    receipt = dict(batches[-1])
    receipt["id"] = next((batch["id"] for batch in batches if batch["id"]), None)
    for field in ("erased", "derived", "traces", "redacted", "requeued", "stubs"):
        receipt[field] = sorted({id for batch in batches for id in batch[field]})
    # A message that one batch left, a later one may have taken.
    gone = {*receipt["erased"], *receipt["derived"]}
    for field in ("sources", "shared_sources"):
        receipt[field] = sorted({id for batch in batches for id in batch[field]} - gone)
    receipt["reasons"] = list({(why["kind"], why["id"]): why for batch in batches for why in batch["reasons"]}.values())
    return Receipt.model_validate(receipt)
