"""Waiting for slow work without losing the thread."""

import math
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from comind_pg.effects import Plan, Wait, start

R = TypeVar("R")


class Lease:
    def __init__(self, renew: Callable[[], Plan[None]], every_seconds: float) -> None:
        self._renew = renew
        self._every_seconds = every_seconds
        self._due = time.monotonic() + every_seconds

    def wait(self, seconds: float, future: Future[Any] | None = None) -> Plan[bool]:
        """Whether the future was done in time."""
        deadline = time.monotonic() + seconds
        while not (future and future.done()) and time.monotonic() < deadline:
            yield from Wait(max(min(self._due, deadline) - time.monotonic(), 0), future)
            yield from self.keep()
        return bool(future and future.done())

    def keep(self) -> Plan[None]:
        """Renews the lease, if that is due."""
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + self._every_seconds
            yield from self._renew()

    def result_of(self, work: Callable[[], R]) -> Plan[R]:
        future = start(work)
        yield from self.wait(math.inf, future)
        return future.result()
