"""A client's engine: which jobs it may take, and its life from the first connection to the process's exit."""

import atexit
import inspect
import time
import weakref
from collections.abc import Callable
from datetime import datetime
from functools import partial

from comind_pg.autonomy.cycle import JobOutcome, JobRun, Worker
from comind_pg.autonomy.engine import Engine
from comind_pg.autonomy.jobs import Job
from comind_pg.client.driver import run
from comind_pg.client.operations.audit import AuditOperations
from comind_pg.client.session import Services, log
from comind_pg.effects import Plan
from comind_pg.errors import ComindError, ConfigurationError, DatabaseUnavailableError
from comind_pg.processes import PerProcess
from comind_pg.store.psycopg_channels import LoneChannel
from comind_pg.types.jobs import JOBS, JobName, Remediation, WorkReport

_STOP_SECONDS = 2
_SECONDS_WITHOUT_KEY = 60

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
        clock: Callable[[], datetime] | None,
        on_degraded: Callable[[Remediation], object] | None,
    ) -> None:
        _check_hooks(clock, on_degraded)
        self._services = services
        self._new_channel = partial(LoneChannel, url, services.settings.connect_timeout)
        self._channel = self._new_channel()
        self._worker = Worker(services.settings, self._fit_for, self._embedders, self._perform, clock, on_degraded)
        self._engine = PerProcess(self._new_engine)
        self._seals_from = 0.0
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
                run(AuditOperations.seal_audit.plan(AuditOperations(written.pop(), self._services)), channel)
        except ComindError as error:
            written.clear()
            log.warning("Audit events are left unsealed: %s", error)
        finally:
            channel.close()

    def _new_engine(self) -> Engine:
        engine = Engine(self._worker, self._channel)
        if self._services.settings.autonomy:
            engine.start()
        return engine

    def _embedders(self) -> tuple[str | None, str | None]:
        first, other = self._services.embedder, self._services.other_embedder
        return first.name if first else None, other.name if other else None

    def _fit_for(self) -> list[JobName]:
        services = self._services
        lacks = {
            "seal": time.monotonic() < self._seals_from,
            "embed": services.embedder is None,
            "distil": services.agent.router.primary is None,
        }
        return [job for job in JOBS if not lacks.get(job)]

    def _perform(self, job_run: JobRun) -> Plan[JobOutcome]:
        try:
            return (yield from Job(job_run, self._services).perform())
        except ConfigurationError as error:
            if job_run.job != "seal":
                raise
            # The fault is this process's, and must not degrade the tenant.
            self._seals_from = time.monotonic() + _SECONDS_WITHOUT_KEY
            log.warning("Audit events are left unsealed: %s", error)
            return "released"


@atexit.register
def _close_all() -> None:
    for background in list(_open):
        background.close()
