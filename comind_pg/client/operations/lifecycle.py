"""Use, tiers and erasure."""

from comind_pg.client.session import Session
from comind_pg.effects import Plan
from comind_pg.types.lifecycle import Receipt, Upkeep, Usage
from comind_pg.types.memory import Memory
from comind_pg.types.values import Id, Ids, Label, Moment, Name, Number, Text


def reinforce(session: Session, ids: Ids, *, strength: Number | None = None, at: Moment | None = None) -> Plan[int]:
    """Record that these memories were of use, and return how many still exist. `strength` scales it down from 1."""
    [count] = yield from session.write("reinforce", ids=ids, strength=strength, at=at)
    return int(count)


def usage_of(session: Session, id: Id, *, now: Moment | None = None) -> Plan[Usage]:
    """A memory's use scores, faded to `now`."""
    return (yield from session.one(Usage, "usage_of", id=id, now=now))


def set_tier(session: Session, id: Id, tier: Text, *, reason: Text | None = None) -> Plan[Memory]:
    """Move a memory to the hot, warm, cold or canonical tier, where that move is legal."""
    return (yield from session.write_one(Memory, "set_tier", id=id, tier=tier, reason=reason))


def forget(
    session: Session,
    ids: Ids | None = None,
    *,
    context: Name | None = None,
    thread: Label | None = None,
    everything: bool = False,
    dry_run: bool = False,
) -> Plan[Receipt]:
    """Erase one scope, and all that was derived from it.

    The scope is one id or several, a thread (of `context`), a context with those below it, or everything.
    """
    scope = {"ids": ids, "context": context, "thread": thread, "everything": everything}
    if dry_run:
        return (yield from session.one(Receipt, "forget", dry_run=True, **scope))
    return (yield from session.write_one(Receipt, "forget", **scope))


def maintain(session: Session, *, now: Moment | None = None) -> Plan[Upkeep]:
    """Move long-disused memories to the cold tier, and remove expired ones, without waiting for the engine."""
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
    return Upkeep(cooled=cooled, expired=expired)
