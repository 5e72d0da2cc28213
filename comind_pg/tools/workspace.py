"""A folder that paths cannot leave."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from comind_pg.errors import InvalidInputError
from comind_pg.tools.definition import ToolError


def real_path(path: str, start: Path) -> Path:
    """Where a path leads, with `~` and every link followed, whether or not anything is there."""
    return Path(os.path.realpath(start / os.path.expanduser(path)))  # noqa: PTH111 - it leaves "~draft" alone


class Workspace:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        if not isinstance(folder, str | os.PathLike) or folder == "":
            raise InvalidInputError("the workspace must be the path of a folder")
        try:
            self.root = real_path(os.fspath(folder), Path.cwd())
            is_folder = self.root.is_dir()
        except (OSError, ValueError):
            is_folder = False
        if not is_folder:
            raise InvalidInputError(f"the workspace {os.fspath(folder)!r} is not a folder")

    def parts(self, path: str) -> tuple[str, ...]:
        """The names that lead from the root to where the path really is."""
        try:
            real = real_path(path, self.root)
        except (OSError, ValueError):
            raise ToolError(f"{path[:200]!r} is not a valid path") from None
        if not real.is_relative_to(self.root):
            raise ToolError(f"{path[:200]!r} is outside the workspace")
        return real.relative_to(self.root).parts

    @contextmanager
    def folder(self, parts: tuple[str, ...], *, create: bool = False) -> Iterator[int]:
        """A descriptor of the folder. No link is followed, so one that appeared since `parts` cannot lead out."""
        flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
        current = os.open(self.root, flags)
        try:
            for name in parts:
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(name, dir_fd=current)
                parent, current = current, os.open(name, flags, dir_fd=current)
                os.close(parent)
            yield current
        finally:
            os.close(current)
