"""A client's engine, from the first connection to the process's exit."""

import atexit
import inspect
import weakref
from collections.abc import Callable
from datetime import datetime
from functools import partial

from comind_pg.autonomy.cycle import Worker
from comind_pg.autonomy.engine import Engine
from comind_pg.client.driver import run
from comind_pg.client.operations.audit import seal_audit
from comind_pg.client.session import Services, Session, log
from comind_pg.errors import ComindError, ConfigurationError, DatabaseUnavailableError
from comind_pg.processes import PerProcess
from comind_pg.store.psycopg_channels import SingleConnectionChannel
from comind_pg.types.jobs import Remediation, WorkReport

_STOP_SECONDS = 2

_open: "weakref.WeakSet[Background]" = weakref.WeakSet()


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
        self._services = services
        self._new_channel = partial(SingleConnectionChannel, url, services.settings)
        self._channel = self._new_channel()
        self._worker = Worker(services, self._channel, clock=clock, on_degraded=on_degraded)
        self._engine = PerProcess(self._new_engine)
        self._is_closed = False
        _open.add(self)

    def start(self) -> None:
        """Costs nothing once it runs, and starts anew in a forked child."""
        if not self._is_closed:
            self._engine.get()

    def drain(self) -> WorkReport:
        if self._is_closed:
            raise DatabaseUnavailableError("this client has been closed")
        return self._engine.get().drain()

    def stop(self, wait_seconds: float = 0) -> None:
        self._is_closed = True
        if engine := self._engine.if_made:
            engine.stop(wait_seconds)

    def close(self) -> None:
        self.stop(_STOP_SECONDS)
        self._channel.close()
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
            channel.close()

    def _new_engine(self) -> Engine:
        engine = Engine(self._worker)
        if self._services.settings.autonomy:
            engine.start()
        return engine


@atexit.register
def _close_all() -> None:
    for background in list(_open):
        background.close()
