"""Embedding memories that are already stored, and moving a tenant to another model while it is in use."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from comind_pg.client.driver import operation
from comind_pg.client.session import TenantOperations, log
from comind_pg.effects import Plan, Wait, offload
from comind_pg.errors import ComindError, ConfigurationError, DatabaseError
from comind_pg.providers.embedders.embedder import Embedder
from comind_pg.store.calls import Jsonb
from comind_pg.store.failures import is_lock_timeout
from comind_pg.types.transfer import OnProgress, Progress

_BATCH = 64
_MOST_CATCH_UPS = 5
# How long each try may keep writers waiting behind it. Between two tries they get four times as long.
_WAITS_SECONDS = (0.1, 0.1, 0.2, 0.2, 0.5, 0.5, 1, 1, 2, 2)
_PAUSE_PER_WAIT = 4
_HELD_UP = "an open transaction on this tenant is in the way. Run it again once that has ended: no work is lost"


@dataclass
class _Run:
    embedder: Embedder
    target: dict[str, Any]
    on_progress: OnProgress | None
    embedded: int = 0
    waiting: int = 0
    total: int = 0

    def advance(self, count: int) -> None:
        self.embedded += count
        self.waiting = max(self.waiting - count, 0)
        if self.on_progress:
            self.on_progress(Progress("embedding", self.total - self.waiting, self.total))


class ReembeddingOperations(TenantOperations):
    @operation
    def reembed(self, *, on_progress: OnProgress | None = None) -> Plan[int]:
        """Give every memory vectors from this client's `embedder`, and return how many needed them.

        If the tenant had another model, that one serves until the switch, and reads and writes go on. A run that is
        cut short resumes where it stopped. `on_progress` counts the work of earlier runs as done.
        A tenant that has stored nothing raises `NotFoundError`.
        """
        embedder = self._services.embedder
        if embedder is None:
            raise ConfigurationError("there is no embedder to embed with: set COMIND_EMBEDDER")
        target: dict[str, Any] = {"model": embedder.name, "dimensions": (yield from offload(embedder.dimensions))}
        run = _Run(embedder, target, on_progress)
        self._services.written.add(self._tenant)
        yield from self._patiently("begin_reembedding", is_alone=True, **target)
        while (yield from self._patiently("sweep_for_reembedding", **target)):
            pass
        yield from self._switch(run)
        # The last writes before the switch are found by words alone, so they come before the tidying.
        yield from self._embed_backlog_now(run)
        yield from self._drop_old_vectors()
        yield from self._embed_backlog_now(run)
        if run.embedded:
            run.advance(0)
        return run.embedded

    @operation
    def cancel_reembedding(self) -> Plan[bool]:
        """Give up an unfinished change of model, and drop the vectors that it made. False if there was none."""
        was_moving = yield from self._patiently("cancel_reembedding", is_alone=True)
        yield from self._drop_old_vectors()
        return bool(was_moving)

    def _switch(self, run: _Run) -> Plan[None]:
        for wait in _WAITS_SECONDS:
            yield from self._catch_up(run)
            try:
                if (yield from self._rows("switch_model", wait_seconds=wait, **run.target)) == [True]:
                    return
            except DatabaseError as error:
                if not is_lock_timeout(error):
                    raise
            yield Wait(wait * _PAUSE_PER_WAIT)
        raise DatabaseError(_HELD_UP)

    def _catch_up(self, run: _Run) -> Plan[None]:
        """Each round takes as many as waited at its start, so writers that are faster cannot keep it going."""
        for _ in range(_MOST_CATCH_UPS):
            waited, after = (yield from self._count(run)), None
            while run.waiting and (
                work := (yield from self._rows("texts_to_reembed", after=after, limit=_BATCH, **run.target))
            ):
                yield from self._embed_stored(run.embedder, work)
                after = work[-1]["id"]
                run.advance(len(work))
            if after is None or (yield from self._count(run)) >= waited:
                return

    def _embed_backlog_now(self, run: _Run) -> Plan[None]:
        yield from self._count(run)
        while run.waiting and (
            work := (yield from self._rows("embedding_backlog", model=run.embedder.name, limit=_BATCH))
        ):
            yield from self._embed_stored(run.embedder, work)
            run.advance(len(work))

    def _count(self, run: _Run) -> Plan[int]:
        [row] = yield from self._rows("reembedding_progress", **run.target)
        run.waiting, run.total = row["waiting"], row["total"]
        return int(row["waiting"])

    def _drop_old_vectors(self) -> Plan[None]:
        after = None
        while (after := (yield from self._patiently("drop_old_vectors", after=after))) is not None:
            pass

    def _patiently(self, function: str, /, *, is_alone: bool = False, **arguments: object) -> Plan[Any]:
        """For a function that gives way to writers."""
        for wait in _WAITS_SECONDS:
            try:
                [result] = yield from self._rows(function, wait_seconds=wait if is_alone else None, **arguments)
                return result
            except DatabaseError as error:
                if not is_lock_timeout(error):
                    raise
            yield Wait(wait * _PAUSE_PER_WAIT)
        raise DatabaseError(_HELD_UP)

    def _embed_stored(self, embedder: Embedder, work: list[Any]) -> Plan[None]:
        vectors = yield from offload(partial(embedder.documents, work))
        ids = [item["id"] for item in work]
        yield from self._rows("store_vectors", ids=ids, model=embedder.name, vectors=Jsonb(vectors))

    def _embed_cues(self) -> Plan[None]:
        """The lens's new texts must steer the very next recall, so they do not wait for the engine."""

        def attempt(embedder: Embedder | None) -> Plan[None]:
            if embedder and (work := (yield from self._rows("embedding_backlog", model=embedder.name, limit=0))):
                yield from self._embed_stored(embedder, work)

        try:
            yield from self._with_embedder(attempt)
        except ComindError as error:
            # The caller's own write has succeeded, and must not be reported as failed.
            log.warning("Some texts are found by words alone until they can be embedded: %s", error)
