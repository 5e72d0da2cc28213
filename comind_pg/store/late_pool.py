"""A constructor cannot await, so the async client reaches its database at first use in each process."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from comind_pg.errors import DatabaseUnavailableError
from comind_pg.processes import PerProcess
from comind_pg.store.calls import Call
from comind_pg.store.psycopg_channels import AsyncPoolChannel


@dataclass
class _Opening:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    pool: AsyncPoolChannel | None = None


class LatePool:
    def __init__(self, reach_database: Callable[[], None], open_pool: Callable[[], AsyncPoolChannel]) -> None:
        self._reach_database, self._open_pool = reach_database, open_pool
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
            return opening.pool

    async def run(self, calls: Sequence[Call]) -> list[Any]:
        return await (await self.opened()).run(calls)

    async def close(self) -> None:
        opening = self._opening.get()
        async with opening.lock:
            self._is_closed = True
            if opening.pool:
                await opening.pool.close()
