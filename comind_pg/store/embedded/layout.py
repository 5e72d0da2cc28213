"""Where the embedded server keeps its files, and how clients reach its socket."""

import hashlib
import os
import re
import stat
from contextlib import suppress
from pathlib import Path

from comind_pg.store.embedded.messages import unavailable

PORT = 5432  # Only names the socket file: nothing listens on TCP.
ADMINISTRATOR = "comind"
DATABASE = "comind"

# Within every system's limit on socket paths, and read alike by every URL parser.
_USABLE_SOCKET_PATH = re.compile(r"[A-Za-z0-9_./-]{1,100}")

# libpq takes what a URL leaves out from these variables, which are meant for some other server.
_OVERRIDES = {
    "PGHOSTADDR": "hostaddr=",
    "PGCHANNELBINDING": "channel_binding=disable",
    "PGCLIENTENCODING": "client_encoding=UTF8",
    "PGGSSENCMODE": "gssencmode=disable",
    "PGOPTIONS": "options=--",
    "PGREQUIREAUTH": "require_auth=none",
    "PGREQUIREPEER": "requirepeer=",
    "PGTARGETSESSIONATTRS": "target_session_attrs=any",
}


class Layout:
    def __init__(self, home: Path) -> None:
        # Only the caller may enter this folder, so the data and the socket are safe whatever the home's own mode.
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


class Address:
    """The socket's folder, or a short link to it where its own path will not do."""

    def __init__(self, layout: Layout) -> None:
        self._folder = layout.socket_folder
        self._link: Path | None = None
        if not _USABLE_SOCKET_PATH.fullmatch(str(layout.socket)):
            name = hashlib.sha256(os.fsencode(self._folder)).hexdigest()[:24]
            # Not TMPDIR: processes that share a home must agree on the place.
            self._link = Path("/tmp", f"comind-pg-{os.geteuid()}", name)

    def url(self, database: str = DATABASE) -> str:
        overrides = [override for variable, override in _OVERRIDES.items() if variable in os.environ]
        query = "&".join([f"host={self._link or self._folder}", f"port={PORT}", *overrides])
        return f"postgresql://{ADMINISTRATOR}@/{database}?{query}"

    def publish(self) -> None:
        if self._link:
            claim_private_folder(self._link.parent)
            with suppress(FileExistsError):
                self._link.symlink_to(self._folder)

    def withdraw(self) -> None:
        if self._link and self._link.is_symlink():
            claim_private_folder(self._link.parent)
            self._link.unlink(missing_ok=True)
