"""From a URL to a connection, and the check that its schema will do."""

import math
import re
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from comind_pg.errors import ConfigurationError, SchemaError
from comind_pg.store.calls import Call, rows_of
from comind_pg.store.failures import MIGRATE_ADVICE, UPGRADE_ADVICE, translated
from comind_pg.store.migrations.revisions import numbers

REQUIRED_REVISION = numbers()[-1]


def libpq_url(url: str) -> str:
    """Also takes SQLAlchemy's spelling, postgresql+driver://."""
    url = re.sub(r"^postgres(ql)?\+\w+://", "postgresql://", url.strip())
    try:
        if conninfo_to_dict(url) or url.startswith("postgres"):
            return url
    except (psycopg.ProgrammingError, UnicodeError):
        pass
    # libpq's own message would quote the URL, password and all.
    raise ConfigurationError("the database URL is not one: write postgresql://user:password@host:5432/name")


def connection_options(url: str, timeout: float) -> dict[str, Any]:
    return {
        "autocommit": True,
        "client_encoding": "utf8",
        "fallback_application_name": "comind-pg",
        # A pooler in transaction mode loses prepared statements, and the functions cache their own plans.
        "prepare_threshold": None,
        "connect_timeout": conninfo_to_dict(url).get("connect_timeout", math.ceil(timeout)),
    }


def check_schema(url: str, timeout: float) -> None:
    """Connects outside the pool, which would hide the cause of a failure behind its retries."""
    with translated(), psycopg.connect(url, **connection_options(url, timeout)) as connection:
        revision = _ask(connection, "schema_version")
        if revision is None or revision < REQUIRED_REVISION:
            raise SchemaError(
                f"the comind schema is at revision {revision}, and this version needs {REQUIRED_REVISION}: "
                + MIGRATE_ADVICE
            )
        if revision > REQUIRED_REVISION and (minimum := _ask(connection, "minimum_client")) > REQUIRED_REVISION:
            raise SchemaError(
                f"the comind schema is at revision {revision}, which needs a client made for {minimum} or later, "
                f"and this one was made for {REQUIRED_REVISION}: {UPGRADE_ADVICE}"
            )


def _ask(connection: psycopg.Connection[Any], function: str) -> Any:
    [answer] = rows_of(connection.execute(Call(function, {}).statement("")).fetchall()[0])
    return answer
