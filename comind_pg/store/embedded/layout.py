"""Where the embedded server keeps its files."""

import os
import stat
from pathlib import Path

from comind_pg.store.embedded.messages import unavailable

PORT = 5432  # Only names the socket file: nothing listens on TCP.


class Layout:
    def __init__(self, home: Path) -> None:
        # Closed to all but the caller, it guards the data and the socket whatever the home's own mode.
        self.private = home / "embedded"
        self.control_lock = self.private / "control.lock"
        self.server_lock = self.private / "server.lock"
        self.log = self.private / "server.log"
        self.data = self.private / "data"
        self.socket_folder = self.data / "socket"
        self.socket = self.socket_folder / f".s.PGSQL.{PORT}"


def claim_private_folder(folder: Path) -> None:
    """Make sure that the folder exists, is the caller's, and lets nobody else in."""
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid():
        raise unavailable(
            f"{folder} is a link or belongs to another user, so the embedded database will not use it. "
            "Run as its owner, or set COMIND_HOME to a folder of your own with a short, plain path."
        )
    if stat.S_IMODE(found.st_mode) != 0o700:
        folder.chmod(0o700)
