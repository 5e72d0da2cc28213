"""Embedding memories that are already stored, and moving a tenant to another model while it is in use."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from comind_pg.client.session import Session, log
from comind_pg.effects import Offload, Plan, Wait
from comind_pg.errors import ComindError, ConfigurationError, DatabaseError
from comind_pg.providers.embedders.embedder import Embedded, Embedder, Passages
from comind_pg.providers.embedders.faults import RateLimitedError
from comind_pg.providers.retry import RetryPolicy
from comind_pg.store.calls import Jsonb
from comind_pg.store.failures import is_lock_timeout
from comind_pg.types.transfer import OnProgress, Progress

T = TypeVar("T")

_BATCH = 64
_MOST_CATCH_UPS = 5
# How long each try may keep writers waiting behind it. Between two tries they get four times as long.
_LOCK_WAITS = RetryPolicy(retries=10, first_delay=0.1, factor=1.45, longest_delay=2)
_PAUSE_PER_WAIT = 4
# For a rate limit that does not say how long it lasts. One that does is waited for, if that is no longer than this.
_RATE_LIMIT_WAITS = RetryPolicy(retries=8, first_delay=1, longest_delay=60)
_LONGEST_RATE_LIMIT_SECONDS = 300
_HELD_UP = "an open transaction on this tenant is in the way. Run it again once that has ended: no work is lost"


@dataclass
class _Reembedding:
    embedder: Embedder
    target: dict[str, Any]
    on_progress: OnProgress | None
    embedded: int = 0
    waiting: int = 0
    total: int = 0
    rejected_passages: set[str] = field(default_factory=set)

    def advance(self, count: int, rejected: int = 0) -> None:
        self.embedded += count - rejected
        self.waiting = max(self.waiting - count, 0)
        if self.on_progress:
            self.on_progress(Progress("embedding", self.total - self.waiting, self.total))


def reembed(session: Session, *, on_progress: OnProgress | None = None) -> Plan[int]:
    """Give every memory vectors from this client's `embedder`, and return how many needed them.

    If the tenant had another model, that one serves until the switch, and reads and writes go on. A run that is cut
    short resumes where it stopped. It waits for a rate limit. A memory that the embedder rejects is set aside and not
    counted, and each later run tries it again.

    Args:
        on_progress: A function that is called with a `Progress` after each batch. It counts the work of earlier runs as
            done.

    Raises:
        NotFoundError: The tenant has stored nothing.
        ConfigurationError: This client has no embedder.
        DatabaseError: An open transaction on the tenant held up the start or the switch. No work is lost.
    """
    embedder = session.services.embedder
    if embedder is None:
        raise ConfigurationError("there is no embedder to embed with: set COMIND_EMBEDDER")
    dimensions = yield from _within_rate_limit(embedder.dimensions, {})
    target: dict[str, Any] = {"model": embedder.name, "dimensions": dimensions}
    run = _Reembedding(embedder, target, on_progress)
    session.services.written.add(session.tenant)
    yield from _retrying(session, "begin_reembedding", is_alone=True, **target)
    while (yield from _retrying(session, "sweep_for_reembedding", **target)):
        pass
    yield from _switch(session, run)
    # The last writes before the switch are found by words alone, so they come before the tidying.
    yield from _embed_backlog_now(session, run)
    yield from _drop_old_vectors(session)
    yield from _embed_backlog_now(session, run)
    if run.embedded:
        run.advance(0)
    return run.embedded


def cancel_reembedding(session: Session) -> Plan[bool]:
    """Give up an unfinished change of model, and drop the vectors that it made. Return False if there was none."""
    was_moving = yield from _retrying(session, "cancel_reembedding", is_alone=True)
    yield from _drop_old_vectors(session)
    return bool(was_moving)


def _switch(session: Session, run: _Reembedding) -> Plan[None]:
    for wait in _LOCK_WAITS.delays():
        yield from _catch_up(session, run)
        try:
            if (yield from session.rows("switch_model", wait_seconds=wait, **run.target)) == [True]:
                return
        except DatabaseError as error:
            if not is_lock_timeout(error):
                raise
        yield from Wait(wait * _PAUSE_PER_WAIT)
    raise DatabaseError(_HELD_UP)


def _catch_up(session: Session, run: _Reembedding) -> Plan[None]:
    """Each round embeds only as many memories as waited at its start, so fast writers cannot keep it going."""
    for _ in range(_MOST_CATCH_UPS):
        waited = yield from _count(session, run)
        after = None
        while run.waiting and (
            work := (yield from session.rows("texts_to_reembed", after=after, limit=_BATCH, **run.target))
        ):
            yield from _embed_batch(session, run, work)
            after = work[-1]["id"]
        if after is None or (yield from _count(session, run)) >= waited:
            return


def _embed_backlog_now(session: Session, run: _Reembedding) -> Plan[None]:
    yield from _count(session, run)
    while run.waiting and (
        work := (yield from session.rows("embedding_backlog", model=run.embedder.name, limit=_BATCH))
    ):
        yield from _embed_batch(session, run, work)


def _count(session: Session, run: _Reembedding) -> Plan[int]:
    [row] = yield from session.rows("reembedding_progress", **run.target)
    run.waiting, run.total = row["waiting"], row["total"]
    return int(row["waiting"])


def _drop_old_vectors(session: Session) -> Plan[None]:
    after = None
    while (after := (yield from _retrying(session, "drop_old_vectors", after=after))) is not None:
        pass


def _retrying(session: Session, function: str, /, *, is_alone: bool = False, **arguments: object) -> Plan[Any]:
    """Calls a function that stops waiting for its lock so that writers can pass, and retries until it gets it."""
    for wait in _LOCK_WAITS.delays():
        try:
            [result] = yield from session.rows(function, wait_seconds=wait if is_alone else None, **arguments)
            return result
        except DatabaseError as error:
            if not is_lock_timeout(error):
                raise
        yield from Wait(wait * _PAUSE_PER_WAIT)
    raise DatabaseError(_HELD_UP)


def _embed_batch(session: Session, run: _Reembedding, work: list[Any]) -> Plan[None]:
    # What was rejected before the switch comes up again after it, and is not sent twice.
    done: Passages = dict.fromkeys(run.rejected_passages)
    embedded = yield from _within_rate_limit(partial(run.embedder.accepted_documents, work, done), done)
    run.rejected_passages.update(text for text, vector in done.items() if vector is None)
    yield from _store(session, run.embedder, work, embedded)
    run.advance(len(work), rejected=sum(item["digest"] in embedded.rejected for item in work))


def _within_rate_limit(embed: Callable[[], T], done: Passages) -> Plan[T]:
    """Waits as the server asks. It gives up only when several tries in a row add nothing to `done`."""
    delays = _RATE_LIMIT_WAITS.delays()
    while True:
        count = len(done)
        try:
            return (yield from Offload(embed))
        except RateLimitedError as error:
            if len(done) > count:
                delays = _RATE_LIMIT_WAITS.delays()
            delay = next(delays, None)
            seconds = error.seconds or delay or 0
            if delay is None or seconds > _LONGEST_RATE_LIMIT_SECONDS:
                raise
            log.info("Waiting %g s, since the embedder limits its rate: %s", seconds, error)
        yield from Wait(seconds)


def _store(session: Session, embedder: Embedder, work: list[Any], embedded: Embedded) -> Plan[None]:
    yield from session.rows(
        "store_vectors",
        ids=[item["id"] for item in work],
        model=embedder.name,
        vectors=Jsonb(embedded.vectors),
        rejected=embedded.rejected or None,
    )


def embed_cues(session: Session) -> Plan[None]:
    """Embeds new goals and identity texts at once, without the engine, since they must steer the next recall."""

    def attempt(embedder: Embedder | None) -> Plan[None]:
        if embedder and (work := (yield from session.rows("embedding_backlog", model=embedder.name, limit=0))):
            embedded = yield from Offload(partial(embedder.accepted_documents, work))
            yield from _store(session, embedder, work, embedded)

    try:
        yield from session.with_embedder(attempt)
    except ComindError as error:
        # The caller's own write has succeeded, and must not be reported as failed.
        log.warning("Some texts are found by words alone until they can be embedded: %s", error)
