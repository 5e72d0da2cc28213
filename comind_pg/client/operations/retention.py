"""Retention policies."""

from typing import Any

from comind_pg.client.session import Session
from comind_pg.effects import Plan
from comind_pg.store.calls import Jsonb
from comind_pg.types.lifecycle import Receipt, RetentionPolicy, one_receipt
from comind_pg.types.values import Duration, Moment, Name, Texts

# A batch holds its memories until it commits, so it is kept to about the time of a write.
BATCH = 50


def set_retention(
    session: Session,
    days: Duration | None,
    *,
    context: Name = "",
    keep: Texts = ("hot", "canonical", "conclusions"),
    dry_run: bool = False,
    now: Moment | None = None,
) -> Plan[Receipt | None]:
    """Have memories age out after so many days. A background job starts on it at once, so try a dry run first.

    Age counts from the later of a memory's time and its arrival. Replies and conclusions that are newer stay.

    Args:
        days: How long a memory is kept, which may be a fraction. None removes this context's policy.
        context: The policy covers this context and those below it, unless they have a deeper one. The default is the
            whole tenant.
        keep: What stays whatever its age: any of "hot", "canonical" and "conclusions", which are those in force.
        dry_run: Change nothing, and return the receipt of what would then age out in this context and below it.
        now: The time at which a dry run judges age. The default is the present.

    Returns:
        The receipt of a dry run, and otherwise None.

    Example:
        assert mind.set_retention(90, context="visitors", dry_run=True).erased == []
        mind.set_retention(90, context="visitors")
    """
    asked: dict[str, object] = {"days": days, "context": context, "keep": list(keep), "now": now}
    if dry_run:
        return (yield from session.one(Receipt, "set_retention", dry_run=True, **asked))
    yield from session.write("set_retention", **asked)
    return None


def retention_policies(session: Session) -> Plan[list[RetentionPolicy]]:
    """List the tenant's retention policies, in the order of their contexts."""
    return (yield from session.all(RetentionPolicy, "retention_policies"))


def apply_retention(session: Session, *, dry_run: bool = False, now: Moment | None = None) -> Plan[Receipt]:
    """Age out what is past its retention, in batches, without waiting for the background job.

    It passes over a memory that an open transaction or a running turn holds.

    Args:
        dry_run: Return the receipt of what would go, and remove nothing.
        now: The time at which age is judged. The default is the present.
    """
    if dry_run:
        [whole] = yield from session.rows("apply_retention", dry_run=True, now=now)
        return Receipt.model_validate(whole["receipt"])
    receipts: list[dict[str, Any]] = []
    after = None
    while not receipts or after is not None:
        [batch] = yield from session.write("apply_retention", now=now, limit=BATCH, after=after)
        receipts.append(batch["receipt"])
        after = None if batch["next"] is None else Jsonb(batch["next"])
    return one_receipt(receipts)
