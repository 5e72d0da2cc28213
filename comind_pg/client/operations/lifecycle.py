"""Use, tiers and erasure."""

from comind_pg.client.driver import operation
from comind_pg.client.session import TenantOperations
from comind_pg.effects import Plan
from comind_pg.types.lifecycle import Receipt, Usage
from comind_pg.types.memory import Memory
from comind_pg.types.values import Id, Ids, Label, Moment, Name, Number, Text


class LifecycleOperations(TenantOperations):
    @operation
    def reinforce(self, ids: Ids, *, strength: Number | None = None, at: Moment | None = None) -> Plan[int]:
        """Record that these memories were of use, and return how many still exist. `strength` scales it down from 1."""
        [count] = yield from self._write([self._call("reinforce", ids=ids, strength=strength, at=at)])
        return int(count)

    @operation
    def usage_of(self, id: Id, *, now: Moment | None = None) -> Plan[Usage]:
        """A memory's use scores, faded to `now`."""
        return (yield from self._one(Usage, "usage_of", id=id, now=now))

    @operation
    def set_tier(self, id: Id, tier: Text, *, reason: Text | None = None) -> Plan[Memory]:
        """Move a memory to the hot, warm, cold or canonical tier, where that move is legal."""
        return (yield from self._write_one(Memory, "set_tier", id=id, tier=tier, reason=reason))

    @operation
    def forget(
        self,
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
            return (yield from self._one(Receipt, "forget", dry_run=True, **scope))
        return (yield from self._write_one(Receipt, "forget", **scope))
