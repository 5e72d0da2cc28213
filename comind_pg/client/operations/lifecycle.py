"""Use, tiers and erasure."""

from typing import Any, Literal

from comind_pg.client.operations.retention import apply_retention
from comind_pg.client.session import Session
from comind_pg.effects import Plan
from comind_pg.types.lifecycle import Receipt, Upkeep, Usage, one_receipt
from comind_pg.types.memory import Memory
from comind_pg.types.values import Duration, Id, Ids, Label, Moment, Name, Number, Text

_ERASURE_BATCH = 1000


def reinforce(session: Session, ids: Ids, *, strength: Number | None = None, at: Moment | None = None) -> Plan[int]:
    """Record that memories were of use, so that they stay warm and rank a little higher.

    Args:
        ids: One memory or several. One that has been erased meanwhile is passed over.
        strength: How much of a full use it was, from 0 to 1. The default is 1. From 0.5 up, it warms a cold memory.
        at: When they were used. The default is now.

    Returns:
        How many of the memories still exist.
    """
    [count] = yield from session.write("reinforce", ids=ids, strength=strength, at=at)
    return int(count)


def usage_of(session: Session, id: Id, *, now: Moment | None = None) -> Plan[Usage]:
    """Read a memory's use scores.

    Args:
        id: The memory.
        now: The time to which `access` has faded. The default is the present.
    """
    return (yield from session.one(Usage, "usage_of", id=id, now=now))


def set_tier(session: Session, id: Id, tier: Text, *, reason: Text | None = None) -> Plan[Memory]:
    """Move a memory to another tier.

    Args:
        id: The memory to move.
        tier: "hot", "warm", "cold" or "canonical". A warm memory can go to any of them, a hot one to warm or canonical,
            and the others only to warm.
        reason: A note for the audit log, of up to 4,096 bytes. The default is "asked by the owner".

    Raises:
        InvalidInputError: The move is not allowed. Constraints, live keyed facts and open tasks never go cold.
    """
    return (yield from session.write_one(Memory, "set_tier", id=id, tier=tier, reason=reason))


def forget(
    session: Session,
    ids: Ids | None = None,
    *,
    context: Name | None = None,
    thread: Label | None = None,
    everything: bool = False,
    dry_run: bool = False,
    reach: Literal["used", "shown"] = "used",
    sources: bool = False,
    wait: Duration = 5,
    identity: bool = False,
    until: Moment | None = None,
) -> Plan[Receipt]:
    """Erase one scope, with its copies and what was made from it. This cannot be undone, so try a dry run first.

    The scope is some ids, a thread, a context or everything. With each memory go the conclusions that cite it, the
    reply to it, and any other reply or tool call that was shown it and used it. A thread or a context of over a
    thousand memories goes in several transactions, so if the call fails, call it again to finish.

    Args:
        ids: One memory or goal, or several. Any memories that were merged with them go too.
        context: Erase the memories, turns, goals and identities of this context and those below it. With a `thread`, it
            only says where that thread is.
        thread: Erase the memories and turns of this thread.
        everything: Erase all of those in the tenant, with its settings (but for the spend cap) and its applied
            recommendations.
        dry_run: Return the receipt of what would go, and erase nothing.
        reach: "shown" also takes all that a turn wrote after it was shown the memory, whether it used it or not, and
            so on from there. That covers paraphrases, and can take much that is unrelated.
        sources: For conclusions named in `ids`, also take from their source messages the words that they were drawn
            from. The rest of each message stays, and so do its other conclusions. A source in a context above the
            conclusion's is shared with others, and is left alone.
        wait: The most seconds to wait for open transactions that hold a context or a memory that the erasure reaches.
        identity: Erase only the context's own identity, in all its versions. With no context, that is the root's.
        until: Take only the memories of the context, the thread or everything whose own time is before this. Nothing
            newer goes, even if it used them, and goals, identities and settings stay. It is no scope by itself.

    Raises:
        InvalidInputError: There is no scope or more than one, or the scope is only the root context.
        NotFoundError: The tenant has no memory or goal with one of the ids.
        DatabaseError: An open transaction was still in the way after `wait` seconds.

    Example:
        seen = mind.remember("My locker code is ZX91", context="users/bob")
        fact = mind.conclude("FACT", "Bob's locker code is ZX91", sources=[seen.id])
        assert mind.forget(seen.id, dry_run=True).derived == [fact.id]
        mind.forget(seen.id)
    """
    asked: dict[str, object] = {"ids": ids, "context": context, "thread": thread, "everything": everything}
    asked |= {"reach": reach, "sources": sources, "wait": wait, "identity": identity, "until": until}
    if dry_run:
        return (yield from session.one(Receipt, "forget", dry_run=True, **asked))
    batches: list[dict[str, Any]] = []
    while not batches or not batches[-1]["is_complete"]:
        continues = batches[0]["id"] if batches else None
        batches += yield from session.write("forget", limit=_ERASURE_BATCH, continues=continues, **asked)
    return one_receipt(batches)


def maintain(session: Session, *, now: Moment | None = None) -> Plan[Upkeep]:
    """Move long-disused memories to the cold tier, and remove what has expired or is past its retention, at once.

    Args:
        now: The time against which disuse, expiry and retention are judged. The default is the present.
    """
    cold_after_days = session.services.settings.cold_after_days
    cooled = expired = 0
    while True:
        [batch] = yield from session.write("cool", now=now, cold_after_days=cold_after_days)
        if not batch["examined"]:
            break
        cooled += batch["cooled"]
    while True:
        [batch] = yield from session.write("expire", now=now)
        if not any(batch.values()):
            break
        expired += batch["memories"]
    aged = yield from apply_retention(session, now=now)
    return Upkeep(cooled=cooled, expired=expired, aged=len(aged.erased))
