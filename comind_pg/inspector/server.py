"""Serves the pages on loopback."""

import os
import secrets
import socket
from collections.abc import Callable
from contextlib import suppress

import uvicorn

from comind_pg import Comind, ConfigurationError
from comind_pg.inspector.app import create_app
from comind_pg.inspector.guard import Guard


def _listener(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise ConfigurationError(f"cannot listen on port {port} ({cause}): choose another, or none") from None


def serve(tenant: str, port: int, announce: Callable[[str], None], *, is_editable: bool = False) -> None:
    """Runs until it is interrupted. `announce` gets the address, with its token, once that can be opened."""
    with _listener(port) as listener, Comind(autonomy=False) as db:
        token = secrets.token_urlsafe(24)
        port = listener.getsockname()[1]
        app = create_app(db.tenant(tenant), db.url, Guard(port, token), is_editable=is_editable)
        # An access log would hold the token, and what was searched for.
        config = uvicorn.Config(app, log_level="warning", ws="none")
        announce(f"http://127.0.0.1:{port}/?token={token}")
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])
