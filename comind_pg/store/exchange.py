"""The statements that make some calls atomic, written once for every kind of connection."""

from collections.abc import Generator, Mapping, Sequence
from contextlib import suppress
from enum import Enum
from typing import Any

from comind_pg.store.calls import Call, rows_of

Statement = tuple[str, Mapping[str, object]]

_RETRIES = 3
# A serialization failure, and a deadlock.
_LOST_A_RACE = ("40001", "40P01")


def begin_statement(mode: str = "READ COMMITTED") -> str:
    """Opens a transaction of our own, whatever the session's defaults. It stays read-only if they say so."""
    return f"BEGIN ISOLATION LEVEL {mode}; SET LOCAL extra_float_digits = 1"


class Atomicity(Enum):
    """The statements that begin, commit and roll back a group of calls."""

    TRANSACTION = (("BEGIN",), ("COMMIT",), ("ROLLBACK",))
    # On a connection of our own whose defaults will not do: even a lone call needs it.
    PINNED = ((begin_statement(),), ("COMMIT",), ("ROLLBACK",))
    # In the caller's transaction: a refused call must not abort the caller's other work.
    SAVEPOINT = (
        ("SAVEPOINT comind_call",),
        ("RELEASE SAVEPOINT comind_call",),
        ("ROLLBACK TO SAVEPOINT comind_call", "RELEASE SAVEPOINT comind_call"),
    )
    # In a longer transaction of our own, which any failure ends.
    NONE = ((), (), ())


def exchange(calls: Sequence[Call], placeholder: str, atomicity: Atomicity) -> Generator[Statement, Any, list[Any]]:
    """Yields statements, and is sent the one value that each returns."""
    # A transaction of our own that lost a race has changed nothing, and can simply run again.
    retries = _RETRIES if atomicity in (Atomicity.TRANSACTION, Atomicity.PINNED) else 0
    for _ in range(retries):
        try:
            return (yield from _attempt(calls, placeholder, atomicity))
        except Exception as error:
            if getattr(error, "sqlstate", None) not in _LOST_A_RACE:
                raise
    return (yield from _attempt(calls, placeholder, atomicity))


def _attempt(calls: Sequence[Call], placeholder: str, atomicity: Atomicity) -> Generator[Statement, Any, list[Any]]:
    is_atomic_alone = atomicity is Atomicity.TRANSACTION and len(calls) == 1
    if is_atomic_alone:
        atomicity = Atomicity.NONE
    begin, commit, rollback = atomicity.value
    for statement in begin:
        yield statement, {}
    replies = []
    try:
        for call in calls:
            replies.append((yield call.statement(placeholder), call.parameters()))
    except GeneratorExit:
        raise
    except BaseException:
        # If the connection is gone, the first error is the one that says why.
        with suppress(Exception):
            for statement in rollback:
                yield statement, {}
        raise
    for statement in commit:
        yield statement, {}
    return rows_of(replies)
