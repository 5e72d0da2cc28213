"""Unpack ZIP and gzip files into a temporary folder, within limits."""

import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from comind_pg.errors import InvalidInputError

MAX_MEMBERS = 200_000
MAX_BYTES = 10 * 1000**3
# Text packs to a tenth or so. A small archive may unpack to more than this ratio, up to the allowance.
MAX_RATIO = 200
_ALLOWANCE_BYTES = 100 * 1000**2
_CHUNK_BYTES = 1024 * 1024
# Office and OpenDocument files are ZIPs too.
_DOCUMENT_MEMBERS = {"[Content_Types].xml", "mimetype"}


def is_gzip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


def is_zip(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with _damage_named(), zipfile.ZipFile(path) as archive:
        return _DOCUMENT_MEMBERS.isdisjoint(archive.namelist())


class Unpacker:
    """Unpacks one file that the user named. Archives inside it count towards the same limits."""

    def __init__(self, folder: Path, packed_bytes: int) -> None:
        self._folder = folder
        self._most_bytes = min(MAX_BYTES, max(_ALLOWANCE_BYTES, packed_bytes * MAX_RATIO))
        self._bytes = 0
        self._members = 0

    def gunzip(self, path: Path) -> Path:
        with _damage_named():
            target = self._new_folder() / path.name.removesuffix(".gz")
            with gzip.open(path) as packed, target.open("wb") as unpacked:
                while chunk := packed.read(_CHUNK_BYTES):
                    self._count(size=len(chunk))
                    unpacked.write(chunk)
        return target

    def unzip(self, path: Path, is_wanted: Callable[[PurePosixPath], bool]) -> tuple[Path, list[PurePosixPath]]:
        """The folder that holds the wanted members, and the names of all the members."""
        with _damage_named(), zipfile.ZipFile(path) as archive:
            self._count(members=len(archive.infolist()))
            members = {_name_of(member): member for member in archive.infolist()}
            files = {name: member for name, member in members.items() if not member.is_dir()}
            wanted = [member for name, member in files.items() if is_wanted(name)]
            # zipfile never reads more of a member than the size that it declares.
            self._count(size=sum(member.file_size for member in wanted))
            folder = self._new_folder()
            archive.extractall(folder, wanted)
        return folder, sorted(files)

    def _new_folder(self) -> Path:
        self._count(members=1)
        folder = self._folder / str(self._members)
        folder.mkdir()
        return folder

    def _count(self, *, members: int = 0, size: int = 0) -> None:
        self._members += members
        self._bytes += size
        advice = "If you trust it, unpack it yourself and import that."
        if self._members > MAX_MEMBERS:
            raise InvalidInputError(f"the archive has more than the limit of {MAX_MEMBERS:,} members. {advice}")
        if self._bytes > self._most_bytes:
            raise InvalidInputError(
                f"the archive unpacks to more than its limit of {self._most_bytes:,} bytes. {advice}"
            )


def _name_of(member: zipfile.ZipInfo) -> PurePosixPath:
    # Some Windows programs write backslashes.
    member.filename = member.filename.replace("\\", "/").lstrip("/")
    name = PurePosixPath(member.filename)
    if ".." in name.parts:
        raise InvalidInputError(f"the member {member.filename!r} points outside the archive.")
    return name


@contextmanager
def _damage_named() -> Iterator[None]:
    try:
        yield
    # zipfile raises RuntimeError for a password, or for a method of compression that it lacks.
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError, UnicodeError) as error:
        raise InvalidInputError(f"the archive cannot be unpacked: {error}") from error
