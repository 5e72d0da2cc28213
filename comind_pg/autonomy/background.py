"""A client's engine, from the first connection to the process's exit."""

import atexit
import gc
import inspect
import threading
import weakref
from collections.abc import Callable
from datetime import datetime
from functools import partial

from comind_pg.autonomy.cycle import Worker
from comind_pg.autonomy.engine import Engine
from comind_pg.autonomy.housekeeper import Housekeeper
from comind_pg.client.driver import run
from comind_pg.client.operations.audit import seal_audit
from comind_pg.client.session import Services, Session, log
from comind_pg.errors import ComindError, ConfigurationError, DatabaseUnavailableError
from comind_pg.processes import PerProcess
from comind_pg.store.psycopg_channels import Release, SingleConnectionChannel
from comind_pg.types.jobs import Remediation, WorkReport

_STOP_SECONDS = 2
# Of one process's clients of one database, how many keep their connections when yet another is made.
_MOST_AWAKE = 8

# Those that the program has not closed. Unlike a WeakSet, this can be listed while other threads add to it.
_open: "weakref.WeakValueDictionary[int, Background]" = weakref.WeakValueDictionary()


def _check_hooks(clock: Callable[[], object] | None, on_degraded: object) -> None:
    """They run on the engine's threads, where a mistake would show only in the log."""
    for name, hook in (("clock", clock), ("on_degraded", on_degraded)):
        if hook is not None and (not callable(hook) or inspect.iscoroutinefunction(hook)):
            raise ConfigurationError(f"{name} must be a plain function, not {hook!r}")
    if clock is None:
        return
    wanted = "clock must give a datetime with a time zone, as `lambda: datetime.now(UTC)` does"
    try:
        now = clock()
    except Exception as error:
        raise ConfigurationError(f"{wanted}, but it raised {error!r}") from error
    if not isinstance(now, datetime) or now.utcoffset() is None:
        raise ConfigurationError(f"{wanted}, but it gave {now!r}")


class Background:
    """It has one connection of its own, so it never takes one of the pool's, nor restarts a stopped server."""

    def __init__(
        self,
        url: str,
        services: Services,
        *,
        clock: Callable[[], datetime] | None,
        on_degraded: Callable[[Remediation], object] | None,
    ) -> None:
        _check_hooks(clock, on_degraded)
        self._url, self._services = url, services
        self._new_channel = partial(SingleConnectionChannel, url, services.settings)
        self._channel = self._new_channel()
        self._release_pool: Release = lambda unused_seconds: None
        self._worker = Worker(services, self._channel, clock=clock, on_degraded=on_degraded)
        self._engine = PerProcess(self._new_engine)
        self._housekeeper = PerProcess(self._new_housekeeper)
        self._finishing = PerProcess(threading.Lock)
        self._is_closed = False
        _open[id(self)] = self

    def start(self, release_pool: Release) -> None:
        """Costs nothing once it runs, and starts anew in a forked child."""
        if not self._is_closed:
            self._release_pool = release_pool
            self._engine.get()
            self._housekeeper.get()

    def drain(self) -> WorkReport:
        if self._is_closed:
            raise DatabaseUnavailableError("this client has been closed")
        self._housekeeper.get()
        return self._engine.get().drain()

    def report_dropped(self) -> None:
        if housekeeper := self._housekeeper.if_made:
            housekeeper.report_dropped()

    def close(self) -> None:
        self._finish()
        if housekeeper := self._housekeeper.if_made:
            housekeeper.stop(_STOP_SECONDS)
        _open.pop(id(self), None)

    def _finish(self) -> None:
        self._is_closed = True
        if engine := self._engine.if_made:
            engine.stop(_STOP_SECONDS)
        self._channel.release()
        # So that the process does not exit under a housekeeper that is sealing.
        with self._finishing.get():
            self._seal()

    def _seal(self) -> None:
        written = self._services.written
        # The engine's connection may be held up by a lock.
        channel = self._new_channel()
        try:
            while written:
                run(seal_audit(Session(written.pop(), self._services, channel)), channel)
        except ComindError as error:
            written.clear()
            log.warning("Audit events are left unsealed: %s", error)
        finally:
            channel.release()

    def _release(self, unused_seconds: float) -> None:
        self._release_pool(unused_seconds)
        self._channel.release(unused_seconds)

    def _make_room(self) -> None:
        """A program that makes a client for each request may still refer to the old ones, if only from garbage."""
        if len(_clients_of(self._url)) <= _MOST_AWAKE:
            return
        gc.collect()
        for other in _clients_of(self._url)[:-_MOST_AWAKE]:
            # One that a forked child has only inherited holds the parent's connections.
            if other._housekeeper.if_made:
                other._services.activity.expire()
                other._release(0)

    def _new_engine(self) -> Engine:
        engine = Engine(self._worker)
        if self._services.settings.autonomy:
            engine.start()
        return engine

    def _new_housekeeper(self) -> Housekeeper:
        return Housekeeper(
            idle_seconds=self._services.settings.idle_seconds,
            on_start=self._make_room,
            release=self._release,
            close=self._finish,
        )


def _unclosed() -> list[Background]:
    return [background for reference in _open.valuerefs() if (background := reference())]


def _clients_of(url: str) -> list[Background]:
    """The longest quiet first."""
    return sorted((each for each in _unclosed() if each._url == url), key=lambda each: each._services.activity.at)


@atexit.register
def _close_all() -> None:
    for background in _unclosed():
        background.close()
