"""Leaves alone for a while something that has failed, so that it does not slow every call."""

import time
from collections.abc import Callable

# A failure that comes quickly costs the caller little, and the next call may well succeed.
_SLOW_FAILURE_SECONDS = 2
_OPEN_SECONDS_PER_SECOND_LOST = 3


class CircuitBreaker:
    """While it is open, calls are skipped. Its state is one number, so threads need no lock."""

    def __init__(self, clock: Callable[[], float] | None = None) -> None:
        self.now = clock or time.monotonic
        self._open_until = float("-inf")

    @property
    def is_open(self) -> bool:
        return self.now() < self._open_until

    def open_for(self, seconds: float) -> None:
        self._open_until = self.now() + seconds

    def open_if_slow(self, started: float) -> None:
        """For a call that has just failed. `started` is what `now` gave before it."""
        lost = self.now() - started
        if lost > _SLOW_FAILURE_SECONDS:
            self.open_for(lost * _OPEN_SECONDS_PER_SECOND_LOST)

    def close(self) -> None:
        self._open_until = float("-inf")
