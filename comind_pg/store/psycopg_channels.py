"""Calls over psycopg: on one connection, or on a pool of our own."""

import asyncio
import select
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from pgvector import HalfVector
from pgvector.psycopg.halfvec import HalfVectorBinaryDumper
from psycopg import AsyncConnection, AsyncCursor, Connection, Cursor
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row
from psycopg_pool import AsyncConnectionPool, ConnectionPool

from comind_pg.effects import Wait, drive, drive_async
from comind_pg.errors import DatabaseUnavailableError, NotFoundError
from comind_pg.processes import PerProcess
from comind_pg.settings import Settings
from comind_pg.store.calls import NO_LANE, Call, Lane, memory_lookup
from comind_pg.store.connecting import connect, connection_options, prepare, prepare_async
from comind_pg.store.deadlines import AsyncOwnConnection, OwnConnection, is_bulk, seconds_allowed
from comind_pg.store.exchange import Atomicity, Statement, exchange
from comind_pg.store.failures import translated
from comind_pg.store.lazy_pool import LazyPool
from comind_pg.store.shares import Shares

_PLACEHOLDER = "%({})s"

# Closes a channel's connections if it has been unused for so many seconds. Any thread may call it.
Release = Callable[[float], None]


def _atomicity(connection: Connection[Any] | AsyncConnection[Any]) -> Atomicity:
    is_free = connection.autocommit and connection.pgconn.transaction_status == TransactionStatus.IDLE
    if not is_free:
        return Atomicity.SAVEPOINT
    if isinstance(connection, OwnConnection | AsyncOwnConnection) and connection.needs_pinning:
        return Atomicity.PINNED
    return Atomicity.TRANSACTION


def _send_vectors_in_binary(cursor: Cursor[Any] | AsyncCursor[Any]) -> None:
    """On the cursor alone, since the connection may be the caller's. The server infers the type from the function."""
    cursor.adapters.register_dumper(HalfVector, HalfVectorBinaryDumper)


class ConnectionChannel:
    def __init__(self, connection: Connection[Any], atomicity: Atomicity | None = None) -> None:
        self._connection, self._atomicity = connection, atomicity

    def run(self, calls: Sequence[Call], lane: Lane = NO_LANE) -> list[Any]:
        with translated():
            return drive(exchange(calls, _PLACEHOLDER, self._atomicity or _atomicity(self._connection)), self._execute)

    def _execute(self, statement: Statement) -> object:
        with Cursor(self._connection, row_factory=tuple_row) as cursor:
            _send_vectors_in_binary(cursor)
            cursor.execute(*statement)
            return cursor.fetchall()[0][0] if cursor.description else None


class AsyncConnectionChannel:
    def __init__(self, connection: AsyncConnection[Any], atomicity: Atomicity | None = None) -> None:
        self._connection, self._atomicity = connection, atomicity

    async def run(self, calls: Sequence[Call], lane: Lane = NO_LANE) -> list[Any]:
        with translated():
            return await drive_async(
                exchange(calls, _PLACEHOLDER, self._atomicity or _atomicity(self._connection)), self._execute
            )

    async def _execute(self, statement: Statement) -> object:
        async with AsyncCursor(self._connection, row_factory=tuple_row) as cursor:
            _send_vectors_in_binary(cursor)
            await cursor.execute(*statement)
            return (await cursor.fetchall())[0][0] if cursor.description else None


def _is_disconnected(connection: Connection[Any] | AsyncConnection[Any]) -> bool:
    """An idle connection is readable only once the server has closed it, so this check needs no round trip."""
    if not hasattr(select, "poll"):
        return False
    poller = select.poll()
    poller.register(connection.fileno(), select.POLLIN)
    return bool(poller.poll(0))


def _pool_options(url: str, settings: Settings) -> dict[str, Any]:
    return {
        "kwargs": connection_options(url, settings),
        "min_size": 0,
        "max_size": settings.pool_size,
        "timeout": settings.connect_timeout,
        # The pool doubles its pause between tries. Giving up soon lets the next call start afresh.
        "reconnect_timeout": settings.connect_timeout,
        "open": False,
    }


