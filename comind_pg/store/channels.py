"""What the client needs of a way to the database."""

from collections.abc import Sequence
from typing import Any, Protocol

from comind_pg.store.calls import Call


class Channel(Protocol):
    def run(self, calls: Sequence[Call]) -> list[Any]:
        """Make the calls, all or none, and return their rows."""


class AsyncChannel(Protocol):
    async def run(self, calls: Sequence[Call]) -> list[Any]:
        """Make the calls, all or none, and return their rows."""
