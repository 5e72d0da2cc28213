"""The files and folders of the runtime, and whether a path leads to one."""

import os
import re
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import unquote

from comind_pg.tools.guard.mentions import NamedPath

_LONGEST_PATH = 4096


def _spellings(path: Path) -> set[Path]:
    """As written, and with links followed. A link at its end counts both as itself and as its target."""
    real_parent = os.path.realpath(path.parent)
    return {Path(os.path.normpath(one)) for one in (path, Path(real_parent, path.name), os.path.realpath(path))}


def _identities(paths: set[Path]) -> set[tuple[int, int]]:
    """They see through hard links, bind mounts and file systems that ignore case."""
    found = set()
    for path in paths:
        with suppress(OSError):
            status = path.lstat()
            found.add((status.st_dev, status.st_ino))
    return found


class Place:
    """A file, or a folder with all that is in it, as it is now."""

    def __init__(self, path: Path) -> None:
        self.spellings = _spellings(path)
        self.identities = _identities(self.spellings)
        self.parents = {parent for one in self.spellings for parent in one.parents}


class Reach:
    """Where a named path leads."""

    def __init__(self, named: NamedPath) -> None:
        self._named = named
        text = unquote(re.sub("^file://(localhost)?", "", named.text)) if named.text[:7] == "file://" else named.text
        self._spellings: set[Path] = set()
        if len(text) <= _LONGEST_PATH:
            with suppress(OSError, ValueError):  # Then nothing can be opened by that name.
                path = named.start / os.path.expanduser(text)  # noqa: PTH111 - it leaves "~draft" alone
                self._spellings = _spellings(path)
        self._lineage = self._spellings | {parent for one in self._spellings for parent in one.parents}
        self._identities = _identities(self._lineage)

    def touches(self, place: Place) -> bool:
        if self._lineage & place.spellings or self._identities & place.identities:
            return True
        if not place.identities:  # Nothing is there yet, so only naming it can make it.
            return False
        if self._named.reaches_inside and self._spellings & place.parents:
            return True
        return self._named.is_pattern and any(
            self._matches(pattern, path) for pattern in self._spellings for path in place.spellings
        )

    def _matches(self, pattern: Path, path: Path) -> bool:
        return (self._named.reaches_inside or len(pattern.parts) >= len(path.parts)) and all(
            fnmatchcase(name, part) and (part[0] == "." or name[0] != ".")
            for part, name in zip(pattern.parts, path.parts, strict=False)
        )
