"""When a client last had something to do, which tells its engine how often to look for work."""

import math
import time


class Activity:
    def __init__(self) -> None:
        self.at = time.monotonic()

    def note(self) -> None:
        """A call or a job has ended, and may have left work."""
        self.at = time.monotonic()

    def expire(self) -> None:
        """The client counts as idle until it next has something to do."""
        self.at = -math.inf

    @property
    def quiet_seconds(self) -> float:
        return time.monotonic() - self.at
