"""What a forked child must not share with its parent: sockets, threads and locks."""

import os
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class PerProcess(Generic[T]):
    """Made at first use in each process. A child keeps its parent's untouched, as closing it would harm the parent."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._values: dict[int, T] = {}
        self._locks: dict[int, threading.Lock] = {}

    def get(self) -> T:
        if (pid := os.getpid()) not in self._values:
            with self._locks.setdefault(pid, threading.Lock()):
                if pid not in self._values:
                    self._values[pid] = self._make()
        return self._values[pid]

    @property
    def if_made(self) -> T | None:
        return self._values.get(os.getpid())
