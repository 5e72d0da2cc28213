"""The embedded server's life: start, stop and status."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psycopg
from filelock import FileLock
from psycopg import pq, sql

from comind_pg.errors import InvalidInputError
from comind_pg.settings import default_home, load_settings
from comind_pg.store.embedded.binaries import installed_binaries
from comind_pg.store.embedded.cluster import create_data, data_version, require_usable_data
from comind_pg.store.embedded.layout import DATABASE, Address, Layout, claim_private_folder
from comind_pg.store.embedded.messages import announce, read_log, unavailable
from comind_pg.store.embedded.process import ServerProcess

_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class ServerStatus:
    """The state of an embedded server.

    Attributes:
        running: Whether the server runs.
        pid: The id of its process, while it runs.
        version: The major version of PostgreSQL that made the data. It is None before the first start.
        data: The data folder.
        log: The server's log file.
        url: The administrator's libpq URL.
    """

    running: bool
    pid: int | None
    version: str | None
    data: Path
    log: Path
    url: str


class EmbeddedServer:
    """The PostgreSQL server of one home. Any number of threads and processes may share it.

    Args:
        home: The folder for its data. The default is the setting `home`, or else one in the user's data folder.
    """

    def __init__(self, home: Path | None = None) -> None:
        self.home = Path(home or load_settings().home or default_home()).expanduser().resolve()
        self._layout = Layout(self.home)
        self._process = ServerProcess(self._layout)

    @property
    def url(self) -> str:
        """The administrator's libpq URL, whether or not the server runs."""
        _require_supported_system()
        return Address(self._layout).url()

    def start(self) -> str:
        """Install, create and start whatever is missing, and return the URL. It does not migrate."""
        with self._clear_errors("started"):
            self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
            claim_private_folder(self._layout.private)
            Address(self._layout).publish()
            if not self._is_serving():
                with FileLock(self._layout.control_lock):
                    self._bring_up()
        return self.url

    def stop(self) -> bool:
        """Stop the server, ending its sessions, and return whether it was running."""
        with self._clear_errors("stopped"):
            if not self._layout.private.exists():
                return False
            claim_private_folder(self._layout.private)
            with FileLock(self._layout.control_lock):
                was_running = self._process.stop()
                Address(self._layout).withdraw()
                return was_running

    def status(self) -> ServerStatus:
        """Report the server's state, without starting or changing anything."""
        with self._clear_errors("inspected"):
            pid = self._process.pid()
            return ServerStatus(
                running=pid is not None,
                pid=pid,
                version=data_version(self._layout.data),
                data=self._layout.data,
                log=self._layout.log,
                url=self.url,
            )

    def program(self, name: str) -> Path:
        """Give the path of one of PostgreSQL's programs, which are installed first if need be.

        Args:
            name: The program, such as "psql" or "pg_dump".

        Raises:
            InvalidInputError: PostgreSQL has no program of that name.
        """
        with self._clear_errors("installed"):
            path = installed_binaries() / name
            if path.name != name or not path.is_file():
                raise InvalidInputError(f"PostgreSQL has no program named {name!r}")
            return path

    def _is_serving(self) -> bool:
        try:
            psycopg.connect(self.url, connect_timeout=_CONNECT_SECONDS).close()
        except psycopg.OperationalError:
            return False
        return True

    def _bring_up(self) -> None:
        Address(self._layout).publish()  # A stop may have come first in the queue for the lock.
        if not (self._process.pid() and self._layout.socket.exists() and self._becomes_ready()):
            self._process.stop()  # One that lost its socket can serve nobody.
            self._launch()
        self._create_database()

    def _launch(self) -> None:
        data = self._layout.data
        require_usable_data(data)
        binaries = installed_binaries()
        if data_version(data) is None:
            create_data(binaries, data)
        self._process.launch(binaries)
        if not self._becomes_ready():
            raise unavailable(
                f"The embedded database did not start. Its log is {self._layout.log}:",
                read_log(self._layout.log),
            )
        announce(f"Started the embedded PostgreSQL. It runs until `comind-pg db stop`. Its data is in {data}")

    def _becomes_ready(self) -> bool:
        """Wait until the server takes connections (True) or has gone (False)."""
        target = f"{self.url}&connect_timeout={_CONNECT_SECONDS}".encode()
        self._process.wait_until(
            lambda: not self._process.holds_data() or pq.PGconn.ping(target) == pq.Ping.OK,
            "its server to take connections",
        )
        return self._process.holds_data()

    def _create_database(self) -> None:
        url = Address(self._layout).url("postgres")
        with psycopg.connect(url, autocommit=True, connect_timeout=_CONNECT_SECONDS) as connection:
            if not connection.execute("SELECT 1 FROM pg_database WHERE datname = %s", [DATABASE]).fetchone():
                connection.execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(DATABASE)))

    @contextmanager
    def _clear_errors(self, done: str) -> Iterator[None]:
        _require_supported_system()
        try:
            yield
        except OSError as error:
            raise unavailable(
                f"The embedded database in {self.home} could not be {done}: {error}. "
                "COMIND_HOME chooses the folder for its data, COMIND_CACHE the one for its programs."
            ) from error
        except psycopg.Error as error:
            raise unavailable(f"The embedded database in {self.home} refused a call:", str(error)) from error


def _require_supported_system() -> None:
    if sys.platform not in ("linux", "darwin"):
        raise unavailable(f"The embedded database runs on Linux and macOS, not on {sys.platform}.")
