"""A database that lasts for one benchmark."""

import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.sql import SQL, Identifier

import comind_pg
from comind_pg import Comind, EmbeddedServer


@contextmanager
def scratch_server(*, connections: int | None = None) -> Iterator[tuple[str, str]]:
    """Its URL, and a home for its clients."""
    with tempfile.TemporaryDirectory(prefix="comind-bench-") as home:
        server = EmbeddedServer(Path(home))
        try:
            if connections:
                with psycopg.connect(server.start(), autocommit=True) as admin:
                    admin.execute(SQL("ALTER SYSTEM SET max_connections = {}").format(connections))
                server.stop()
            comind_pg.migrate(server.start())
            yield server.url, home
        finally:
            server.stop()


@contextmanager
def scratch_database(**options: Any) -> Iterator[Comind]:
    with scratch_server() as (url, home), Comind(url, home=home, **options) as db:
        yield db


def new_database(server_url: str, *, copy_of: str | None = None) -> str:
    """The URL of another database on that server: empty, or a copy of one that nobody is connected to."""
    name = f"bench_{uuid.uuid4().hex}"
    template = conninfo_to_dict(copy_of)["dbname"] if copy_of else "template1"
    with psycopg.connect(server_url, autocommit=True) as admin:
        admin.execute(SQL("CREATE DATABASE {} TEMPLATE {}").format(Identifier(name), Identifier(template)))
    server = urlsplit(server_url)
    return f"postgresql://{server.netloc}/{name}?{server.query}"


def drop_database(server_url: str, url: str) -> None:
    with psycopg.connect(server_url, autocommit=True) as admin:
        admin.execute(SQL("DROP DATABASE {} (FORCE)").format(Identifier(conninfo_to_dict(url)["dbname"])))


def tidy(url: str) -> None:
    """Does now what autovacuum and the checkpointer would otherwise do during a measurement."""
    with psycopg.connect(url, autocommit=True) as admin:
        admin.execute("VACUUM ANALYZE")
        admin.execute("CHECKPOINT")
