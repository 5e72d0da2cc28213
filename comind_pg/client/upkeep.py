"""The owner's hold on the background jobs."""

from collections.abc import Sequence
from typing import Any, TypeVar

from comind_pg.client.auditing import AuditOperations
from comind_pg.client.embedding import Embedder
from comind_pg.client.plans import operation
from comind_pg.client.reembedding import ReembeddingOperations
from comind_pg.effects import Plan
from comind_pg.models.mind import Upkeep
from comind_pg.models.values import Moment, Result
from comind_pg.store.calls import Call

R = TypeVar("R", bound=Result)


class UpkeepOperations(AuditOperations, ReembeddingOperations):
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
    def set_spend_cap(self, daily_tokens: int | None) -> Plan[None]:
        """The most tokens that background jobs may spend on this tenant in a UTC day. None restores the setting."""
        yield from self._write([self._call("set_spend_cap", daily_tokens=daily_tokens)])

    def _write(self, calls: Sequence[Call]) -> Plan[list[Any]]:
        rows: list[Any] = yield calls
        self._services.written.add(self._tenant)
        return rows

    def _write_embedded(self, *writes: tuple[Call, Call]) -> Plan[list[Any]]:
        """Each is a write, and the call that gives its texts. All are embedded first: no transaction waits for that."""

        def attempt(embedder: Embedder | None) -> Plan[list[Any]]:
            calls = []
            for write, asking in writes:
                calls.append((yield from self._embedded(embedder, write, asking)))
            return (yield from self._write(calls))

        return (yield from self._with_embedder(attempt))

    def _write_one(self, kind: type[R], function: str, /, **arguments: object) -> Plan[R]:
        [row] = yield from self._write([self._call(function, **arguments)])
        return kind.model_validate(row)
