"""Runs cycles in the background: one thread for the quick jobs, and one for those that wait on a model."""

import concurrent.futures
import logging
import threading
import time
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple, TypeVar

from comind_pg.autonomy.cycle import Worker
from comind_pg.autonomy.jobs import JOBS
from comind_pg.effects import Effect, Plan, Wait, drive, local
from comind_pg.errors import ComindError
from comind_pg.providers.retry import RetryPolicy
from comind_pg.store.calls import Query
from comind_pg.types.jobs import WorkReport

log = logging.getLogger("comind_pg")

R = TypeVar("R")

_LONGEST_PAUSE_SECONDS = 30
# How often a sleeping client looks for work that other processes have left.
_SLEEP_SECONDS = 3600
# A cycle with no run may have met another worker's survey, or have found work for the next cycle.
EMPTY_CYCLES = 3
# A job that says this often that it is done, and is due again, is getting nowhere or is being fed by other processes.
_MOST_REPEATS = 10


class _Stopping(BaseException):
    """Not an Exception, so that no job takes it for a failure."""


class _Rest(NamedTuple):
    """A spell with no cycles. It ends early if the client's last activity is no longer the one at `since`."""

    since: float | None
    until: float


_NO_REST = _Rest(since=None, until=0)


class Engine:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._stop: concurrent.futures.Future[None] = concurrent.futures.Future()
        self._threads: list[threading.Thread] = []

    def start(self) -> None:
        for is_slow in (False, True):
            jobs = [name for name, job in JOBS.items() if job.is_slow == is_slow]
            thread = threading.Thread(target=self._work, args=[jobs], name="comind-engine", daemon=True)
            self._threads.append(thread)
            thread.start()

    def stop(self, wait_seconds: float) -> None:
        """A job that waits on a model is handed back at once."""
        try:
            self._stop.set_result(None)
        except concurrent.futures.InvalidStateError:
            return
        deadline = time.monotonic() + wait_seconds
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join(max(deadline - time.monotonic(), 0))

    def drain(self) -> WorkReport:
        """Work in the caller's thread, until nothing is due that this process can take."""
        report, empty_cycles = WorkReport(done=Counter(), failed=Counter()), 0
        repeats: Counter[tuple[str, str]] = Counter()
        while empty_cycles < EMPTY_CYCLES:
            runs, is_crowded = self._drive(self._worker.cycle(JOBS, waits_for_quiet=False))
            report.done.update(run.job for run in runs if run.outcome in ("done", "more"))
            report.failed.update(run.job for run in runs if run.outcome in ("failed", "unavailable"))
            if any(run.outcome == "more" for run in runs):
                repeats.clear()
            repeats.update((run.tenant, run.job) for run in runs)
            fresh = [run for run in runs if repeats[run.tenant, run.job] <= _MOST_REPEATS]
            # Other processes may go on writing for ever, and each write needs a seal.
            is_ahead = any(is_crowded or run.outcome == "more" or run.job != "seal" for run in fresh)
            empty_cycles = 0 if is_ahead else empty_cycles + 1
        return report

    def _work(self, jobs: Collection[str]) -> None:
        pause = poll_seconds = self._worker.settings.poll_seconds
        retry = RetryPolicy(first_delay=poll_seconds * 2, longest_delay=_LONGEST_PAUSE_SECONDS)
        # The delays that are left, while cycles keep failing.
        backoff: Iterator[float] | None = None
        rest = _NO_REST
        while not concurrent.futures.wait([self._stop], pause).done:
            try:
                active_at = self._worker.activity.at
                if active_at == rest.since and self._worker.timestamp() < rest.until:
                    continue
                rest = _NO_REST
                runs, is_crowded = self._drive(self._worker.cycle(jobs, waits_for_quiet=True))
                if seconds := self._rest_seconds(jobs):
                    rest = _Rest(since=active_at, until=self._worker.timestamp() + seconds)
            except _Stopping:
                return
            except Exception as error:
                if backoff is None and not self._stop.done():
                    log.warning("Background work is put off: %s", error, exc_info=not isinstance(error, ComindError))
                backoff = backoff or retry.delays()
                pause = next(backoff)
            else:
                backoff = None
                has_more = is_crowded or any(run.outcome == "more" for run in runs)
                pause = 0 if has_more else poll_seconds

    def _rest_seconds(self, jobs: Collection[str]) -> float:
        """The pauses double until the client is idle, and then it sleeps. Neither outlasts the wait for a job."""
        settings, quiet_seconds = self._worker.settings, self._worker.activity.quiet_seconds
        if not settings.idle_seconds or quiet_seconds < min(2 * settings.poll_seconds, settings.idle_seconds):
            return 0
        until_due = self._drive(self._worker.seconds_to_next_job(jobs))
        if quiet_seconds < settings.idle_seconds:
            return min(until_due, quiet_seconds, settings.idle_seconds - quiet_seconds)
        self._worker.channel.release()
        return min(until_due, _SLEEP_SECONDS)

    def _drive(self, plan: Plan[R]) -> R:
        return drive(plan, self._perform)

    def _perform(self, effect: Effect[Any]) -> object:
        if isinstance(effect, Query):
            return self._worker.channel.run(effect.calls)
        if isinstance(effect, Wait):
            futures = [self._stop, effect.future] if effect.future else [self._stop]
            concurrent.futures.wait(futures, effect.seconds, concurrent.futures.FIRST_COMPLETED)
            if self._stop.done():
                raise _Stopping
            return None
        return local(effect).perform()