class PoolChannel:
    """Holds a connection only while the calls run."""

    def __init__(
        self, url: str, settings: Settings, wake: Callable[[], str], on_open: Callable[[Release], None]
    ) -> None:
        """`wake` gives the URL before each new connection, and may start the server. A forked child opens anew."""

        def opened() -> ConnectionPool[OwnConnection]:
            pool = ConnectionPool(
                wake,
                connection_class=OwnConnection,
                configure=partial(prepare, settings=settings),
                **_pool_options(url, settings),
            )
            pool.open()
            return pool

        def in_new_process() -> LazyPool[ConnectionPool[OwnConnection]]:
            on_open(self.release)
            return LazyPool(opened)

        self._settings = settings
        self._shares = PerProcess(partial(Shares, settings))
        self._pool = PerProcess(in_new_process)
        self._pool.get()

    def run(self, calls: Sequence[Call], lane: Lane = NO_LANE) -> list[Any]:
        if self._shares.get().needs_context(lane) and (lookup := memory_lookup(calls)):
            with suppress(NotFoundError):
                [memory] = self.run([lookup], Lane(lane.tenant))
                lane = lane._replace(context=memory["context"])
        with translated(), self.connection(lane, is_bulk=is_bulk(calls)) as connection:
            return ConnectionChannel(connection).run(calls)

    @contextmanager
    def connection(self, lane: Lane, *, is_bulk: bool) -> Iterator[OwnConnection]:
        shares, seconds = self._shares.get(), self._settings.connect_timeout
        deadline = time.monotonic() + seconds
        with self._pool.get().in_use() as pool, shares.ticket(lane) as ticket:
            if not ticket.done():
                Wait(seconds, ticket).perform()
            if not ticket.done():
                raise shares.refusal(lane)
            # The pool's own check pauses longer after each dead connection, and a restart kills them all.
            while True:
                with pool.connection(deadline - time.monotonic()) as connection:
                    if not _is_disconnected(connection):
                        connection.seconds_allowed = seconds_allowed(self._settings, is_bulk=is_bulk)
                        yield connection
                        return
                    connection.close()

    def release(self, unused_seconds: float) -> None:
        if (lazy := self._pool.if_made) and (pool := lazy.take_if_unused(unused_seconds)):
            pool.close()

    def close(self) -> None:
        if (lazy := self._pool.if_made) and (pool := lazy.take_for_good()):
            pool.close()


@dataclass
class _LockedConnection:
    lock: threading.Lock = field(default_factory=threading.Lock)
    connection: OwnConnection | None = None
    used_at: float = 0


class SingleConnectionChannel:
    """One connection that threads take in turn, made at first use and again when it is lost."""

    def __init__(self, url: str, settings: Settings) -> None:
        self._url, self._settings = url, settings
        self._shared = PerProcess(_LockedConnection)

    def run(self, calls: Sequence[Call], lane: Lane = NO_LANE) -> list[Any]:
        shared = self._shared.get()
        with shared.lock, translated():
            shared.used_at = time.monotonic()
            if shared.connection and not shared.connection.closed and _is_disconnected(shared.connection):
                shared.connection.close()
            if shared.connection is None or shared.connection.closed:
                shared.connection = connect(self._url, self._settings)
            shared.connection.seconds_allowed = seconds_allowed(self._settings, is_bulk=is_bulk(calls))
            return ConnectionChannel(shared.connection).run(calls)

    def release(self, unused_seconds: float = 0) -> None:
        """A call that is still running is left to end alone."""
        shared = self._shared.get()
        if shared.lock.acquire(blocking=False):
            if shared.connection and time.monotonic() - shared.used_at >= unused_seconds:
                shared.connection.close()
                shared.connection = None
            shared.lock.release()


class _PoolOnLoop(NamedTuple):
    pool: AsyncConnectionPool[AsyncOwnConnection]
    loop: asyncio.AbstractEventLoop
    connections: list[AsyncOwnConnection]


