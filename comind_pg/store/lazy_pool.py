"""A pool that exists only while it is in use.

psycopg's pool can shrink by itself, but only by one connection in each period, and it keeps its threads.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

from psycopg_pool import PoolClosed

P = TypeVar("P")


class LazyPool(Generic[P]):
    """It only hands the pool over to be closed, since that may block, or need an event loop."""

    def __init__(self, make: Callable[[], P]) -> None:
        self._make = make
        self._lock = threading.Lock()
        self._pool: P | None = None
        self._users = 0
        self._used_at = 0.0
        self._is_closed = False

    @contextmanager
    def in_use(self) -> Iterator[P]:
        with self._lock:
            if self._is_closed:
                raise PoolClosed
            if self._pool is None:
                self._pool = self._make()
            pool = self._pool
            self._users += 1
        try:
            yield pool
        finally:
            with self._lock:
                self._users -= 1
                self._used_at = time.monotonic()

    def take_if_unused(self, seconds: float) -> P | None:
        """The next user gets a new pool."""
        with self._lock:
            if self._users or time.monotonic() - self._used_at < seconds:
                return None
            pool, self._pool = self._pool, None
            return pool

    def take_for_good(self) -> P | None:
        with self._lock:
            self._is_closed = True
            pool, self._pool = self._pool, None
            return pool
