"""Who may ask, and what a browser may do with the answer."""

from secrets import compare_digest, token_urlsafe

from starlette.middleware.base import RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; "
    "img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    # With no-referrer, a browser would not name the origin of our own forms.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    def __init__(self, port: int, token: str) -> None:
        # Any other name may be a hostile page's own, pointed at this machine.
        self._hosts = {name if port == 80 else f"{name}:{port}" for name in ("127.0.0.1", "localhost")}
        # Cookies are shared among ports, and two inspectors may run at once.
        self._cookie = f"comind-inspector-{port}"
        self._token = token
        self.form_token = token_urlsafe(24)

    def is_own_form(self, request: Request, form_token: str) -> bool:
        """The cookie is not enough: a browser sends it for a page on any other port of this machine."""
        is_same_origin = request.headers.get("origin") == f"http://{request.headers['host']}"
        return is_same_origin and compare_digest(form_token.encode(errors="replace"), self.form_token.encode())

    async def __call__(self, request: Request, answer: RequestResponseEndpoint) -> Response:
        given = request.query_params.get("token") or request.cookies.get(self._cookie, "")
        response: Response
        if request.headers.get("host", "").lower() not in self._hosts:
            response = PlainTextResponse(f"The inspector answers only as {' or '.join(sorted(self._hosts))}.", 403)
        elif not compare_digest(given.encode(errors="replace"), self._token.encode()):
            response = PlainTextResponse("Open the address that `comind-pg inspect` printed, with its token.", 403)
        else:
            response = await answer(request)
            if "token" in request.query_params:
                response.set_cookie(self._cookie, self._token, httponly=True, samesite="strict")
        response.headers.update(_HEADERS)
        return response
