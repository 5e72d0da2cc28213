"""Checks the key, its rate and the body's stated size, before any of the body is read."""

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from comind_pg import AsyncComind, ComindError
from comind_pg.results import ApiKey
from comind_pg.server.errors import RefusalError, response_for
from comind_pg.server.rate_limit import RateLimit

OPEN_PATHS = ("/healthz", "/openapi.json")


def _unauthorized(message: str) -> RefusalError:
    return RefusalError("unauthorized", message, {"WWW-Authenticate": "Bearer"})


class Gate:
    """Leaves the key in the request's state, as `key` and `secret`."""

    def __init__(self, app: ASGIApp, *, db: AsyncComind, rate_limit: float, max_body_bytes: int) -> None:
        self._app = app
        self._db = db
        self._rate_limit = RateLimit(rate_limit)
        self._max_body_bytes = max_body_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            headers = Headers(scope=scope)
            try:
                if scope["path"].removeprefix(scope.get("root_path", "")) not in OPEN_PATHS:
                    secret = _bearer_token(headers)
                    scope.setdefault("state", {}).update(key=await self._admitted(secret), secret=secret)
                self._check_size(headers)
            except (RefusalError, ComindError) as error:
                await response_for(error)(scope, receive, send)
                return
        await self._app(scope, receive, send)

    async def _admitted(self, secret: str) -> ApiKey:
        self._rate_limit.check(secret)
        key = await self._db.authenticate(secret)
        if key is None:
            raise _unauthorized("the key is unknown, or has been revoked")
        self._rate_limit.charge(secret)
        return key

    def _check_size(self, headers: Headers) -> None:
        """Starlette counts the bytes of a body that states no size. For any other, it answers in plain text."""
        if (size := int(headers.get("content-length", 0))) > self._max_body_bytes:
            raise RefusalError("too_large", f"the body has {size} bytes, and the limit is {self._max_body_bytes}")


def _bearer_token(headers: Headers) -> str:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not token.strip():
        raise _unauthorized("send a key from `comind-pg keys create`, as Authorization: Bearer KEY")
    return token.strip()
