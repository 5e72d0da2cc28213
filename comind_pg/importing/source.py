"""Turn a path, a pipe or standard input into a file that can be read more than once."""

import hashlib
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from comind_pg.errors import InvalidInputError

STANDARD_INPUT = "-"


@dataclass(frozen=True)
class Source:
    path: Path
    name: str
    """What messages call it."""
    scope: str
    """What its ids belong to, unless the caller names the source."""


@contextmanager
def open_source(name: str) -> Iterator[Source]:
    if name == STANDARD_INPUT:
        with _spooled(sys.stdin.buffer, "standard input") as source:
            yield source
        return
    path = Path(name)
    try:
        stream = path.open("rb")
    except OSError as error:
        raise InvalidInputError(f"Cannot read {name}: {error.strerror}.") from error
    with stream:
        if path.is_file():
            yield Source(path=path, name=name, scope=str(path.resolve()))
        else:
            with _spooled(stream, name) as source:
                yield source


@contextmanager
def _spooled(stream: BinaryIO, name: str) -> Iterator[Source]:
    with TemporaryDirectory(prefix="comind-import-") as folder:
        path = Path(folder, "input")
        with path.open("w+b") as copy:
            shutil.copyfileobj(stream, copy)
            copy.seek(0)
            digest = hashlib.file_digest(copy, "sha256").hexdigest()
        # A pipe has no lasting name. Under one shared name, ids from different pipes would collide.
        yield Source(path=path, name=name, scope=f"sha256:{digest}")
