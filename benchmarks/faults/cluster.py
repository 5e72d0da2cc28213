"""A scratch Citus cluster on loopback: a coordinator and two workers, of which an outage stops each in turn."""

import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg
from psycopg.sql import SQL

from benchmarks.cluster import distribute, run
from benchmarks.faults.server import HOST, SETUP, Node, reserved_port
from comind_pg.store.embedded.account import hand_over, run_as_server, seen_from_inside
from comind_pg.store.embedded.layout import ADMINISTRATOR

_NODES = ("coordinator", "worker-1", "worker-2")
_SHARDS = 8
_SETTINGS = f"""
shared_preload_libraries = citus
max_connections = 200
citus.enable_statistics_collection = off
citus.local_hostname = '{HOST}'
citus.node_conninfo = 'sslmode=disable'
# A crash can leave a transaction prepared on a worker, with its locks, until the coordinator settles it.
citus.recover_2pc_interval = 1s
"""


class Cluster:
    """It has the methods of `Server`."""

    def __init__(self, home: Path, programs: Path, stack: ExitStack) -> None:
        password = secrets.token_hex(16)
        self._nodes: list[Node] = []
        self._outages = 0
        self._log = home / "server.log"
        for name in _NODES:
            data = _initialised(home / name, programs, password)
            self._nodes.append(Node(programs / "pg_ctl", data, stack.enter_context(reserved_port()), self._log))
            stack.callback(self._nodes[-1].stop_immediately)
            self._nodes[-1].start()
        urls = [node.url_for(ADMINISTRATOR, password, "postgres") for node in self._nodes]
        self.admin_url, self.url = urls[0], self._nodes[0].url_for("backend", password, "postgres")
        for url in urls:
            run(url, "CREATE EXTENSION citus")
        _share_password(urls, password, ADMINISTRATOR)
        distribute(urls, _SHARDS)
        with psycopg.connect(self.admin_url) as admin:
            admin.execute(SQL("ALTER ROLE comind_owner PASSWORD {}").format(password))
            admin.execute(SQL(SETUP).format(administrator=SQL(ADMINISTRATOR), password=password))
        _share_password(urls, password, "comind_owner", "backend")

    def stop_immediately(self) -> bool:
        self._outages += 1
        return self._victim.stop_immediately()

    def start(self) -> None:
        self._victim.start()

    def times_logged(self, words: str) -> int:
        return self._victim.times_logged(words)

    @property
    def _victim(self) -> Node:
        return self._nodes[self._outages % len(self._nodes)]


def _share_password(urls: list[str], password: str, *roles: str) -> None:
    """Lets each node connect to the others as these roles."""
    for url in urls:
        with psycopg.connect(url) as admin:
            for role in roles:
                admin.execute("INSERT INTO pg_dist_authinfo VALUES (0, %s, %s)", [role, f"password={password}"])


def _initialised(folder: Path, programs: Path, password: str) -> Path:
    data = folder / "data"
    data.mkdir(parents=True)
    (folder / "password").write_text(password)
    hand_over(folder)
    inside = seen_from_inside(data)
    options = ["--auth=scram-sha-256", "--pwfile=../password", "--encoding=UTF8", "--no-sync"]
    done = run_as_server([programs / "initdb", "-D", inside, "-U", ADMINISTRATOR, *options], cwd=data)
    if done.returncode:
        raise RuntimeError(f"a scratch node could not be made:\n{done.stderr.decode(errors='replace')}")
    with (data / "postgresql.conf").open("a") as settings:
        settings.write(_SETTINGS)
    return data


@contextmanager
def loopback_cluster(home: Path, programs: Path) -> Iterator[Cluster]:
    """`programs` holds the initdb and pg_ctl of a PostgreSQL that has Citus and pgvector."""
    with ExitStack() as stack:
        yield Cluster(home, programs, stack)
