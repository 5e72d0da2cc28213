"""The routes: each page runs in a read-only transaction, and only an action writes."""

from pathlib import Path
from urllib.parse import parse_qsl

import psycopg
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from comind_pg import ComindError, InvalidInputError, Mind, NotFoundError
from comind_pg.inspector.edits import ACTIONS, FORMS, Action
from comind_pg.inspector.guard import Guard
from comind_pg.inspector.pages import PAGES
from comind_pg.inspector.pages.common import Given, Page, Values
from comind_pg.inspector.rendering import render

_CONNECT_SECONDS = 5


def _given(request: Request, form: Given | None = None) -> Given:
    given = {**(form or {}), **request.query_params, **request.path_params}
    return {name: value for name, value in given.items() if value.strip()}


def _status_of(error: Exception) -> int:
    if isinstance(error, HTTPException):
        return error.status_code
    if isinstance(error, NotFoundError):
        return 404
    return 400 if isinstance(error, InvalidInputError) else 503


def create_app(mind: Mind, url: str, guard: Guard, *, is_editable: bool) -> Starlette:
    everywhere: Values = {"tenant": mind.tenant, "is_editable": is_editable, "form_token": guard.form_token}

    def reading(path: str, page: Page) -> Route:
        def endpoint(request: Request) -> Response:
            # A connection for each page: an outage then names its cause, and is over as soon as the server is back.
            with psycopg.connect(
                url, connect_timeout=_CONNECT_SECONDS, prepare_threshold=None, client_encoding="utf8"
            ) as connection:
                # So it is PostgreSQL that keeps a page from writing.
                connection.read_only = True
                values = page(mind.using(connection), _given(request))
            return render(request, page.__name__, **everywhere, **values)

        return Route(path, endpoint, methods=["GET"])

    def acting(path: str, action: Action) -> Route:
        async def endpoint(request: Request) -> Response:
            form = dict(parse_qsl((await request.body()).decode(errors="replace")))
            if not guard.is_own_form(request, form.get("form_token", "")):
                raise HTTPException(403, "Nothing was changed, since the form was not from this inspector's own page.")
            return RedirectResponse(await run_in_threadpool(action, mind, _given(request, form)), 303)

        return Route(path, endpoint, methods=["POST"])

    def failure(request: Request, error: Exception) -> Response:
        message = getattr(error, "detail", None) or str(error)
        if isinstance(error, psycopg.OperationalError):
            message = f"The database cannot be reached: {message}"
        return render(request, "failure", _status_of(error), **everywhere, message=message)

    routes: list[BaseRoute] = [reading(path, page) for path, page in PAGES.items()]
    if is_editable:
        routes += [reading(path, page) for path, page in FORMS.items()]
        routes += [acting(path, action) for path, action in ACTIONS.items()]
    return Starlette(
        routes=[*routes, Mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))],
        middleware=[Middleware(BaseHTTPMiddleware, dispatch=guard)],
        exception_handlers=dict.fromkeys((ComindError, psycopg.Error, HTTPException), failure),
    )
