"""Closes the HTTP responses that an SDK leaves open.

Google's leaves a cancelled stream to the garbage collector, and the model would go on writing until then.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar

import httpx2

_OPENED: ContextVar[list[httpx2.Response]] = ContextVar("opened_responses")


def tracking_client(timeout: float) -> httpx2.AsyncClient:
    """A client whose responses `closing_responses` can close."""

    async def track(response: httpx2.Response) -> None:
        _OPENED.get([]).append(response)

    return httpx2.AsyncClient(timeout=timeout, event_hooks={"response": [track]})


@asynccontextmanager
async def closing_responses() -> AsyncIterator[None]:
    """At its end, closes each response that this task got from a `tracking_client`."""
    opened: list[httpx2.Response] = []
    token = _OPENED.set(opened)
    try:
        yield
    finally:
        _OPENED.reset(token)
        for response in opened:
            await response.aclose()
