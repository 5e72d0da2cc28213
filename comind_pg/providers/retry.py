"""How often something is tried again, and after what delays."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice


@dataclass(frozen=True, kw_only=True)
class RetryPolicy:
    """Exponential backoff, in seconds. With no number of `retries`, the caller decides when to stop."""

    first_delay: float
    factor: float = 2
    longest_delay: float = 60
    retries: int | None = None

    def delays(self) -> Iterator[float]:
        """The delay before each retry."""
        delay = self.first_delay
        for _ in islice(count(), self.retries):
            yield min(delay, self.longest_delay)
            delay = min(delay * self.factor, self.longest_delay)
