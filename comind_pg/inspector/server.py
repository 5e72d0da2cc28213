"""Serves the pages on loopback."""

import os
import secrets
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psycopg
import uvicorn
from psycopg_pool import ConnectionPool
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from comind_pg import Comind, ComindError, ConfigurationError, InvalidInputError, Mind, NotFoundError
from comind_pg.inspector.guard import Guard
from comind_pg.inspector.pages import PAGES, Page
from comind_pg.inspector.rendering import render

_CONNECTIONS = 4
_WAIT_SECONDS = 10


def _app(mind: Mind, pool: ConnectionPool, guard: Guard) -> Starlette:
    def route(path: str, page: Page) -> Route:
        def endpoint(request: Request) -> Response:
            given = {**request.query_params, **request.path_params}
            with pool.connection() as connection:
                # So it is PostgreSQL that keeps the inspector from writing.
                connection.read_only = True
                values = page(mind.using(connection), given)
            return render(request, page.__name__, tenant=mind.tenant, **values)

        return Route(path, endpoint, methods=["GET"])

    def failure(request: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            status = error.status_code
        elif isinstance(error, NotFoundError):
            status = 404
        elif isinstance(error, InvalidInputError):
            status = 400
        else:
            status = 503
        return render(request, "failure", status, tenant=mind.tenant, message=getattr(error, "detail", str(error)))

    static = Mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    return Starlette(
        routes=[*(route(path, page) for path, page in PAGES.items()), static],
        middleware=[Middleware(BaseHTTPMiddleware, dispatch=guard)],
        exception_handlers=dict.fromkeys((ComindError, psycopg.Error, HTTPException), failure),
    )


def _listener(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise ConfigurationError(f"cannot listen on port {port} ({cause}): choose another, or none") from None


def serve(tenant: str, port: int, announce: Callable[[str], None]) -> None:
    """Runs until it is interrupted. `announce` gets the address, with its token, once that can be opened."""
    with _listener(port) as listener, Comind(autonomy=False) as db:
        mind = db.tenant(tenant)
        token = secrets.token_urlsafe(24)
        port = listener.getsockname()[1]
        with ConnectionPool(
            db.url,
            min_size=1,
            max_size=_CONNECTIONS,
            timeout=_WAIT_SECONDS,
            check=ConnectionPool.check_connection,
            kwargs={"prepare_threshold": None, "client_encoding": "utf8"},
        ) as pool:
            # An access log would hold the token, and what was searched for.
            config = uvicorn.Config(_app(mind, pool, Guard(port, token)), log_level="warning", ws="none")
            announce(f"http://127.0.0.1:{port}/?token={token}")
            with suppress(KeyboardInterrupt):
                uvicorn.Server(config).run([listener])
