"""Compares databases by pg_dump, which also sees whatever catalogue.sql does not know of."""

import difflib
import re
import subprocess
from dataclasses import dataclass, replace

import psycopg

from comind_pg import EmbeddedServer
from scripts.schema.catalogue import seed_rows
from scripts.schema.databases import empty_database


@dataclass(frozen=True)
class Snapshot:
    schema: str
    rows: list[str]

    def lines(self) -> list[str]:
        return [*self.schema.splitlines(), *self.rows]


def snapshot(url: str) -> Snapshot:
    with psycopg.connect(url) as connection:
        return Snapshot(schema=_dump(url), rows=sorted(row.create for row in seed_rows(connection)))


def difference(server_url: str, *, expected: Snapshot, found: Snapshot) -> str:
    """A unified diff, which is empty if the two have the same schema, grants and rows."""
    if expected.schema != found.schema:
        expected, found = _parsed_again(server_url, expected), _parsed_again(server_url, found)
    return "\n".join(difflib.unified_diff(expected.lines(), found.lines(), "expected", "found", lineterm=""))


def _parsed_again(server_url: str, original: Snapshot) -> Snapshot:
    """PostgreSQL prints some expressions, such as BETWEEN, with brackets that it drops on reading them back."""
    with empty_database(server_url) as url:
        with psycopg.connect(url) as connection:
            connection.execute(original.schema)
        return replace(original, schema=_dump(url))


def _dump(url: str) -> str:
    options = ["--schema-only", "--encoding=UTF8", "--exclude-table=comind_private.alembic_version"]
    command = [str(EmbeddedServer().program("pg_dump")), *options, url]
    text = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout
    return re.sub(r"^\\(un)?restrict .*$", "", text, flags=re.MULTILINE)
