"""A plan whose calls share one transaction, for work too large to be sent or fetched at once."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import Literal, TypeVar

from comind_pg.effects import Effect, Plan
from comind_pg.errors import InvalidInputError
from comind_pg.store.calls import AsyncChannel, Channel, Lane
from comind_pg.store.exchange import Atomicity, begin_statement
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
    # Whose share of the pool it takes.
    tenant: str | None = None

    @property
    def _lane(self) -> Lane:
        # No context is spelled like this, so the tenant's other calls do not queue behind it.
        return Lane(self.tenant, context="/")

    @contextmanager
    def opened(self, channel: Channel) -> Iterator[Channel]:
        if not isinstance(channel, PoolChannel):
            raise InvalidInputError(_BORROWED)
        # After a failure, the pool rolls back as it takes the connection again.
        with translated(), channel.connection(self._lane, is_bulk=True) as connection:
            connection.execute(begin_statement(self.mode))
            yield ConnectionChannel(connection, Atomicity.NONE)
            connection.commit()

    @asynccontextmanager
    async def opened_async(self, channel: AsyncChannel) -> AsyncIterator[AsyncChannel]:
        if not isinstance(channel, LazyAsyncPoolChannel):
            raise InvalidInputError(_BORROWED)
        with translated():
            async with (await channel.opened()).connection(self._lane, is_bulk=True) as connection:
                await connection.execute(begin_statement(self.mode))
                yield AsyncConnectionChannel(connection, Atomicity.NONE)
                await connection.commit()
