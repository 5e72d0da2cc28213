"""From a URL to a connection, and the check that its schema will do."""

import math
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from comind_pg.errors import SchemaError
from comind_pg.settings import Settings
from comind_pg.store.calls import Call, rows_of
from comind_pg.store.deadlines import AsyncOwnConnection, OwnConnection, seconds_allowed
from comind_pg.store.failures import MIGRATE_ADVICE, UPGRADE_ADVICE, translated
from comind_pg.store.migrations.revisions import numbers

REQUIRED_REVISION = numbers()[-1]

_KEEPALIVE_PROBES = 3
# Asked once for each connection. Nothing is set for the session, which behind a pooler is not ours.
_DEFAULTS = "SHOW default_transaction_isolation; SHOW extra_float_digits"


def connection_options(url: str, settings: Settings) -> dict[str, Any]:
    in_url = conninfo_to_dict(url)
    unless_in_url = {
        "connect_timeout": math.ceil(settings.connect_timeout),
        "keepalives": int(settings.keepalive_seconds > 0),
        "keepalives_idle": settings.keepalive_seconds,
        "keepalives_interval": math.ceil(settings.keepalive_seconds / _KEEPALIVE_PROBES),
        "keepalives_count": _KEEPALIVE_PROBES,
    }
    if not settings.keepalive_seconds:
        del unless_in_url["keepalives_idle"], unless_in_url["keepalives_interval"]
    return {
        "autocommit": True,
        "client_encoding": "utf8",
        "fallback_application_name": "comind-pg",
        # A pooler in transaction mode loses prepared statements, and the functions cache their own plans.
        "prepare_threshold": None,
        **{name: value for name, value in unless_in_url.items() if name not in in_url},
    }


def _will_not_do(isolation: str, float_digits: str) -> bool:
    """The functions set all else that they depend on. These two act outside them: before the call, and on its reply."""
    return isolation != "read committed" or int(float_digits) < 0


def prepare(connection: OwnConnection, settings: Settings) -> None:
    connection.seconds_allowed = seconds_allowed(settings)
    shown = connection.execute(_DEFAULTS)
    [(isolation,)] = shown.fetchall()
    shown.nextset()
    [(float_digits,)] = shown.fetchall()
    connection.needs_pinning = _will_not_do(isolation, float_digits)


async def prepare_async(connection: AsyncOwnConnection, settings: Settings) -> None:
    connection.seconds_allowed = seconds_allowed(settings)
    shown = await connection.execute(_DEFAULTS)
    [(isolation,)] = await shown.fetchall()
    shown.nextset()
    [(float_digits,)] = await shown.fetchall()
    connection.needs_pinning = _will_not_do(isolation, float_digits)


def connect(url: str, settings: Settings) -> OwnConnection:
    """Outside the pool."""
    connection = OwnConnection.connect(url, **connection_options(url, settings))
    try:
        prepare(connection, settings)
    except BaseException:
        connection.close()
        raise
    return connection


def check_schema(url: str, settings: Settings) -> None:
    """Connects outside the pool, which would hide the cause of a failure behind its retries."""
    with translated(), connect(url, settings) as connection:
        if connection.needs_pinning:
            # A replica refuses any serializable transaction.
            connection.execute("BEGIN ISOLATION LEVEL READ COMMITTED")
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
