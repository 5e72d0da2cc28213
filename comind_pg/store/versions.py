"""The versions of the server and of pgvector, which must be told before there is a schema to ask."""

import re
from typing import Any

from psycopg import Connection

from comind_pg.types.checkup import Finding

# The doctor warns of any other, and the privileged step refuses an older one.
TESTED_MAJORS = (17, 18)
_LEAST_PGVECTOR = (0, 8)
# It mends faults in vacuuming HNSW indexes.
_ADVISED_PGVECTOR = (0, 8, 4)

_PGVECTOR = """
    SELECT (SELECT extversion FROM pg_catalog.pg_extension WHERE extname = 'vector'),
        (SELECT default_version FROM pg_catalog.pg_available_extensions WHERE name = 'vector')
"""


def server_finding(connection: Connection[Any]) -> Finding:
    major, minor = divmod(connection.info.server_version, 10_000)
    server = f"PostgreSQL {major}.{minor}"
    if major in TESTED_MAJORS:
        return Finding(check="server", level="ok", message=server)
    fix = f"use PostgreSQL {' or '.join(map(str, TESTED_MAJORS))}"
    return Finding(check="server", level="warning", message=f"{server} is not tested with comind-pg", fix=fix)


def pgvector_finding(connection: Connection[Any]) -> Finding:
    [(installed, available)] = connection.execute(_PGVECTOR).fetchall()
    if _is_at_least(installed, _ADVISED_PGVECTOR):
        return Finding(check="pgvector", level="ok", message=f"pgvector {installed}")
    fix = "ALTER EXTENSION vector UPDATE" if installed else "CREATE EXTENSION vector"
    if not _is_at_least(available, _ADVISED_PGVECTOR):
        fix = f"install pgvector {_spelled(_ADVISED_PGVECTOR)} or later on the server, then run {fix}"
    if _is_at_least(installed, _LEAST_PGVECTOR):
        message = f"pgvector {installed} lacks the fixes of {_spelled(_ADVISED_PGVECTOR)} for vacuuming HNSW indexes"
        return Finding(check="pgvector", level="warning", message=message, fix=fix)
    message = f"pgvector {installed} is too old" if installed else "this database does not have pgvector"
    return Finding(check="pgvector", level="error", message=message, fix=fix)


def _is_at_least(version: str | None, least: tuple[int, ...]) -> bool:
    return version is not None and tuple(map(int, re.findall(r"\d+", version))) >= least


def _spelled(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))
