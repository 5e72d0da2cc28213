"""One tenant's memory, blocking or awaited."""

import asyncio
from typing import TypeVar

from comind_pg.client.base import Services
from comind_pg.client.plans import Awaiting, Blocking, Effect, Offload, Plan
from comind_pg.client.reading import ReadingOperations
from comind_pg.client.writing import WritingOperations
from comind_pg.store.borrowing import borrow, borrow_async
from comind_pg.store.channels import AsyncChannel, Channel
from comind_pg.store.exchange import drive, drive_async

R = TypeVar("R")


class Operations(WritingOperations, ReadingOperations):
    """All that can be done with a tenant."""


class Mind(Operations, Blocking):
    """One tenant's memory, from `Comind.tenant`. It is cheap to make, and threads can share it."""

    def __init__(self, tenant: str, services: Services, channel: Channel, *, is_borrowed: bool) -> None:
        super().__init__(tenant, services, is_borrowed=is_borrowed)
        self._channel = channel

    def using(self, connection: object) -> "Mind":
        """The same tenant inside the transaction of a psycopg or SQLAlchemy connection or session."""
        return Mind(self._tenant, self._services, borrow(connection), is_borrowed=True)

    def _run(self, plan: Plan[R]) -> R:
        return drive(plan, self._perform)

    def _perform(self, effect: Effect) -> object:
        return effect.work() if isinstance(effect, Offload) else self._channel.run(effect)


class AsyncMind(Operations, Awaiting):
    """One tenant's memory, from `AsyncComind.tenant`. It has the methods of `Mind`, awaited."""

    def __init__(self, tenant: str, services: Services, channel: AsyncChannel, *, is_borrowed: bool) -> None:
        super().__init__(tenant, services, is_borrowed=is_borrowed)
        self._channel = channel

    def using(self, connection: object) -> "AsyncMind":
        """The same tenant inside the transaction of an async psycopg or SQLAlchemy connection or session."""
        return AsyncMind(self._tenant, self._services, borrow_async(connection), is_borrowed=True)

    async def _run(self, plan: Plan[R]) -> R:
        return await drive_async(plan, self._perform)

    async def _perform(self, effect: Effect) -> object:
        if isinstance(effect, Offload):
            return await asyncio.to_thread(effect.work)
        return await self._channel.run(effect)