class AsyncPoolChannel:
    def __init__(self, url: str, settings: Settings, wake: Callable[[], str]) -> None:
        async def wake_aside() -> str:
            return await asyncio.to_thread(wake)

        def made() -> _PoolOnLoop:
            connections: list[AsyncOwnConnection] = []

            async def configure(connection: AsyncOwnConnection) -> None:
                await prepare_async(connection, settings)
                connections[:] = [connection, *(each for each in connections if not each.closed)]

            pool = AsyncConnectionPool(
                wake_aside, connection_class=AsyncOwnConnection, configure=configure, **_pool_options(url, settings)
            )
            return _PoolOnLoop(pool=pool, loop=asyncio.get_running_loop(), connections=connections)

        self._settings = settings
        self._shares = Shares(settings)
        self._pool = LazyPool(made)

    async def run(self, calls: Sequence[Call], lane: Lane = NO_LANE) -> list[Any]:
        if self._shares.needs_context(lane) and (lookup := memory_lookup(calls)):
            with suppress(NotFoundError):
                [memory] = await self.run([lookup], Lane(lane.tenant))
                lane = lane._replace(context=memory["context"])
        with translated():
            async with self.connection(lane, is_bulk=is_bulk(calls)) as connection:
                return await AsyncConnectionChannel(connection).run(calls)

    @asynccontextmanager
    async def connection(self, lane: Lane, *, is_bulk: bool) -> AsyncIterator[AsyncOwnConnection]:
        seconds = self._settings.connect_timeout
        deadline = time.monotonic() + seconds
        with self._pool.in_use() as in_use, self._shares.ticket(lane) as ticket:
            await in_use.pool.open()
            if not ticket.done():
                await Wait(seconds, ticket).perform_async()
            if not ticket.done():
                raise self._shares.refusal(lane)
            while True:
                async with in_use.pool.connection(deadline - time.monotonic()) as connection:
                    if not _is_disconnected(connection):
                        connection.seconds_allowed = seconds_allowed(self._settings, is_bulk=is_bulk)
                        yield connection
                        return
                    await connection.close()

    def release(self, unused_seconds: float) -> None:
        """The pool's loop may never run again, so only its tasks are left to that."""
        if unused := self._pool.take_if_unused(unused_seconds):
            for connection in unused.connections.copy():
                connection.pgconn.finish()
            with suppress(RuntimeError):
                unused.loop.call_soon_threadsafe(_close_on_its_loop, unused.pool)

    async def close(self) -> None:
        if last := self._pool.take_for_good():
            await last.pool.close()


# An event loop holds its tasks only weakly.
_closing: set[asyncio.Task[None]] = set()


def _close_on_its_loop(pool: AsyncConnectionPool[AsyncOwnConnection]) -> None:
    task = asyncio.create_task(pool.close())
    _closing.add(task)
    task.add_done_callback(_closing.discard)


@dataclass
class _Opening:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    pool: AsyncPoolChannel | None = None


class LazyAsyncPoolChannel:
    """Opens its pool at the first call, since a constructor cannot await."""

    def __init__(
        self,
        reach_database: Callable[[], None],
        open_pool: Callable[[], AsyncPoolChannel],
        on_open: Callable[[Release], None],
    ) -> None:
        self._reach_database, self._open_pool, self._on_open = reach_database, open_pool, on_open
        self._opening = PerProcess(_Opening)
        self._is_closed = False

    async def opened(self) -> AsyncPoolChannel:
        opening = self._opening.get()
        async with opening.lock:
            if self._is_closed:
                raise DatabaseUnavailableError("this client has been closed")
            if opening.pool is None:
                await asyncio.to_thread(self._reach_database)
                opening.pool = self._open_pool()
                self._on_open(opening.pool.release)
            return opening.pool

    async def run(self, calls: Sequence[Call], lane: Lane = NO_LANE) -> list[Any]:
        return await (await self.opened()).run(calls, lane)

    async def close(self) -> None:
        opening = self._opening.get()
        async with opening.lock:
            self._is_closed = True
            if opening.pool:
                await opening.pool.close()
