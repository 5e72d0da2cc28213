"""The owner's hold on the background jobs."""

from comind_pg.client.driver import operation
from comind_pg.client.session import TenantOperations
from comind_pg.effects import Plan
from comind_pg.types.lifecycle import Upkeep
from comind_pg.types.values import Limit, Moment


class UpkeepOperations(TenantOperations):
    @operation
    def maintain(self, *, now: Moment | None = None) -> Plan[Upkeep]:
        """Move long-disused memories to the cold tier, and remove expired ones, without waiting for the engine."""
        cooling = self._call("cool", now=now, cold_after_days=self._services.settings.cold_after_days)
        cooled = expired = 0
        while (step := (yield from self._write([cooling]))[0])["examined"]:
            cooled += step["cooled"]
        while any((step := (yield from self._write([self._call("expire", now=now)]))[0]).values()):
            expired += step["memories"]
        return Upkeep(cooled=cooled, expired=expired)

    @operation
    def resume(self) -> Plan[bool]:
        """End degraded mode, and put back in line the work that was set aside. False if there was neither."""
        [has_resumed] = yield from self._write([self._call("resume")])
        return bool(has_resumed)

    @operation
    def set_spend_cap(self, daily_tokens: Limit | None) -> Plan[None]:
        """The most tokens that background jobs may spend on this tenant in a UTC day. None restores the setting."""
        yield from self._write([self._call("set_spend_cap", daily_tokens=daily_tokens)])
