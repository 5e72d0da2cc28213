"""What calls to any model server share: checked settings, and which failures are worth another try."""

from urllib.parse import urlsplit

from comind_pg.errors import ConfigurationError
from comind_pg.text import storable


def is_outage(status: int) -> bool:
    return status in (408, 429) or status >= 500


def checked_url(url: str, setting: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable():
            return url
    except ValueError:
        pass
    raise ConfigurationError(f"{setting} must be a URL that starts with http:// or https://")


def checked_key(key: str | None, setting: str) -> str | None:
    """Refuse a key that no header can hold: the HTTP library's own complaint would quote it."""
    key = (key or "").strip()
    if not (key.isascii() and key.isprintable()):
        raise ConfigurationError(f"{setting} holds a line break or a character that is not ASCII")
    return key or None


def quotable(body: str, key: str | None) -> str:
    """A server's words as one short line, without the key."""
    return storable(" ".join((body.replace(key, "***") if key else body).split())[:300])
