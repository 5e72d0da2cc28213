"""Reads a database's schema as parts, each with the statements that create and drop it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psycopg
from psycopg.rows import class_row
from psycopg.sql import Literal

from comind_pg.store.migrations.revisions import read

# On this path PostgreSQL writes our own names in full, and pgvector's without a schema.
_PATH = """
    SELECT set_config('search_path', format('pg_catalog, %s', extnamespace::regnamespace), true)
    FROM pg_extension
    WHERE extname = 'vector'
"""
_TABLES = """
    SELECT format('%s.%I', c.relnamespace::regnamespace, c.relname),
        array_agg(quote_ident(a.attname) ORDER BY a.attnum),
        array_agg(quote_ident(a.attname) ORDER BY a.attnum) FILTER (WHERE a.attnum = ANY (i.indkey))
    FROM pg_class c
    JOIN pg_index i ON i.indrelid = c.oid AND i.indisprimary
    JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
    WHERE c.relnamespace = 'comind_private'::regnamespace AND c.relname <> 'alembic_version'
    GROUP BY c.oid
"""


@dataclass(frozen=True)
class Part:
    kind: str
    name: str
    create: str
    drop: str
    replace: str | None
    """Turns another version of the part into this one, without dropping it."""
    needs: list[str]
    """The keys of the parts that must exist first."""
    owner: str | None
    """The key of the part that takes this one with it when it is dropped."""
    shape: list[str] = field(default_factory=list)
    """What `replace` cannot change, but may append to: a routine's signature, or a view's columns."""
    clause: str | None = None
    """How it is written within the statement that creates its owner."""
    position: int = 0
    """Of a column or an attribute, from 1."""

    @property
    def key(self) -> str:
        return f"{self.kind} {self.name}"


Catalogue = dict[str, Part]


def read_catalogue(url: str, *, after: str = "") -> Catalogue:
    """The parts as they would be after a script, which is rolled back."""
    query = Path(__file__).with_suffix(".sql").read_text(encoding="utf-8")
    with psycopg.connect(url) as connection, connection.transaction(force_rollback=True):
        connection.execute(read("sql/session.sql"))
        connection.execute(after)
        connection.execute("RESET ROLE; SET LOCAL jit = off")
        connection.execute(_PATH)
        parts = connection.cursor(row_factory=class_row(Part)).execute(query).fetchall()
        return {part.key: part for part in [*parts, *seed_rows(connection)]}


def seed_rows(connection: psycopg.Connection[Any]) -> Iterator[Part]:
    """The rows that a new database comes with, such as the ranking weights."""
    for table, columns, key_columns in connection.execute(_TABLES).fetchall():
        as_text = ", ".join(f"{column}::text" for column in columns)
        for row in connection.execute(f"SELECT {as_text} FROM {table}"):
            values = {column: Literal(value).as_string() for column, value in zip(columns, row, strict=True)}
            this_row = " AND ".join(f"{column} = {values[column]}" for column in key_columns)
            assignments = ", ".join(f"{column} = {values[column]}" for column in columns if column not in key_columns)
            yield Part(
                kind="row",
                name=f"{table} {this_row}",
                create=f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join(values.values())})",
                drop=f"DELETE FROM {table} WHERE {this_row}",
                replace=f"UPDATE {table} SET {assignments} WHERE {this_row}",
                needs=[f"table {table}"],
                owner=f"table {table}",
            )
