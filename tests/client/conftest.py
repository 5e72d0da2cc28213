import asyncio
import inspect
import threading

import pytest

from comind_pg import AsyncComind, AsyncMind, Comind


class _Waited:
    """An async client or mind, called from threads as if it were the blocking one."""

    def __init__(self, awaiting, loop):
        self._awaiting, self._loop = awaiting, loop

    def __getattr__(self, name):
        def method(*arguments, **keywords):
            result = getattr(self._awaiting, name)(*arguments, **keywords)
            if inspect.iscoroutine(result):
                return asyncio.run_coroutine_threadsafe(result, self._loop).result()
            return _Waited(result, self._loop) if isinstance(result, AsyncMind) else result

        return method


@pytest.fixture(params=["Comind", "AsyncComind"])
def either_client(request, url):
    """Makes clients of each kind in turn."""
    loop, clients = asyncio.new_event_loop(), []
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()

    def make(url=url, **options):
        options = {"embedder": "none"} | options
        is_blocking = request.param == "Comind"
        clients.append(Comind(url, **options) if is_blocking else _Waited(AsyncComind(url, **options), loop))
        return clients[-1]

    yield make
    for client in clients:
        client.close()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()
