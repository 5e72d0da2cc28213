"""Every background job. A run of one takes one batch of one tenant's work, and says how that went.

docs/development.md has the recipe for a new job.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from comind_pg.autonomy.episodes import Episode, read_episode
from comind_pg.autonomy.runs import JobOutcome, JobRun
from comind_pg.client.operations import retention
from comind_pg.client.operations.audit import PAGE, seal_batch
from comind_pg.client.operations.costs import counted
from comind_pg.client.session import EmbeddedWrite, Session
from comind_pg.effects import Plan
from comind_pg.errors import DatabaseError, EmbedderMismatchError
from comind_pg.providers.embedders.embedder import Embedder
from comind_pg.providers.retry import RetryPolicy
from comind_pg.store.calls import Jsonb, Query
from comind_pg.store.failures import is_lock_timeout

_EMBEDDING_BATCH = 64
# Writers wait while these are made, so a transaction makes few.
_CHANGES_PER_CONSOLIDATION = 5
_LOCK_RETRY = RetryPolicy(retries=4, first_delay=0.125)
# About as much work as one write, for each of the jobs whose locks a writer may need.
_COOLED_PER_STEP = 10
_EXPIRED_PER_STEP = 20
_LEARNT_PER_STEP = 1


def _outcome_of_batch(count: int, run: JobRun) -> JobOutcome:
    """For a job that skips rows that another transaction has locked. Work was due, so none done means waiting."""
    if count >= run.limit:
        return "more"
    return "done" if count else "waiting"


def _in_steps(step: Callable[[int], Plan[int]], size: int, run: JobRun) -> Plan[JobOutcome]:
    """Does a batch in short transactions, so that writers pass between them. `step` takes a limit and gives a count."""
    done = 0
    while done < run.limit:
        limit = min(size, run.limit - done)
        count = yield from step(limit)
        done += count
        if count < limit:
            break
    return _outcome_of_batch(done, run)


def _store_result(run: JobRun, store: Callable[[], Plan[object]]) -> Plan[None]:
    """A job gives way to any writer, but what a model has made is worth a few retries."""
    for delay in _LOCK_RETRY.delays():
        try:
            yield from store()
            return
        except DatabaseError as error:
            if not is_lock_timeout(error):
                raise
        yield from run.lease.wait(delay)
    yield from store()


def seal(session: Session, run: JobRun) -> Plan[JobOutcome]:
    count = yield from seal_batch(session)
    return "more" if count >= PAGE else "done"


def embed(session: Session, run: JobRun) -> Plan[JobOutcome]:
    def attempt(embedder: Embedder | None) -> Plan[JobOutcome]:
        if embedder is None:
            return "waiting"
        limit = min(run.limit, _EMBEDDING_BATCH)
        work = yield from session.rows("embedding_backlog", model=embedder.name, limit=limit)
        if not work:
            return "waiting"
        embedded = yield from run.lease.result_of(partial(embedder.accepted_documents, work))
        store = partial(
            session.rows,
            "finish_embedding",
            ids=[item["id"] for item in work],
            model=embedder.name,
            vectors=Jsonb(embedded.vectors),
            rejected=embedded.rejected or None,
        )
        yield from _store_result(run, store)
        return "more" if len(work) >= limit else "done"

    try:
        return (yield from session.with_embedder(attempt))
    except EmbedderMismatchError:
        # The tenant has switched models under this process, which must not degrade it.
        return "waiting"


def fold(session: Session, run: JobRun) -> Plan[JobOutcome]:
    [count] = yield from session.rows("fold_counters", limit=run.limit)
    return "more" if count >= run.limit else "done"


def cool(session: Session, run: JobRun) -> Plan[JobOutcome]:
    def step(limit: int) -> Plan[int]:
        days = session.services.settings.cold_after_days
        [batch] = yield from session.rows("cool", now=run.now, cold_after_days=days, limit=limit)
        return int(batch["examined"])

    return (yield from _in_steps(step, _COOLED_PER_STEP, run))


def expire(session: Session, run: JobRun) -> Plan[JobOutcome]:
    def step(limit: int) -> Plan[int]:
        [batch] = yield from session.rows("expire", now=run.now, limit=limit)
        return int(batch["memories"] + batch["branches"])

    return (yield from _in_steps(step, _EXPIRED_PER_STEP, run))


def age(session: Session, run: JobRun) -> Plan[JobOutcome]:
    [has_more] = yield from session.rows("age", now=run.now, limit=min(run.limit, retention.BATCH))
    return "more" if has_more else "done"


def archive(session: Session, run: JobRun) -> Plan[JobOutcome]:
    days = session.services.settings.trace_retention_days
    [count] = yield from session.rows("archive_traces", retention_days=days, now=run.now, limit=run.limit)
    return _outcome_of_batch(count, run)


def consolidate(session: Session, run: JobRun) -> Plan[JobOutcome]:
    [batch] = yield from session.rows("consolidate", limit=run.limit, max_changes=_CHANGES_PER_CONSOLIDATION)
    return "more" if batch["has_more"] else _outcome_of_batch(batch["memories"], run)


def learn(session: Session, run: JobRun) -> Plan[JobOutcome]:
    def step(limit: int) -> Plan[int]:
        [count] = yield from session.rows("learn", limit=limit)
        return int(count)

    return (yield from _in_steps(step, _LEARNT_PER_STEP, run))


def finish_episode(session: Session, run: JobRun) -> Plan[JobOutcome]:
    """Summarises an episode, or extracts conclusions from it."""
    if run.episode_id is None:
        return "done"
    episode = yield from session.one(Episode, "episode", id=run.episode_id)
    reading = read_episode(episode, run, session)
    ids = [note.id for note in episode.notes]
    origin = "wait" if run.is_waited_for else run.job
    artifacts = yield from counted(reading, session, origin=origin, context=episode.context, shown=ids)
    if artifacts is None:
        return "capped"
    finish = session.call(
        "finish_episode",
        id=run.episode_id,
        shown=[note.id for note in episode.notes + episode.earlier + episode.known],
        artifacts=Jsonb([artifact.model_dump(mode="json") for artifact in artifacts]),
    )
    texts = [{"content": artifact.content} for artifact in artifacts if not artifact.rejected]
    if run.is_waited_for and texts:
        write = EmbeddedWrite(write=finish, texts=session.call("texts_to_embed", memories=Jsonb(texts)))
        yield from _store_result(run, partial(session.write_embedded, write))
    else:
        # The embed job gives them their vectors, in whichever process has the tenant's embedder.
        yield from _store_result(run, Query([finish]).__iter__)
    return "more"


@dataclass(frozen=True)
class Job:
    perform: Callable[[Session, JobRun], Plan[JobOutcome]]
    # It may wait on a model, so it runs on a thread of its own, where it delays no quick job.
    is_slow: bool = False
    needs_embedder: bool = False
    needs_llm: bool = False


# By the names that SQL knows them by.
JOBS = {
    "seal": Job(seal),
    "embed": Job(embed, is_slow=True, needs_embedder=True),
    "fold": Job(fold),
    "cool": Job(cool),
    "expire": Job(expire),
    "age": Job(age),
    "archive": Job(archive),
    "consolidate": Job(consolidate),
    "learn": Job(learn),
    "summarise": Job(finish_episode, is_slow=True),
    "distil": Job(finish_episode, is_slow=True, needs_llm=True),
}


def runnable_jobs(*, has_embedder: bool, has_llm: bool) -> list[str]:
    """The jobs that a process with these providers can take."""
    return [
        name
        for name, job in JOBS.items()
        if (has_embedder or not job.needs_embedder) and (has_llm or not job.needs_llm)
    ]
