"""The user that PostgreSQL runs as: the caller, or `nobody` for root, which PostgreSQL refuses."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from comind_pg.store.embedded.messages import unavailable

if sys.platform != "win32":
    import pwd

_OWN_WORKING_FOLDER = Path("/proc/self/cwd")


def is_root() -> bool:
    return os.geteuid() == 0


def _unprivileged_ids() -> tuple[int, int]:
    try:
        nobody = pwd.getpwnam("nobody")
    except KeyError:
        raise unavailable(
            "PostgreSQL refuses to run as root, and there is no user 'nobody' to run it as. Run as an ordinary user."
        ) from None
    return nobody.pw_uid, nobody.pw_gid


def hand_over(folder: Path) -> None:
    """Give the server's user a folder that root made or restored."""
    if is_root() and folder.lstat().st_uid == 0:
        uid, gid = _unprivileged_ids()
        # The folder goes last, so that a run that is cut short still leaves it root's, and is repeated.
        for path in [*folder.rglob("*"), folder]:
            os.lchown(path, uid, gid)


def seen_from_inside(folder: Path) -> Path:
    """The path by which a program started in the folder can refer to it.

    A child enters its working folder before it gives up root, so /proc leads it past closed parents.
    """
    if not is_root():
        return folder
    if not _OWN_WORKING_FOLDER.exists():
        raise unavailable("As root, the embedded database needs Linux with /proc. Run as an ordinary user.")
    return _OWN_WORKING_FOLDER


def run_as_server(
    command: Sequence[str | Path],
    cwd: Path,
    stdout: IO[bytes] | int = subprocess.DEVNULL,
    stderr: IO[bytes] | int = subprocess.PIPE,
) -> subprocess.CompletedProcess[bytes]:
    """Run a program cut off from the caller's terminal, secrets, locale and PG* variables."""
    uid, gid = _unprivileged_ids() if is_root() else (None, None)
    return subprocess.run(
        command,
        cwd=cwd,
        env={"PATH": os.defpath, "LC_ALL": "C", "TZ": "UTC"},
        stdin=subprocess.DEVNULL,
        stdout=stdout,
        stderr=stderr,
        user=uid,
        group=gid,
        extra_groups=[] if is_root() else None,
        umask=0o077,
        start_new_session=True,
        check=False,
    )
