"""What calls to any model server share: checked settings, and a client that sends only the credentials meant for it."""

import os
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from comind_pg.errors import ConfigurationError
from comind_pg.text import storable

if TYPE_CHECKING:
    from openai import Omit, OpenAI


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


def key_for(url: str | None, api_key: str | None) -> str | None:
    """The key that was given. Only OpenAI itself falls back on OPENAI_API_KEY."""
    return api_key if api_key or url else checked_key(os.environ.get("OPENAI_API_KEY"), "OPENAI_API_KEY")


def client_for(url: str | None, key: str | None, timeout: float) -> "OpenAI":
    from openai import OpenAI

    # Given no key at all, the library would take OPENAI_API_KEY.
    return OpenAI(base_url=url, api_key=key or "unused", timeout=timeout, max_retries=0)


def headers_for(url: str | None, key: str | None) -> "dict[str, str | Omit]":
    from openai import omit

    headers: dict[str, str | Omit] = {"Authorization": f"Bearer {key}" if key else omit}
    if url:
        headers |= {"OpenAI-Organization": omit, "OpenAI-Project": omit}
    return headers
