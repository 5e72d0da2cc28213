"""Embedding memories that are already stored."""

from collections.abc import Callable
from functools import partial
from typing import Any

from comind_pg.client.base import TenantOperations, log
from comind_pg.client.embedding import Embedder
from comind_pg.client.plans import operation
from comind_pg.effects import Plan, offload
from comind_pg.errors import ComindError, ConfigurationError, DatabaseError
from comind_pg.store.calls import Jsonb

_MOST_SWEEPS = 20


class ReembeddingOperations(TenantOperations):
    @operation
    def reembed(self, *, on_progress: Callable[[int], object] | None = None) -> Plan[int]:
        """Give every memory vectors from this client's embedder, and return how many needed them.

        If the tenant used another embedder, that one serves until the last vector is stored. A run
        that is cut short resumes where it stopped.
        """
        embedder = self._services.embedder
        if embedder is None:
            raise ConfigurationError("there is no embedder to embed with: set COMIND_EMBEDDER")
        target = {"model": embedder.name, "dimensions": (yield from offload(embedder.dimensions))}
        self._services.written.add(self._tenant)
        done = 0
        # Another sweep picks up what was written during the last one.
        for _ in range(_MOST_SWEEPS):
            after = None
            while work := (yield from self._rows("texts_to_reembed", after=after, **target)):
                yield from self._embed_stored(embedder, work)
                after, done = work[-1]["id"], done + len(work)
                if on_progress:
                    on_progress(done)
            if (yield from self._rows("switch_model", **target)) == [True]:
                return done
        raise DatabaseError("memories arrive faster than they can be embedded again: pause the writers")

    def _embed_stored(self, embedder: Embedder, work: list[Any]) -> Plan[None]:
        vectors = yield from offload(partial(embedder.documents, work))
        ids = [item["id"] for item in work]
        yield from self._rows("store_vectors", ids=ids, model=embedder.name, vectors=Jsonb(vectors))

    def _embed_cues(self) -> Plan[None]:
        """The lens's new texts must steer the very next recall, so they do not wait for the engine."""
        if (embedder := self._services.embedder) is None:
            return
        try:
            if work := (yield from self._rows("embedding_backlog", model=embedder.name, limit=0)):
                yield from self._embed_stored(embedder, work)
        except ComindError as error:
            # The caller's own write has succeeded, and must not be reported as failed.
            log.warning("Some texts are found by words alone until they can be embedded: %s", error)
