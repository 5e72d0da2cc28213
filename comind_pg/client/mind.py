"""One tenant's memory, blocking or awaited."""

from typing import TypeVar

from comind_pg.client.agent import AgentOperations
from comind_pg.client.driver import Awaiting, Blocking, run, run_async
from comind_pg.client.operations.analytics import StatsOperations
from comind_pg.client.operations.autonomy import UpkeepOperations
from comind_pg.client.operations.conclusions import ConcludingOperations
from comind_pg.client.operations.lens import SteeringOperations
from comind_pg.client.operations.lifecycle import LifecycleOperations
from comind_pg.client.operations.memories import WritingOperations
from comind_pg.client.operations.transfer import TransferOperations
from comind_pg.client.operations.tuning import TuningOperations
from comind_pg.client.session import Services
from comind_pg.effects import Plan
from comind_pg.store.borrowing import borrow, borrow_async
from comind_pg.store.calls import AsyncChannel, Channel

R = TypeVar("R")


class Operations(
    UpkeepOperations,
    WritingOperations,
    AgentOperations,
    ConcludingOperations,
    SteeringOperations,
    TuningOperations,
    LifecycleOperations,
    StatsOperations,
    TransferOperations,
):
    """All that can be done with a tenant."""


class Mind(Operations, Blocking):
    """One tenant's memory, from `Comind.tenant`. It is cheap to make, and threads can share it."""

    def __init__(self, tenant: str, services: Services, channel: Channel) -> None:
        super().__init__(tenant, services)
        self._channel = channel

    def using(self, connection: object) -> "Mind":
        """The same tenant inside the transaction of a psycopg or SQLAlchemy connection or session."""
        return Mind(self._tenant, self._services, borrow(connection))

    def _run(self, plan: Plan[R]) -> R:
        return run(plan, self._channel)


class AsyncMind(Operations, Awaiting):
    """One tenant's memory, from `AsyncComind.tenant`. It has the methods of `Mind`, awaited."""

    def __init__(self, tenant: str, services: Services, channel: AsyncChannel) -> None:
        super().__init__(tenant, services)
        self._channel = channel

    def using(self, connection: object) -> "AsyncMind":
        """The same tenant inside the transaction of an async psycopg or SQLAlchemy connection or session."""
        return AsyncMind(self._tenant, self._services, borrow_async(connection))

    async def _run(self, plan: Plan[R]) -> R:
        return await run_async(plan, self._channel)
