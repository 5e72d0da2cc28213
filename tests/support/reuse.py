"""One database, and its connections, for many tests in turn.

A new connection compiles and plans every function that it calls, which costs more than most tests do.
"""

import os
import uuid
from collections import defaultdict
from contextlib import suppress

import psycopg
from psycopg.pq import TransactionStatus

from comind_pg.store.deadlines import OwnConnection
from tests.support.helpers import tables

# Any definition, grant or setting changes a row of one. Vacuuming and analysing update pg_class in place.
_CATALOGUES = ["class", "proc", "policy", "constraint", "attribute", "namespace", "trigger", "db_role_setting"]
_MOST_BYTES = 64 * 1024 * 1024


class ReusedDatabase:
    def __init__(self, url_of, template):
        self._url_of, self._template = url_of, template
        self._idle = defaultdict(list)
        self._pid = os.getpid()
        self._create()

    def _on_server(self, statement):
        with psycopg.connect(self._url_of("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def _create(self):
        self.name = f"reused_{uuid.uuid4().hex[:12]}"
        self._on_server(f"CREATE DATABASE {self.name} TEMPLATE {self._template}")
        self.url = self._url_of(self.name)
        self._admin = psycopg.connect(self.url, autocommit=True)
        self._admin.execute("SET session_replication_role = replica")
        names = tables(self._admin)
        empty = [name for name in names if not self._admin.execute(f"SELECT FROM {name} LIMIT 1").rowcount]
        self._emptying = "; ".join(f"DELETE FROM {name}" for name in empty)
        fixed = [*(f"pg_{name}" for name in _CATALOGUES), *(name for name in names if name not in empty)]
        self._state = " UNION ALL ".join(f"SELECT count(*), sum(xmin::text::bigint) FROM {name}" for name in fixed)
        self._pristine = self._admin.execute(self._state).fetchall()

    def drop(self):
        for connection in (self._admin, *(each for idle in self._idle.values() for each in idle)):
            connection.pgconn.finish()
        self._idle.clear()
        self._on_server(f"DROP DATABASE {self.name} WITH (FORCE)")

    def reset(self):
        """Ends what the test left running, and removes its rows. If it changed anything else, starts afresh."""
        kept = [each.info.backend_pid for idle in self._idle.values() for each in idle]
        self._admin.execute(
            "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE datname = current_database() "
            "AND backend_type = 'client backend' AND pid <> pg_backend_pid() AND pid <> ALL (%s)",
            [kept],
        )
        if self._is_fit():
            self._admin.execute(self._emptying)
        else:
            self.drop()
            self._create()

    def _is_fit(self):
        try:
            [size] = self._admin.execute("SELECT pg_database_size(current_database())").fetchone()
            return size <= _MOST_BYTES and self._admin.execute(self._state).fetchall() == self._pristine
        except psycopg.Error:
            return False

    def lend_connections(self, monkeypatch):
        """A client's connection outlives its `close`, and serves the next `connect` that is like it."""
        connect, close = OwnConnection.connect, OwnConnection.close

        def connect_or_reuse(url, **options):
            if url != self.url or os.getpid() != self._pid:
                return connect(url, **options)
            key = repr(options)
            with suppress(IndexError, psycopg.OperationalError):
                connection = self._idle[key].pop()
                connection.execute("RESET ALL; SELECT pg_advisory_unlock_all()")
                return connection
            connection = connect(url, **options)
            connection.reuse_key = key
            return connection

        def keep_or_close(connection):
            key = getattr(connection, "reuse_key", None)
            is_idle = not connection.closed and connection.pgconn.transaction_status == TransactionStatus.IDLE
            if key and is_idle and os.getpid() == self._pid and connection.info.dbname == self.name:
                connection._pool = None
                if connection not in self._idle[key]:
                    self._idle[key].append(connection)
            else:
                close(connection)

        monkeypatch.setattr(OwnConnection, "connect", connect_or_reuse)
        monkeypatch.setattr(OwnConnection, "close", keep_or_close)
