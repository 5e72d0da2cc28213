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

HOST = "127.0.0.1"
SETUP = """
    ALTER ROLE {administrator} PASSWORD {password};
    CREATE ROLE backend LOGIN PASSWORD {password} IN ROLE comind_app;
    CREATE TABLE public.orders (mark text NOT NULL);
    GRANT INSERT ON public.orders TO backend
"""


class Node:
    """One PostgreSQL on TCP, with no client that would start it again."""

    def __init__(self, pg_ctl: Path, data: Path, port: int, log: Path) -> None:
        self._pg_ctl, self._data, self._port, self._log = pg_ctl, data, port, log

    def url_for(self, user: str, password: str, database: str) -> str:
        return f"postgresql://{user}:{password}@{HOST}:{self._port}/{database}"

    def start(self) -> None:
        if not self._control("start", "-o", f"-h {HOST} -p {self._port} -k ''"):
            raise RuntimeError(f"the scratch server did not start:\n{self._log.read_text()[-2000:]}")

    def stop_immediately(self) -> bool:
        return self._control("stop", "--mode=immediate")

    def times_logged(self, words: str) -> int:
        return self._log.read_text(errors="replace").count(words)

    def _control(self, *arguments: str) -> bool:
        command = [str(self._pg_ctl), "-D", str(seen_from_inside(self._data)), *arguments]
        with self._log.open("ab") as log:
            return run_as_server(command, cwd=self._data, stdout=log, stderr=log).returncode == 0


class Server(Node):
    """The embedded server's programs, data and settings."""

    def __init__(self, home: Path, port: int) -> None:
        embedded, password = EmbeddedServer(home), secrets.token_hex(16)
        try:
            comind_pg.migrate(embedded.start())
            with psycopg.connect(embedded.url) as admin:
                admin.execute(SQL(SETUP).format(administrator=SQL(ADMINISTRATOR), password=password))
        finally:
            embedded.stop()
        super().__init__(embedded.program("pg_ctl"), embedded.status().data, port, home / "server.log")
        # First, so that it wins. The lines after it let `comind-pg db psql` open the data of a failed run.
        access = self._data / "pg_hba.conf"
        access.write_text(f"host all all {HOST}/32 scram-sha-256\n{access.read_text()}")
        self.admin_url, self.url = (self.url_for(user, password, DATABASE) for user in (ADMINISTRATOR, "backend"))


@contextmanager
def reserved_port() -> Iterator[int]:
    # While the server is down, this keeps its port from being given to another program. Only Linux lets both bind it.
    with socket.socket() as reservation:
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind((HOST, 0))
        port = reservation.getsockname()[1]
        if sys.platform != "linux":
            reservation.close()
        yield port


@contextmanager
def loopback_server(home: Path) -> Iterator[Server]:
    with reserved_port() as port:
        server = Server(home, port)
        try:
            server.start()
            yield server
        finally:
            server.stop_immediately()
