"""Turn files, folders, archives and pipes into plain files that can be read more than once."""

import hashlib
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory, mkdtemp
from typing import BinaryIO

from comind_pg.errors import InvalidInputError
from comind_pg.importing.archives import Unpacker, is_gzip, is_zip
from comind_pg.importing.text_file import EXTENSIONS

STANDARD_INPUT = "-"
_MAX_ARCHIVE_DEPTH = 3


@dataclass(frozen=True)
class Source:
    path: Path
    name: str
    """What messages call it."""
    scope: str
    """What its ids belong to."""
    is_member: bool = False
    """Whether it was found in a folder or an archive, and not named by the user."""
    problem: str | None = None
    """Why it cannot be unpacked."""

    @property
    def is_wanted(self) -> bool:
        return not self.is_member or _has_known_extension(PurePosixPath(self.path.name))


@contextmanager
def open_sources(names: list[str], scope: str | None) -> Iterator[list[Source]]:
    """The files in order. Members that are not wanted, such as media, are listed but never opened."""
    with TemporaryDirectory(prefix="comind-import-") as temporary:
        named = [_named_source(name, Path(temporary)) for name in names]
        if scope:
            named = _with_scope(named, scope)
        yield [file for source in named for file in _files_of(source, Path(temporary))]


def _named_source(name: str, temporary: Path) -> Source:
    if name == STANDARD_INPUT:
        return _copied(sys.stdin.buffer, "standard input", temporary)
    path = Path(name)
    try:
        if name and path.is_dir():
            return Source(path=path, name=name, scope=str(path.resolve()))
        with path.open("rb") as stream:
            if path.is_file():
                return Source(path=path, name=name, scope=str(path.resolve()))
            return _copied(stream, name, temporary)
    except OSError as error:
        raise InvalidInputError(f"Cannot read {name}: {error.strerror}.") from error


def _copied(stream: BinaryIO, name: str, temporary: Path) -> Source:
    path = Path(mkdtemp(dir=temporary), "input")
    with path.open("w+b") as copy:
        shutil.copyfileobj(stream, copy)
        copy.seek(0)
        digest = hashlib.file_digest(copy, "sha256").hexdigest()
    # A pipe has no lasting name. Under one shared name, ids from different pipes would collide.
    return Source(path=path, name=name, scope=f"sha256:{digest}")


def _with_scope(sources: list[Source], scope: str) -> list[Source]:
    if len(sources) == 1:
        return [replace(sources[0], scope=scope)]
    if len({source.path.name for source in sources}) < len(sources):
        raise InvalidInputError("--source-scope cannot tell apart two files of one name. Import their folder instead.")
    return [replace(source, scope=f"{scope}/{source.path.name}") for source in sources]


def _files_of(source: Source, temporary: Path, unpacker: Unpacker | None = None, depth: int = 0) -> Iterator[Source]:
    if not source.is_wanted:
        yield source
        return
    members = None
    try:
        if source.path.is_dir():
            members = _members(source, source.path, _walk(source.path))
        elif is_gzip(source.path) or is_zip(source.path):
            depth += 1
            if depth > _MAX_ARCHIVE_DEPTH:
                raise InvalidInputError(f"archives are nested deeper than the limit of {_MAX_ARCHIVE_DEPTH}.")
            unpacker = unpacker or Unpacker(Path(mkdtemp(dir=temporary)), packed_bytes=source.path.stat().st_size)
            members = _unpacked(source, unpacker)
    except InvalidInputError as error:
        source = replace(source, problem=str(error))
    except OSError as error:
        source = replace(source, problem=f"it cannot be read: {error}")
    if members is None:
        yield source
    for member in members or ():
        yield from _files_of(member, temporary, unpacker, depth)


def _unpacked(archive: Source, unpacker: Unpacker) -> list[Source]:
    if is_gzip(archive.path):
        return [replace(archive, path=unpacker.gunzip(archive.path))]
    folder, names = unpacker.unzip(archive.path, lambda name: _has_known_extension(name) and not _is_hidden(name))
    return _members(archive, folder, names)


def _members(holder: Source, folder: Path, names: Iterable[PurePosixPath]) -> list[Source]:
    return [
        Source(
            path=folder / name,
            name=f"{holder.name.rstrip('/')}/{name}",
            scope=f"{holder.scope}/{name}",
            is_member=True,
        )
        for name in names
        if not _is_hidden(name)
    ]


def _walk(folder: Path) -> list[PurePosixPath]:
    def fail(error: OSError) -> None:
        raise error

    names = []
    for parent, folders, files in os.walk(folder, onerror=fail):
        folders[:] = [name for name in folders if not _is_hidden(PurePosixPath(name))]
        paths = (Path(parent, name) for name in files)
        names += [PurePosixPath(path.relative_to(folder).as_posix()) for path in paths if path.is_file()]
    return sorted(names)


def _is_hidden(name: PurePosixPath) -> bool:
    return any(part.startswith(".") or part == "__MACOSX" for part in name.parts)


def _has_known_extension(name: PurePosixPath) -> bool:
    return PurePosixPath(name.name.lower().removesuffix(".gz")).suffix in {*EXTENSIONS, ".zip"}
