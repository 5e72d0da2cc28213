"""A database that lasts for one benchmark."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import comind_pg
from comind_pg import Comind, EmbeddedServer


@contextmanager
def scratch_server() -> Iterator[tuple[str, str]]:
    """Its URL, and a home for its clients."""
    with tempfile.TemporaryDirectory(prefix="comind-bench-") as home:
        server = EmbeddedServer(Path(home))
        try:
            comind_pg.migrate(server.start())
            yield server.url, home
        finally:
            server.stop()


@contextmanager
def scratch_database(**options: Any) -> Iterator[Comind]:
    with scratch_server() as (url, home), Comind(url, home=home, **options) as db:
        yield db
