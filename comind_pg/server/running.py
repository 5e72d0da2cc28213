"""Runs the application under uvicorn until a signal stops it."""

import asyncio
import os
import signal
import socket
from collections.abc import Callable
from typing import Any

import uvicorn

from comind_pg import AsyncComind, ConfigurationError
from comind_pg.server.app import create_app

# How long requests that are under way may go on after a signal. Container runtimes often kill after 30.
_GRACE_SECONDS = 25
# Longer than the 60 of common load balancers, which would otherwise reuse a connection as it closes.
_KEEP_ALIVE_SECONDS = 75


def _listener(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = error.strerror if isinstance(error, socket.gaierror) else os.strerror(error.errno or 0)
        raise ConfigurationError(f"cannot listen on {host}, port {port}: {cause}") from None
    # Connections inherit it. Without it, a small body waits 40 ms for the headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


async def _run(db: AsyncComind, listener: socket.socket, announce: Callable[[str], None], **options: Any) -> None:
    config = uvicorn.Config(
        create_app(db, **options),
        # An access log would hold contexts, and the words that a listing asks for.
        log_level="warning",
        ws="none",
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    server = uvicorn.Server(config)
    # Uvicorn raises a signal again once it has stopped, which would end the process before the client has closed.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, server.handle_exit)
    async with db:
        host, port = listener.getsockname()[:2]
        announce(f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}")
        await server.serve([listener])


def serve(db: AsyncComind, host: str, port: int, announce: Callable[[str], None], **options: Any) -> None:
    """`announce` gets the address once that takes connections. The options are those of `create_app`."""
    with _listener(host, port) as listener:
        asyncio.run(_run(db, listener, announce, **options))
