"""A list that lives on disk once it is large."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import SpooledTemporaryFile
from typing import IO, Generic, TypeVar

T = TypeVar("T")

_IN_MEMORY_BYTES = 256 * 1024


class Spool(Generic[T]):
    """Append everything first, then read it back in order."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._length = 0

    @classmethod
    @contextmanager
    def open(cls) -> Iterator["Spool[T]"]:
        with SpooledTemporaryFile(_IN_MEMORY_BYTES) as file:
            yield cls(file)

    def append(self, value: T) -> None:
        pickle.dump(value, self._file)
        self._length += 1

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[T]:
        self._file.seek(0)
        for _ in range(self._length):
            yield pickle.load(self._file)
