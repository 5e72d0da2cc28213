"""How clients reach the server's socket."""

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path

from comind_pg.store.embedded.layout import PORT, Layout, claim_private_folder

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
