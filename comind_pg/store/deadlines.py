"""Connections of our own, which wait only so long for the answer to a statement.

The client keeps the time, since a server that has gone silent enforces no statement_timeout.
"""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen

from comind_pg.errors import DatabaseError, DatabaseUnavailableError
from comind_pg.settings import Settings
from comind_pg.store.calls import Call

R = TypeVar("R")

_ORDINARY_SECONDS = 60
_BULK_SECONDS = 3600
# To send the cancellation, and again to hear that it has worked.
_CANCEL_SECONDS = 2

# Their work grows with the tenant. So does that of any call with a large argument.
_BULK_FUNCTIONS = frozenset(
    {
        "apply_retention",
        "audit_outside_chain",
        "begin_reembedding",
        "cancel_reembedding",
        "context_inventory",
        "count_memories",
        "daily_stats",
        "drop_old_vectors",
        "forget",
        "impact",
        "reembedding_progress",
        "set_language",
        "set_retention",
        "settle",
        "stats",
        "sweep_for_reembedding",
        "switch_model",
        "tenant_size",
    }
)
_BULK_CHARACTERS = 100_000


def is_bulk(calls: Sequence[Call]) -> bool:
    if any(call.function in _BULK_FUNCTIONS for call in calls):
        return True
    values = (value for call in calls for value in call.parameters().values())
    return sum(len(value) for value in values if isinstance(value, str)) > _BULK_CHARACTERS


def seconds_allowed(settings: Settings, *, is_bulk: bool = False) -> float:
    if settings.call_timeout is None:
        return _BULK_SECONDS if is_bulk else _ORDINARY_SECONDS
    return settings.call_timeout or math.inf


class _OverdueError(Exception):
    pass


def _within(seconds: float, steps: PQGen[R]) -> PQGen[R]:
    """psycopg resumes its generators ten times a second even if the socket is quiet, so this needs no timer."""
    deadline = time.monotonic() + seconds
    try:
        awaited = next(steps)
        while True:
            ready = yield awaited
            if not ready and time.monotonic() > deadline:
                raise _OverdueError
            awaited = steps.send(ready)
    except StopIteration as finished:
        result: R = finished.value
        return result


def _cancelled(seconds: float) -> DatabaseError:
    return DatabaseError(
        f"the call timed out after {seconds:g} seconds and was cancelled, so its transaction did not commit. "
        "It may have been waiting for a lock. To allow longer, raise call_timeout"
    )


def _unanswered(seconds: float) -> DatabaseUnavailableError:
    return DatabaseUnavailableError(
        f"the call timed out, since the database did not answer within {seconds:g} seconds. "
        "If it was a write, it may have committed, or may still. To allow longer, raise call_timeout"
    )


class OwnConnection(psycopg.Connection[Any]):
    """One that has missed a deadline is closed: a late answer, or a late cancellation, could reach the next call."""

    seconds_allowed = math.inf
    # The session's defaults will not do, so each call needs a transaction that sets its own.
    needs_pinning = False

    def wait(self, gen: PQGen[R], *arguments: Any, **keywords: Any) -> R:
        with suppress(_OverdueError):
            return super().wait(_within(self.seconds_allowed, gen), *arguments, **keywords)
        try:
            self.cancel_safe(timeout=_CANCEL_SECONDS)
            super().wait(_within(_CANCEL_SECONDS, gen))
        except psycopg.errors.QueryCanceled as error:
            raise _cancelled(self.seconds_allowed) from error
        except (_OverdueError, psycopg.Error) as error:
            raise _unanswered(self.seconds_allowed) from error
        finally:
            self.pgconn.finish()
        raise _unanswered(self.seconds_allowed)


class AsyncOwnConnection(psycopg.AsyncConnection[Any]):
    seconds_allowed = math.inf
    needs_pinning = False

    async def wait(self, gen: PQGen[R], *arguments: Any, **keywords: Any) -> R:
        with suppress(_OverdueError):
            return await super().wait(_within(self.seconds_allowed, gen), *arguments, **keywords)
        try:
            await self.cancel_safe(timeout=_CANCEL_SECONDS)
            await super().wait(_within(_CANCEL_SECONDS, gen))
        except psycopg.errors.QueryCanceled as error:
            raise _cancelled(self.seconds_allowed) from error
        except (_OverdueError, psycopg.Error) as error:
            raise _unanswered(self.seconds_allowed) from error
        finally:
            self.pgconn.finish()
        raise _unanswered(self.seconds_allowed)
