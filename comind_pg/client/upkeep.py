"""What a client does unasked, after its own writes."""

import time
from collections.abc import Sequence
from typing import Any, TypeVar

from comind_pg.client.auditing import AuditOperations
from comind_pg.client.base import log
from comind_pg.client.plans import operation
from comind_pg.client.reembedding import ReembeddingOperations
from comind_pg.effects import Plan
from comind_pg.errors import ComindError
from comind_pg.models.mind import Upkeep
from comind_pg.models.values import Moment, Result
from comind_pg.store.calls import Call

R = TypeVar("R", bound=Result)

_SECONDS_BETWEEN_ROUNDS = 10


class UpkeepOperations(AuditOperations, ReembeddingOperations):
    @operation
    def maintain(self, *, now: Moment | None = None) -> Plan[Upkeep]:
        """Move long-disused memories to the cold tier, and remove expired ones."""
        self._services.written.setdefault(self._tenant, 0)
        cooled = expired = 0
        while (step := (yield from self._maintain_some(now))).cooled or step.expired:
            cooled, expired = cooled + step.cooled, expired + step.expired
        return Upkeep(cooled=cooled, expired=expired)

    @property
    def _may_do_upkeep(self) -> bool:
        return self._services.settings.autonomy and not self._is_borrowed

    def _maintain_some(self, now: object = None) -> Plan[Upkeep]:
        days = self._services.settings.cold_after_days
        return (yield from self._one(Upkeep, "maintain", now=now, cold_after_days=days))

    def _write(self, calls: Sequence[Call]) -> Plan[list[Any]]:
        rows: list[Any] = yield calls
        written = self._services.written
        is_due = written.setdefault(self._tenant, 0) <= time.monotonic()
        if is_due and self._may_do_upkeep:
            written[self._tenant] = time.monotonic() + _SECONDS_BETWEEN_ROUNDS
            try:
                yield from self._maintain_some()
                yield from self._seal_some()
            except ComindError as error:
                # The caller's own write has succeeded, and must not be reported as failed.
                log.warning("Upkeep of tenant %r is put off: %s", self._tenant, error)
        return rows

    def _catch_up(self) -> Plan[None]:
        """For after the embedder has answered."""
        if self._may_do_upkeep:
            yield from self._embed_backlog()

    def _write_one(self, kind: type[R], function: str, /, **arguments: object) -> Plan[R]:
        [row] = yield from self._write([self._call(function, **arguments)])
        return kind.model_validate(row)
