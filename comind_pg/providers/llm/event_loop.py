"""Runs an asynchronous library's requests for blocking callers."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Generator
from queue import Empty, SimpleQueue
from typing import TypeVar

from comind_pg.processes import PerProcess

Outcome = TypeVar("Outcome")

_CLOSING_SECONDS = 2


def _start_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="comind-model-requests", daemon=True).start()
    return loop


# One loop serves all threads, since a client's connections belong to the loop that opened them.
_LOOP = PerProcess(_start_loop)


def relay(work: Callable[[Callable[[str], None]], Awaitable[Outcome]], timeout: float) -> Generator[str, None, Outcome]:
    """Yield each piece that `work` passes to its argument, and return what it returns. Closing this cancels it.

    Raises:
        TimeoutError: It was silent for `timeout` seconds.
    """
    pieces: SimpleQueue[str | None] = SimpleQueue()
    has_ended = threading.Event()

    async def run() -> Outcome:
        try:
            return await work(pieces.put)
        finally:
            has_ended.set()
            pieces.put(None)

    future = asyncio.run_coroutine_threadsafe(run(), _LOOP.get())
    try:
        while (piece := pieces.get(timeout=timeout)) is not None:
            yield piece
        return future.result()
    except Empty:
        raise TimeoutError from None
    finally:
        future.cancel()
        has_ended.wait(_CLOSING_SECONDS)
