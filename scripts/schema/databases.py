"""Short-lived databases, built from sql/ or by the revisions."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psycopg

import comind_pg
from benchmarks.scratch import drop_database, new_database
from comind_pg import EmbeddedServer
from scripts import ROOT


@contextmanager
def temporary_server() -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix="comind-schema-") as home:
        server = EmbeddedServer(Path(home))
        try:
            with psycopg.connect(server.start(), autocommit=True) as admin:
                admin.execute("ALTER SYSTEM SET fsync = off")
                admin.execute("SELECT pg_reload_conf()")
            yield server.url
        finally:
            server.stop()


@contextmanager
def empty_database(server_url: str) -> Iterator[str]:
    url = new_database(server_url)
    try:
        yield url
    finally:
        drop_database(server_url, url)


@contextmanager
def database_at(server_url: str, revision: str) -> Iterator[str]:
    with empty_database(server_url) as url:
        comind_pg.migrate(url, to=revision)
        yield url


def source_files(root: Path = ROOT) -> list[Path]:
    """The files that sql/schema.sql includes, in its order. It fails if a file of the schema is not among them."""
    index = (root / "sql/schema.sql").read_text(encoding="utf-8")
    listed = [root / "sql" / name for name in re.findall(r"^\\ir (\S+)$", index, re.MULTILINE)]
    unlisted = sorted({*root.glob("sql/*/*.sql")} - {*root.glob("sql/citus/*"), *listed})
    if unlisted:
        raise SystemExit(f"List these in sql/schema.sql: {', '.join(str(path.relative_to(root)) for path in unlisted)}")
    return listed


def build_from_source(url: str, root: Path = ROOT) -> None:
    with psycopg.connect(url) as connection:
        for path in (root / "sql/privileged.sql", root / "sql/session.sql", *source_files(root)):
            try:
                connection.execute(path.read_text(encoding="utf-8"))
            except psycopg.Error as error:
                raise SystemExit(f"{path.relative_to(root)} fails: {error}") from None
