"""A scratch PostgreSQL on loopback, which can be stopped in immediate mode and started again."""

import secrets
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psycopg
from psycopg.sql import SQL

import comind_pg
from comind_pg import EmbeddedServer
from comind_pg.store.embedded.account import run_as_server, seen_from_inside
from comind_pg.store.embedded.layout import ADMINISTRATOR, DATABASE

_HOST = "127.0.0.1"
_SETUP = """
    ALTER ROLE {administrator} PASSWORD {password};
    CREATE ROLE backend LOGIN PASSWORD {password} IN ROLE comind_app;
    CREATE TABLE public.orders (mark text NOT NULL);
    GRANT INSERT ON public.orders TO backend
"""


class Server:
    """The embedded server's programs, data and settings, but on TCP, and with no client that would start it again."""

    def __init__(self, home: Path, port: int) -> None:
        embedded, password = EmbeddedServer(home), secrets.token_hex(16)
        try:
            comind_pg.migrate(embedded.start())
            with psycopg.connect(embedded.url) as admin:
                admin.execute(SQL(_SETUP).format(administrator=SQL(ADMINISTRATOR), password=password))
        finally:
            embedded.stop()
        self._pg_ctl, self._data, self._log = embedded.program("pg_ctl"), embedded.status().data, home / "server.log"
        # First, so that it wins. The lines after it let `comind-pg db psql` open the data of a failed run.
        access = self._data / "pg_hba.conf"
        access.write_text(f"host all all {_HOST}/32 scram-sha-256\n{access.read_text()}")
        self._options = f"-h {_HOST} -p {port} -k ''"
        self.admin_url, self.url = (
            f"postgresql://{user}:{password}@{_HOST}:{port}/{DATABASE}" for user in (ADMINISTRATOR, "backend")
        )

    def start(self) -> None:
        if not self._control("start", "-o", self._options):
            raise RuntimeError(f"the scratch server did not start:\n{self._log.read_text()[-2000:]}")

    def stop_immediately(self) -> bool:
        return self._control("stop", "--mode=immediate")

    def times_logged(self, words: str) -> int:
        return self._log.read_text(errors="replace").count(words)

    def _control(self, *arguments: str) -> bool:
        command = [str(self._pg_ctl), "-D", str(seen_from_inside(self._data)), *arguments]
        with self._log.open("ab") as log:
            return run_as_server(command, cwd=self._data, stdout=log, stderr=log).returncode == 0


@contextmanager
def loopback_server(home: Path) -> Iterator[Server]:
    # While the server is down, this keeps its port from being given to another program. Only Linux lets both bind it.
    with socket.socket() as reservation:
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind((_HOST, 0))
        server = Server(home, reservation.getsockname()[1])
        if sys.platform != "linux":
            reservation.close()
        try:
            server.start()
            yield server
        finally:
            server.stop_immediately()
