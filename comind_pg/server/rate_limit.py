"""A token bucket for each key, kept as the time at which it will be full again."""

import math
import time
from collections import OrderedDict

from comind_pg.server.errors import RefusalError

# A full bucket holds this many seconds of requests.
_BURST_SECONDS = 10


class RateLimit:
    def __init__(self, per_second: float) -> None:
        self._per_second = per_second
        self._cost = 1 / per_second
        self._full_at: OrderedDict[str, float] = OrderedDict()

    def check(self, key: str) -> None:
        """Needs no query, so a key that is over its rate costs the database nothing."""
        now = time.monotonic()
        wait = self._full_at.get(key, now) - now - max(_BURST_SECONDS - self._cost, 0)
        if wait > 0:
            raise RefusalError(
                "rate_limited",
                f"this key is over its limit of {self._per_second:g} requests a second",
                {"Retry-After": str(math.ceil(wait))},
            )

    def charge(self, key: str) -> None:
        """For real keys alone, so that made-up ones cannot fill the table."""
        self.check(key)
        now = time.monotonic()
        self._full_at[key] = max(self._full_at.pop(key, now), now) + self._cost
        while next(iter(self._full_at.values())) <= now:
            self._full_at.popitem(last=False)
