"""Puts the application together."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Any, Literal

from fastapi import APIRouter, Depends, FastAPI, Request
from pydantic import BaseModel
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import Receive, Scope, Send

from comind_pg import AsyncComind, AsyncMind, ConfigurationError, InvalidInputError
from comind_pg.integrations.mcp.http import answer
from comind_pg.results import ApiKey
from comind_pg.server.callers import Caller, Reader
from comind_pg.server.errors import detail_of, handle_errors
from comind_pg.server.gate import Gate
from comind_pg.server.openapi import FAILURES, DocumentedApi
from comind_pg.server.routes import approvals, conclusions, erasure, lens, memories, recall, turns
from comind_pg.tools.definition import toolset

RATE_LIMIT = 200
MAX_BODY_BYTES = 8 * 1024 * 1024

_open = APIRouter(tags=["server"])
_keys = APIRouter(tags=["server"])


class Health(BaseModel):
    status: Literal["ok"]


@_open.get("/healthz")
async def health(request: Request, database: bool = True) -> Health:
    """Say whether the server can reach its database, or with `database=false` only that it runs. It needs no key."""
    if database:
        await request.app.state.db.tenant("healthz").profiles()
    return Health(status="ok")


@_keys.get("/key")
async def own_key(caller: Reader) -> ApiKey:
    """Say what the calling key may do."""
    return caller.key


@dataclass(frozen=True)
class _Mcp:
    """The MCP server, for the key of each request."""

    max_body_bytes: int

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        _check_query(request, {"within": False})
        caller = Caller.of(request, request.query_params.get("within"))
        await answer(
            scope,
            receive,
            send,
            mind=caller.mind,
            read_only=caller.key.read_only,
            max_body_bytes=self.max_body_bytes,
            explain=lambda error: detail_of(error).message,
        )


def _check_query(request: Request, known: Mapping[str, bool]) -> None:
    """`known` says of each parameter whether it may repeat. A `within` or a `dry_run` must never be passed over."""
    for name in request.query_params:
        if name not in known:
            raise InvalidInputError(
                f"the query parameter {name!r} is unknown here: it takes {', '.join(sorted(known))}"
            )
        if not known[name] and len(request.query_params.getlist(name)) > 1:
            raise InvalidInputError(f"the query parameter {name!r} is given more than once")


def _is_array(schema: dict[str, Any]) -> bool:
    return any(each.get("type") == "array" for each in schema.get("anyOf", [schema]))


def create_app(
    db: AsyncComind,
    *,
    tools: Iterable[Callable[..., Any]] | Callable[[ApiKey, AsyncMind], Iterable[Callable[..., Any]]] = (),
    rate_limit: float = RATE_LIMIT,
    max_body_bytes: int = MAX_BODY_BYTES,
) -> FastAPI:
    """Make the application that `comind-pg serve` runs, to run it yourself or to mount it in your own.

    Args:
        db: The client whose database, models and policy it uses. Closing it is up to you.
        tools: The tools of every turn. Or a function that is given the key and the confined mind of each turn, and
            returns that turn's tools.
        rate_limit: The requests that one key may make in a second, on average. Ten seconds' worth may come at once.
        max_body_bytes: The size of the largest body.

    Raises:
        ConfigurationError: A limit is not above zero.

    Example:
        from comind_pg import AsyncComind
        from comind_pg.server import create_app

        app = create_app(AsyncComind(), rate_limit=20)
        assert "/v1/brief" in app.openapi()["paths"]
    """
    if not (0 < rate_limit <= 1_000_000 and max_body_bytes > 0):
        raise ConfigurationError("rate_limit must be above 0 and at most 1,000,000, and max_body_bytes above 0")
    app = DocumentedApi(
        title="comind-pg",
        summary="Memory for AI agents, living in PostgreSQL.",
        version=version("comind-pg"),
        # Those pages load their scripts from another site.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        responses=FAILURES,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.db = db
    if isinstance(tools, Iterable):
        fixed = list(toolset(tools).values())
        app.state.tools_for = lambda key, mind: fixed
    else:
        app.state.tools_for = tools

    @cache
    def operation_named(name: str) -> dict[str, Any]:
        operations = (operation for path in app.openapi()["paths"].values() for operation in path.values())
        return dict(next(each for each in operations if each["operationId"] == name))

    async def check_request(request: Request) -> None:
        operation = operation_named(request.scope["route"].name)
        in_query = (each for each in operation["parameters"] if each["in"] == "query")
        _check_query(request, {each["name"]: _is_array(each["schema"]) for each in in_query})
        # Some clients send an empty object with every request.
        if "requestBody" not in operation and (await request.body()).strip() not in (b"", b"{}"):
            raise InvalidInputError("this route takes no body: give its arguments in the query")

    routers = [module.router for module in (recall, memories, conclusions, lens, erasure, turns, approvals)]
    for router in (*routers, _keys):
        app.include_router(router, prefix="/v1", dependencies=[Depends(check_request)])
    app.include_router(_open)
    app.router.add_route("/mcp", _Mcp(max_body_bytes), methods=["POST"], include_in_schema=False)  # type: ignore[arg-type]
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=max_body_bytes)
    app.add_middleware(Gate, db=db, rate_limit=rate_limit, max_body_bytes=max_body_bytes)
    handle_errors(app)
    return app
