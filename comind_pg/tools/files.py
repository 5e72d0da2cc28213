"""Tools that read, list and write files in one folder."""

import codecs
import errno
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from comind_pg.text import storable
from comind_pg.tools.definition import Bound, Tool, ToolError
from comind_pg.tools.workspace import Workspace

MOST_BYTES_READ = 64_000
MOST_BYTES_WRITTEN = 1_000_000
MOST_NAMES = 500

# The request causes these, so a retry cannot help. A full disk, say, stays an OSError.
_WRONG_REQUESTS = {
    errno.ENOENT: "does not exist",
    errno.ENOTDIR: "needs a folder where there is a file",
    errno.EISDIR: "is a folder",
    errno.ELOOP: "is a link that cannot be followed",
    errno.ENAMETOOLONG: "is too long a name",
    errno.EACCES: "is not accessible",
    errno.EPERM: "is not accessible",
}


class _FileTool(Tool):
    returns_data = True
    confinement: Workspace

    def refusal(self, bound: Bound) -> str | None:
        try:
            self.confinement.parts(bound.values["path"])
        except ToolError as error:
            return str(error)
        return None

    def paths(self, bound: Bound) -> list[Path]:
        try:
            return [self.confinement.root.joinpath(*self.confinement.parts(bound.values["path"]))]
        except ToolError:
            return []


def file_tools(workspace: str | os.PathLike[str]) -> list[Tool]:
    """Make the tools `read_file`, `list_files` and `write_file`.

    One call reads at most 64 kB, writes at most 1 MB, or lists at most 500 names.

    Args:
        workspace: The existing folder that they are confined to. A link is followed only within it.
    """
    confinement = Workspace(workspace)

    def read_file(path: str) -> str:
        """Read a text file. The path is relative, and never starts with a slash."""
        *folders, name = confinement.parts(path) or (".",)
        with _explained(path), confinement.folder(tuple(folders)) as folder:
            return _read(folder, name, path)

    def list_files(path: str = ".") -> str:
        """List a folder. The path is relative, and never starts with a slash."""
        with _explained(path), confinement.folder(confinement.parts(path)) as folder, os.scandir(folder) as entries:
            names = sorted(f"{entry.name}/" if entry.is_dir(follow_symlinks=False) else entry.name for entry in entries)
        if len(names) > MOST_NAMES:
            names[MOST_NAMES:] = [f"[cut: {len(names) - MOST_NAMES} more]"]
        return storable("\n".join(names)) or "(empty folder)"

    def write_file(path: str, content: str) -> str:
        """Create or replace a text file. The path is relative, and never starts with a slash."""
        *folders, name = confinement.parts(path) or (".",)
        data = storable(content).encode()
        if len(data) > MOST_BYTES_WRITTEN:
            raise ToolError(f"the content has {len(data)} bytes, and the most is {MOST_BYTES_WRITTEN}")
        if path.endswith("/"):
            raise ToolError(f"{path[:200]!r} names a folder, not a file")
        with _explained(path), confinement.folder(tuple(folders), create=True) as folder:
            _replace(folder, name, path, data)
        return f"Wrote {len(data)} bytes to {path}"

    tools = [
        _FileTool(read_file, effect="read"),
        _FileTool(list_files, effect="read"),
        _FileTool(write_file, effect="write", repeatable=True),
    ]
    for one in tools:
        one.confinement, one.workspace = confinement, confinement.root
    return list(tools)


@contextmanager
def _explained(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in _WRONG_REQUESTS:
            raise ToolError(f"{path[:200]!r} {_WRONG_REQUESTS[error.errno]}") from None
        raise


def _require_file(found: os.stat_result, path: str) -> None:
    if not stat.S_ISREG(found.st_mode):
        raise ToolError(f"{path[:200]!r} is {'a folder' if stat.S_ISDIR(found.st_mode) else 'not a regular file'}")


def _read(folder: int, name: str, path: str) -> str:
    # Checked twice: before opening, which can disturb a device, and after, since the file may have been swapped.
    _require_file(os.stat(name, dir_fd=folder, follow_symlinks=False), path)
    descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    try:
        _require_file(found := os.fstat(descriptor), path)
        with os.fdopen(descriptor, "rb", closefd=False) as file:
            data = file.read(MOST_BYTES_READ)
            is_cut = bool(file.read(1))
    finally:
        os.close(descriptor)
    try:
        text = codecs.getincrementaldecoder("utf-8-sig")().decode(data, final=not is_cut)
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:
        raise ToolError(f"{path[:200]!r} is not UTF-8 text ({found.st_size} bytes)")
    if is_cut:
        return f"{text}\n[cut: the first {MOST_BYTES_READ} of {found.st_size} bytes]"
    return text if text.strip() else f"({'blank' if text else 'empty'} file)"


def _replace(folder: int, name: str, path: str, data: bytes) -> None:
    """A new file takes the name, so no reader sees half of it, and a hard link's other names keep the old one."""
    mode = None
    with suppress(FileNotFoundError):
        _require_file(found := os.stat(name, dir_fd=folder, follow_symlinks=False), path)
        mode = found.st_mode & 0o777
        if not mode & 0o222:
            raise ToolError(f"{path[:200]!r} is read-only")
    draft = f".{secrets.token_hex(8)}.draft"
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder)
    try:
        with os.fdopen(descriptor, "wb") as file:
            if mode is not None:
                os.fchmod(descriptor, mode)
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft, dir_fd=folder)
        raise
    os.fsync(folder)
