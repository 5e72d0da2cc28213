"""What the client says about a context's path before any query. SQL enforces the rules, at each call."""

from collections.abc import Iterable

from comind_pg.client.warning import warn
from comind_pg.errors import InvalidInputError
from comind_pg.text import storable

_BLANK_PART = "has an empty part, as if an id were missing: write a path such as users/ann"


def confinement(context: object, *, outer: str | None) -> str:
    """The context for `within`. SQL is sent only the innermost, so only the client can see that nesting narrows."""
    if not isinstance(context, str) or not context.strip():
        raise InvalidInputError(f"within needs a context such as users/ann, not {context!r}")
    if storable(context) != context:
        raise InvalidInputError("context must not hold a NUL or a surrogate")
    if any(not part.strip() for part in context.split("/")):
        raise InvalidInputError(f"context {context!r} {_BLANK_PART}")
    if outer is not None and not f"{context}/".startswith(f"{outer}/"):
        raise InvalidInputError(f"context {context!r} lies outside {outer!r}, to which this mind is confined")
    return context


def warn_of_blank_parts(paths: Iterable[str]) -> None:
    """SQL warns too, but drivers drop a server's warnings. With no path in it, each line of code warns once."""
    if any(path != path.strip("/") for path in paths):
        warn(f"a context {_BLANK_PART}. It is refused wherever there are other contexts below it")
