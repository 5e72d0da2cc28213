"""A database that lasts for one benchmark."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import comind_pg
from comind_pg import Comind, EmbeddedServer


@contextmanager
def scratch_database() -> Iterator[Comind]:
    with tempfile.TemporaryDirectory(prefix="comind-bench-") as home:
        server = EmbeddedServer(Path(home))
        try:
            comind_pg.migrate(server.start())
            with Comind(server.url, home=home) as db:
                yield db
        finally:
            server.stop()
