"""Who gets the pool's next connection, so that calls which wait for a lock cannot hold them all.

The last fifth of the pool goes only to tenants that hold no connection, and the fifth before it only to lanes that hold
none. Whoever waits takes turns with the other tenants, and within a tenant with the other lanes.
"""

import math
import threading
from collections import Counter, OrderedDict
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager

from comind_pg.errors import DatabaseUnavailableError
from comind_pg.settings import Settings
from comind_pg.store.calls import Lane

Ticket = Future[None]


class Shares:
    def __init__(self, settings: Settings) -> None:
        self._size, self._seconds = settings.pool_size, settings.connect_timeout
        reserve = math.ceil(self._size / 5)
        self._open_to_any_tenant = self._size - reserve
        self._open_to_any_lane = self._size - 2 * reserve

        self._lock = threading.Lock()
        self._taken = 0
        self._by_tenant: Counter[str | None] = Counter()
        self._by_lane: Counter[Lane] = Counter()
        self._waiting: OrderedDict[str | None, OrderedDict[Lane, OrderedDict[Ticket, None]]] = OrderedDict()

    @contextmanager
    def ticket(self, lane: Lane) -> Iterator[Ticket]:
        """A future that is done once the caller may take a connection. The place is given up at the end."""
        ticket = Ticket()
        try:
            with self._lock:
                self._waiting.setdefault(lane.tenant, OrderedDict()).setdefault(lane, OrderedDict())[ticket] = None
                self._admit()
            yield ticket
        finally:
            with self._lock:
                if ticket.done():
                    self._count(lane, -1)
                    self._admit()
                else:
                    self._leave_queue(lane, ticket)

    def needs_context(self, lane: Lane) -> bool:
        """Whether a write that names only ids would queue behind others, which may be waiting for another context."""
        with self._lock:
            return lane.is_write and lane.context is None and not self._has_room_for_lane(lane)

    def refusal(self, lane: Lane) -> DatabaseUnavailableError:
        """For a ticket that was not done in time."""
        with self._lock:
            if self._taken >= self._size:
                limit = f"all {self._size} of the pool's connections are busy"
            elif not self._has_room_for_tenant(lane.tenant):
                limit = (
                    f"tenant {lane.tenant!r} has its share of the pool ({self._by_tenant[lane.tenant]} of "
                    f"{self._size} connections), and those that are free are kept for other tenants"
                )
            else:
                limit = (
                    f"calls like this one have one context's share of the pool ({self._by_lane[lane]} of "
                    f"{self._size} connections), and those that are free are kept for other contexts"
                )
        return DatabaseUnavailableError(
            f"no connection was free within {self._seconds:g} seconds: {limit}. Those calls may be waiting for a lock, "
            "or for a server that is unreachable. Raise pool_size for more, or connect_timeout to wait longer"
        )

    def _has_room_for_tenant(self, tenant: str | None) -> bool:
        return self._taken < self._open_to_any_tenant or not self._by_tenant[tenant]

    def _has_room_for_lane(self, lane: Lane) -> bool:
        return self._taken < self._open_to_any_lane or not self._by_lane[lane]

    def _next_lane(self) -> Lane | None:
        """It passes over only those that hold a connection, so a long queue costs no more than a short one."""
        if self._taken < self._size:
            for tenant in filter(self._has_room_for_tenant, self._waiting):
                for lane in filter(self._has_room_for_lane, self._waiting[tenant]):
                    return lane
        return None

    def _admit(self) -> None:
        while lane := self._next_lane():
            lanes = self._waiting[lane.tenant]
            self._waiting.move_to_end(lane.tenant)
            lanes.move_to_end(lane)
            ticket = next(iter(lanes[lane]))
            self._leave_queue(lane, ticket)
            self._count(lane, 1)
            ticket.set_result(None)

    def _leave_queue(self, lane: Lane, ticket: Ticket) -> None:
        lanes = self._waiting[lane.tenant]
        del lanes[lane][ticket]
        if not lanes[lane]:
            del lanes[lane]
        if not lanes:
            del self._waiting[lane.tenant]

    def _count(self, lane: Lane, change: int) -> None:
        self._taken += change
        # Adding counters drops the zeros, so that they do not grow with every context ever seen.
        self._by_tenant += Counter({lane.tenant: change})
        self._by_lane += Counter({lane: change})
