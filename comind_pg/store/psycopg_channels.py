"""Calls over psycopg: on one connection, or on a pool of our own."""

import asyncio
import select
from collections.abc import Callable, Sequence
from typing import Any

from psycopg import AsyncConnection, AsyncCursor, Connection, Cursor
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row
from psycopg_pool import AsyncConnectionPool, ConnectionPool

from comind_pg.effects import drive, drive_async
from comind_pg.settings import Settings
from comind_pg.store.calls import Call
from comind_pg.store.connecting import connection_options
from comind_pg.store.exchange import Guard, Statement, exchange
from comind_pg.store.failures import translated

_PLACEHOLDER = "%({})s"


def _guard(connection: Connection[Any] | AsyncConnection[Any]) -> Guard:
    is_free = connection.autocommit and connection.pgconn.transaction_status == TransactionStatus.IDLE
    return Guard.TRANSACTION if is_free else Guard.SAVEPOINT


class ConnectionChannel:
    def __init__(self, connection: Connection[Any]) -> None:
        self._connection = connection

    def run(self, calls: Sequence[Call]) -> list[Any]:
        with translated():
            return drive(exchange(calls, _PLACEHOLDER, _guard(self._connection)), self._execute)

    def _execute(self, statement: Statement) -> object:
        with Cursor(self._connection, row_factory=tuple_row) as cursor:
            cursor.execute(*statement)
            return cursor.fetchall()[0][0] if cursor.description else None


class AsyncConnectionChannel:
    def __init__(self, connection: AsyncConnection[Any]) -> None:
        self._connection = connection

    async def run(self, calls: Sequence[Call]) -> list[Any]:
        with translated():
            return await drive_async(exchange(calls, _PLACEHOLDER, _guard(self._connection)), self._execute)

    async def _execute(self, statement: Statement) -> object:
        async with AsyncCursor(self._connection, row_factory=tuple_row) as cursor:
            await cursor.execute(*statement)
            return (await cursor.fetchall())[0][0] if cursor.description else None


def _was_cut(connection: Connection[Any] | AsyncConnection[Any]) -> bool:
    """A server says nothing on an idle connection but goodbye, so a healthy one costs no round trip."""
    if not hasattr(select, "poll"):
        return False
    poller = select.poll()
    poller.register(connection.fileno(), select.POLLIN)
    return bool(poller.poll(0))


def _pool_options(url: str, settings: Settings) -> dict[str, Any]:
    return {
        "kwargs": connection_options(url, settings.connect_timeout),
        "min_size": 1,
        "max_size": settings.pool_size,
        "timeout": settings.connect_timeout,
        # The pool doubles its pause between tries. Giving up soon lets the next call start afresh.
        "reconnect_timeout": settings.connect_timeout,
        "open": False,
    }


class PoolChannel:
    """Holds a connection only while the calls run."""

    def __init__(self, url: str, settings: Settings, wake: Callable[[], str]) -> None:
        """`wake` gives the URL before each new connection, and may start the server."""
        self._pool: ConnectionPool[Connection[Any]] = ConnectionPool(wake, **_pool_options(url, settings))
        self._pool.open()

    def run(self, calls: Sequence[Call]) -> list[Any]:
        with translated():
            # The pool's own check pauses longer after each dead connection, and a restart kills them all.
            while True:
                with self._pool.connection() as connection:
                    if not _was_cut(connection):
                        return ConnectionChannel(connection).run(calls)
                    connection.close()

    def close(self) -> None:
        self._pool.close()


class AsyncPoolChannel:
    def __init__(self, url: str, settings: Settings, wake: Callable[[], str]) -> None:
        async def wake_aside() -> str:
            return await asyncio.to_thread(wake)

        self._pool: AsyncConnectionPool[AsyncConnection[Any]] = AsyncConnectionPool(
            wake_aside, **_pool_options(url, settings)
        )

    async def run(self, calls: Sequence[Call]) -> list[Any]:
        with translated():
            await self._pool.open()
            while True:
                async with self._pool.connection() as connection:
                    if not _was_cut(connection):
                        return await AsyncConnectionChannel(connection).run(calls)
                    await connection.close()

    async def close(self) -> None:
        await self._pool.close()
