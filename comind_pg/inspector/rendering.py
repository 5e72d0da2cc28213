"""Fills the templates. Whatever they print is escaped, and its control characters are spelt out."""

import json
import shlex
from collections.abc import Sequence
from datetime import UTC, datetime
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from starlette.requests import Request
from starlette.responses import HTMLResponse

from comind_pg.inspector.pages.common import ROWS
from comind_pg.text import printable

# The parameters that a page leaves out of its links.
_NOT_PASSED_ON = ("token", "done", "receipt")


def _excerpt(text: str | None, most: int = 280) -> str:
    """For the text of a link to the whole."""
    start = (text or "")[: 4 * most]
    line = " ".join(start.split())
    return line[:most] + "…" if len(line) > most or len(start) < len(text or "") else line


@pass_context
def _first_rows(context: Context, items: Sequence[object]) -> Sequence[object]:
    """Follow it with the macro `rest`."""
    return items if "whole" in context["given"] else items[:ROWS]


def _moment(time: datetime | None, spelling: str = "%Y-%m-%d %H:%M") -> str:
    return time.astimezone(UTC).strftime(spelling) if time else "–"


def _figure(value: float | None, spelling: str = ",.0f") -> str:
    return "–" if value is None else format(value, spelling)


_TEMPLATES = Environment(
    loader=PackageLoader("comind_pg.inspector"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    # Markup is a subclass of str, and is the templates' own.
    finalize=lambda value: printable(value) if type(value) is str else value,
)
_TEMPLATES.filters |= {
    "excerpt": _excerpt,
    "first_rows": _first_rows,
    "moment": _moment,
    "figure": _figure,
    "spelled": lambda value: json.dumps(value, ensure_ascii=False, indent=2),
    "worded": lambda code: code.replace("_", " "),
}


def render(request: Request, template: str, status: int = 200, /, *, tenant: str, **values: object) -> HTMLResponse:
    given = {name: value for name, value in request.query_params.items() if value and name not in _NOT_PASSED_ON}

    def link(path: str = "", /, **changes: object) -> str:
        """With no path, this page with some of its parameters changed."""
        parameters = changes if path else given | changes
        return f"{path}?{urlencode({name: value for name, value in parameters.items() if value})}"

    def command(arguments: str) -> str:
        return f"comind-pg {arguments} --tenant {shlex.quote(tenant)}"

    page = _TEMPLATES.get_template(f"{template}.html").render(
        values,
        tenant=tenant,
        given=given,
        done=request.query_params.get("done"),
        receipt_id=request.query_params.get("receipt"),
        link=link,
        command=command,
        path=request.url.path,
        is_live=request.method == "GET",
    )
    return HTMLResponse(page, status)
