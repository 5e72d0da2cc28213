"""A SQLSTATE picks the exception class."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import psycopg
from psycopg_pool import PoolClosed, PoolTimeout

from comind_pg import errors

MIGRATE_ADVICE = "run `comind-pg migrate`"
UPGRADE_ADVICE = "upgrade comind-pg"

_OURS: dict[str, type[errors.ComindError]] = {
    "CM001": errors.InvalidInputError,
    "CM002": errors.NotFoundError,
    "CM003": errors.EmbedderMismatchError,
    "CM005": errors.SchemaError,
}
_NO_SUCH_SCHEMA_OR_FUNCTION = ("3F000", "42883")
# PostgreSQL quotes the call for which it has no function. Only a tenant-wide one lacks the argument `within`.
_CONFINED_CALL = re.compile(r"(comind\.\w+)\(.*\bwithin => ")
_CONNECTION_LOST = ("08", "57P")
_BAD_DATA = "22"
_NOT_ALLOWED = "42501"
_READ_ONLY = "25006"
_LOCK_TIMEOUT = "55P03"
_OLD_SNAPSHOT = "40001"


def translate(error: BaseException) -> errors.ComindError:
    """Takes an error of psycopg, or of whichever driver lies under SQLAlchemy."""
    if isinstance(error, PoolClosed):
        return errors.DatabaseUnavailableError("this client has been closed")
    if isinstance(error, PoolTimeout):
        return errors.DatabaseUnavailableError(
            "the database is unreachable, or takes no more connections: none could be made within connect_timeout"
        )
    state: str = getattr(error, "sqlstate", None) or getattr(error, "pgcode", None) or ""
    message = (
        getattr(getattr(error, "diag", None), "message_primary", None)
        or getattr(error.__cause__, "message", None)
        or str(error).strip()
    )
    if state in _OURS:
        return _OURS[state](message)
    if state in _NO_SUCH_SCHEMA_OR_FUNCTION and (confined := _CONFINED_CALL.search(message)):
        return errors.InvalidInputError(
            f"this call ({confined[1]}) concerns the whole tenant, so a mind from within() cannot make it"
        )
    if state in _NO_SUCH_SCHEMA_OR_FUNCTION:
        return errors.SchemaError(f"the comind schema is missing or too old: {MIGRATE_ADVICE} ({message})")
    if state.startswith(_BAD_DATA):
        return errors.InvalidInputError(message)
    if state.startswith(_CONNECTION_LOST) or (not state and isinstance(error, psycopg.OperationalError)):
        return errors.DatabaseUnavailableError(f"the database is unreachable: {message}")
    if state == _LOCK_TIMEOUT and message.endswith("due to lock timeout"):
        return errors.DatabaseError(
            "gave up waiting for an open transaction that holds a context, a thread, a memory or a table "
            f"that this call needs: try again once that has ended, or raise lock_timeout ({message})"
        )
    if state == _OLD_SNAPSHOT and "due to concurrent" in message:
        return errors.DatabaseError(
            "what this call needs has been changed or erased since your transaction began: "
            f"roll back, and try again ({message})"
        )
    if state == _READ_ONLY:
        return errors.DatabaseError(f"this connection is read-only, as on a replica: write to the primary ({message})")
    if state == _NOT_ALLOWED and message.endswith("schema comind"):
        return errors.DatabaseError(f"{message}: have an administrator GRANT comind_app to this user")
    if state == _NOT_ALLOWED and message.endswith("schema comind_analytics"):
        advice = "only a superuser or a member of comind_owner manages analysts, or lists tenants"
        return errors.DatabaseError(f"{message}: {advice}")
    return errors.DatabaseError(message)


def is_lock_timeout(error: BaseException) -> bool:
    return isinstance(error.__cause__, psycopg.errors.LockNotAvailable)


def breaks_a_constraint(error: BaseException) -> bool:
    return isinstance(error.__cause__, psycopg.IntegrityError)


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        raise translate(error) from error
