"""A plan whose calls share one transaction, for work too large to be sent or fetched at once."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import Literal, TypeVar

from comind_pg.effects import Effect, Plan
from comind_pg.errors import InvalidInputError
from comind_pg.store.calls import AsyncChannel, Channel
from comind_pg.store.exchange import Atomicity
from comind_pg.store.failures import translated
from comind_pg.store.psycopg_channels import (
    AsyncConnectionChannel,
    ConnectionChannel,
    LazyAsyncPoolChannel,
    PoolChannel,
)

R = TypeVar("R")

_BORROWED = "this needs a transaction of its own, so it cannot be called through using()"


@dataclass(frozen=True)
class Transaction(Effect[R]):
    """Gives the plan's result, and rolls back if the plan raises. The plan must not call a model."""

    plan: Plan[R]
    mode: Literal["REPEATABLE READ, READ ONLY", "READ COMMITTED"]

    @contextmanager
    def opened(self, channel: Channel) -> Iterator[Channel]:
        if not isinstance(channel, PoolChannel):
            raise InvalidInputError(_BORROWED)
        with translated(), channel.connection() as connection, connection.transaction():
            connection.execute(f"SET TRANSACTION ISOLATION LEVEL {self.mode}")
            yield ConnectionChannel(connection, Atomicity.NONE)

    @asynccontextmanager
    async def opened_async(self, channel: AsyncChannel) -> AsyncIterator[AsyncChannel]:
        if not isinstance(channel, LazyAsyncPoolChannel):
            raise InvalidInputError(_BORROWED)
        with translated():
            async with (await channel.opened()).connection() as connection, connection.transaction():
                await connection.execute(f"SET TRANSACTION ISOLATION LEVEL {self.mode}")
                yield AsyncConnectionChannel(connection, Atomicity.NONE)
