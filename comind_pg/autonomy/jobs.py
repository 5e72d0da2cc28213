"""What each background job does with one tenant. Each run takes one batch."""

from functools import partial

from comind_pg.autonomy.cycle import JobOutcome, JobRun
from comind_pg.autonomy.episodes import Episode, draw
from comind_pg.client.operations.audit import PAGE, AuditOperations
from comind_pg.client.session import Services
from comind_pg.effects import Plan
from comind_pg.errors import DatabaseError, EmbedderMismatchError
from comind_pg.providers.embedders.embedder import Embedder
from comind_pg.store.calls import Jsonb
from comind_pg.store.failures import is_lock_timeout

_BATCH = 200
_EMBEDDING_BATCH = 64
_PAUSES_SECONDS = (0.1, 0.2, 0.5, 1)


class Job(AuditOperations):
    def __init__(self, run: JobRun, services: Services) -> None:
        super().__init__(run.tenant, services)
        self._run = run
        self._limit = run.limit or _BATCH

    def perform(self) -> Plan[JobOutcome]:
        now, limit, settings = self._run.now, self._limit, self._services.settings
        match self._run.job:
            case "seal":
                return "more" if (yield from self._seal_some()) >= PAGE else "done"
            case "embed":
                try:
                    return (yield from self._with_embedder(self._embed_backlog))
                except EmbedderMismatchError:
                    # The tenant has switched models under this process, which must not degrade it.
                    return "waiting"
            case "summarise" | "distil":
                return (yield from self._finish_episode())
            case "fold":
                [count] = yield from self._rows("fold_counters", limit=limit)
                return "more" if count >= limit else "done"
            case "cool":
                [row] = yield from self._rows("cool", now=now, cold_after_days=settings.cold_after_days, limit=limit)
                count = row["examined"]
            case "expire":
                [row] = yield from self._rows("expire", now=now, limit=limit)
                count = row["memories"] + row["branches"]
            case "archive":
                days = settings.trace_retention_days
                [count] = yield from self._rows("archive_traces", retention_days=days, now=now, limit=limit)
            case "consolidate":
                [row] = yield from self._rows("consolidate", limit=limit)
                count = row["memories"]
            case "learn":
                [count] = yield from self._rows("learn", limit=limit)
        # These jobs pass over what another transaction holds.
        return "more" if count >= limit else "done" if count else "waiting"

    def _embed_backlog(self, embedder: Embedder | None) -> Plan[JobOutcome]:
        limit = min(self._limit, _EMBEDDING_BATCH)
        if embedder is None or not (
            work := (yield from self._rows("embedding_backlog", model=embedder.name, limit=limit))
        ):
            return "waiting"
        vectors = yield from self._run.lease.result_of(partial(embedder.documents, work))
        ids = [item["id"] for item in work]
        yield from self._store("finish_embedding", ids=ids, model=embedder.name, vectors=Jsonb(vectors))
        return "more" if len(work) >= limit else "done"

    def _finish_episode(self) -> Plan[JobOutcome]:
        if (episode_id := self._run.episode_id) is None:
            return "done"
        episode = yield from self._one(Episode, "episode", id=episode_id)
        if (artifacts := (yield from draw(episode, self._run, self._services.agent))) is None:
            return "capped"
        # The embed job gives them their vectors, in whichever process has the tenant's embedder.
        yield from self._store(
            "finish_episode",
            id=episode_id,
            shown=[note.id for note in episode.notes + episode.known],
            artifacts=Jsonb([artifact.model_dump(mode="json") for artifact in artifacts]),
        )
        return "more"

    def _store(self, function: str, **arguments: object) -> Plan[None]:
        """A job gives way to any writer, but what a model has made is worth a few more tries."""
        for pause in (*_PAUSES_SECONDS, None):
            try:
                yield from self._rows(function, **arguments)
                return
            except DatabaseError as error:
                if pause is None or not is_lock_timeout(error):
                    raise
            yield from self._run.lease.wait(pause)
