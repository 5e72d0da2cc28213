"""A thread that closes a client's unused connections, and the client itself if the program drops it."""

import queue
import threading
from collections.abc import Callable
from typing import Literal

_LONGEST_TICK_SECONDS = 5


class Housekeeper:
    def __init__(
        self,
        *,
        idle_seconds: float,
        on_start: Callable[[], None],
        release: Callable[[float], None],
        close: Callable[[], None],
    ) -> None:
        """`release` closes the connections that have been unused for so many seconds."""
        self._idle_seconds, self._on_start, self._release, self._close = idle_seconds, on_start, release, close
        # A finalizer can interrupt any code in any thread. Only this kind of queue is safe to use from there.
        self._ending: queue.SimpleQueue[Literal["closed", "dropped"]] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, name="comind-housekeeper", daemon=True)
        self._thread.start()

    def report_dropped(self) -> None:
        self._ending.put("dropped")

    def stop(self, wait_seconds: float) -> None:
        self._ending.put("closed")
        if self._thread is not threading.current_thread():
            self._thread.join(wait_seconds)

    def _work(self) -> None:
        self._on_start()
        tick = min(self._idle_seconds, _LONGEST_TICK_SECONDS) or None
        while True:
            try:
                ending = self._ending.get(timeout=tick)
                break
            except queue.Empty:
                self._release(self._idle_seconds)
        if ending == "dropped":
            self._release(0)
            self._close()
