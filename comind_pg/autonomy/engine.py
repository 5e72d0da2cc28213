"""Runs cycles in the background: one thread for the quick jobs, and one for those that wait on a model."""

import concurrent.futures
import logging
import threading
import time
from collections import Counter
from collections.abc import Collection
from typing import Any, TypeVar

from comind_pg.autonomy.cycle import JobRun, Worker
from comind_pg.effects import LocalEffect, Plan, Wait, drive
from comind_pg.errors import ComindError
from comind_pg.store.calls import Channel
from comind_pg.types.jobs import JOBS, JobName, WorkReport

log = logging.getLogger("comind_pg")

R = TypeVar("R")

_SLOW_JOBS: tuple[JobName, ...] = ("embed", "summarise", "distil")
_LONGEST_PAUSE_SECONDS = 30
# A cycle with no run may have met another worker's survey, or have found work for the next cycle.
EMPTY_CYCLES = 3


class _Stopping(BaseException):
    """Not an Exception, so that no job takes it for a failure."""


class Engine:
    def __init__(self, worker: Worker, channel: Channel) -> None:
        self._worker, self._channel = worker, channel
        self._stop: concurrent.futures.Future[None] = concurrent.futures.Future()
        self._threads: list[threading.Thread] = []

    def start(self) -> None:
        for jobs in ([job for job in JOBS if job not in _SLOW_JOBS], _SLOW_JOBS):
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
        while empty_cycles < EMPTY_CYCLES:
            runs, is_crowded = self._drive(self._worker.cycle(JOBS))
            report.done.update(run.job for run in runs if run.outcome in ("done", "more"))
            report.failed.update(run.job for run in runs if run.outcome in ("failed", "unavailable"))
            # Other processes may go on writing for ever, and each write needs a seal.
            is_ahead = any(run.outcome == "more" or run.job != "seal" for run in runs)
            empty_cycles = 0 if is_ahead or is_crowded else empty_cycles + 1
        return report

    def _work(self, jobs: Collection[JobName]) -> None:
        pause = poll_seconds = self._worker.settings.poll_seconds
        is_failing = False
        try:
            while not concurrent.futures.wait([self._stop], pause).done:
                try:
                    runs, is_crowded = self._drive(self._worker.cycle(jobs))
                except Exception as error:
                    if not is_failing and not self._stop.done():
                        log.warning(
                            "Background work is put off: %s", error, exc_info=not isinstance(error, ComindError)
                        )
                    pause, is_failing = min(max(pause, poll_seconds) * 2, _LONGEST_PAUSE_SECONDS), True
                else:
                    pause, is_failing = 0 if is_crowded or _has_more(runs) else poll_seconds, False
        except _Stopping:
            return

    def _drive(self, plan: Plan[R]) -> R:
        return drive(plan, self._perform)

    def _perform(self, effect: Any) -> object:
        if isinstance(effect, Wait):
            futures = [self._stop, *filter(None, [effect.future])]
            concurrent.futures.wait(futures, effect.seconds, concurrent.futures.FIRST_COMPLETED)
            if self._stop.done():
                raise _Stopping
            return None
        if isinstance(effect, LocalEffect):
            return effect.perform()
        return self._channel.run(effect)


def _has_more(runs: list[JobRun]) -> bool:
    return any(run.outcome == "more" for run in runs)
