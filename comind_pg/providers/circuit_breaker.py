"""A provider that was slow to fail is left alone for a while, so that it does not slow every call."""

import time

_SLOW_FAILURE_SECONDS = 2
_REST_PER_SECOND_LOST = 3


class Rest:
    _until = 0.0

    def begin_try(self) -> float | None:
        """The time, or None during a rest."""
        return None if (now := time.monotonic()) < self._until else now

    def after_failure(self, started: float) -> None:
        if (lost := time.monotonic() - started) > _SLOW_FAILURE_SECONDS:
            self._until = started + lost + lost * _REST_PER_SECOND_LOST
