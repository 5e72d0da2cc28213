"""Servers of a test's own, on loopback: a primary, its streaming replica, and PgBouncer."""

import os
import secrets
import shutil
import signal
import socket
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import psycopg

from comind_pg.store.embedded.account import hand_over, run_as_server
from comind_pg.store.embedded.binaries import installed_binaries
from tests.support.helpers import eventually

PGBOUNCER = shutil.which("pgbouncer", path=os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin"]))


@dataclass(frozen=True)
class Server:
    """Every role has the one password."""

    major: str
    port: int
    password: str

    def url(self, user="postgres", database="postgres"):
        return f"postgresql://{user}:{self.password}@127.0.0.1:{self.port}/{database}"

    def execute(self, *statements, database="postgres"):
        """As the superuser. Gives the first value of the last statement, if it has one."""
        with psycopg.connect(self.url(database=database), autocommit=True) as connection:
            for statement in statements:
                cursor = connection.execute(statement)
            return cursor.fetchone()[0] if cursor.description else None


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def _folder(**files):
    """Not under pytest's own, which the server's user cannot enter."""
    with tempfile.TemporaryDirectory(prefix="comind-test-") as name:
        for file, text in files.items():
            Path(name, file).write_text(text)
        hand_over(Path(name))
        yield Path(name)


def _run(folder, *command):
    result = run_as_server(command, cwd=folder)
    assert result.returncode == 0, [result.stderr.decode(), *(log.read_text() for log in folder.glob("log"))]


@contextmanager
def _serving(folder, server):
    control = [installed_binaries(server.major) / "pg_ctl", "-D", "data"]
    options = f"-p {server.port} -h 127.0.0.1 -k '' -c fsync=off"
    _run(folder, *control, "-l", "log", "-o", options, "start")
    try:
        yield server
    finally:
        _run(folder, *control, "-m", "immediate", "stop")


@contextmanager
def primary(major):
    server = Server(major, _free_port(), secrets.token_hex())
    with _folder(password=server.password) as folder:
        options = ["-U", "postgres", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--no-sync"]
        _run(folder, installed_binaries(major) / "initdb", "-D", "data", *options)
        with _serving(folder, server):
            yield server


@contextmanager
def replica_of(server):
    with _folder() as folder:
        options = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest"]
        _run(folder, installed_binaries(server.major) / "pg_basebackup", "-d", server.url(), "-D", "data", *options)
        with _serving(folder, replace(server, port=_free_port())) as replica:
            yield replica


@contextmanager
def pgbouncer_before(server, user):
    """In transaction mode, with one connection to the server, which every client must therefore share."""
    pooler = replace(server, port=_free_port())
    settings = f"""
[databases]
* = host=127.0.0.1 port={server.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {pooler.port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
pool_mode = transaction
default_pool_size = 1
logfile = log
pidfile = pid
"""
    with _folder(settings=settings, users=f'"{user}" "{server.password}"\n') as folder:
        _run(folder, PGBOUNCER, "--daemon", "settings")
        pid = int(eventually(lambda: "".join(file.read_text() for file in folder.glob("pid"))))
        try:
            eventually(lambda: "process up" in (folder / "log").read_text())
            yield pooler
        finally:
            os.kill(pid, signal.SIGKILL)
