"""What calls to any model server share: checked settings, and a client that sends only the credentials meant for it."""

import os
import re
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, urlsplit

from comind_pg.errors import ConfigurationError
from comind_pg.text import storable

if TYPE_CHECKING:
    from openai import Omit, OpenAI

_KEY_LIKE = re.compile(r"[\w*.-]{7,}")
# Azure's portal gives the URL of the operation, whose last part the library adds itself.
_OPERATION = re.compile(r"/(chat/completions|embeddings)/?\Z")


def is_outage(status: int) -> bool:
    return status in (408, 429) or status >= 500


def seconds_asked(retry_after: str | None) -> float | None:
    """Read the header Retry-After, which holds seconds or a date."""
    if not retry_after:
        return None
    with suppress(ValueError):
        return max(0, float(retry_after))
    with suppress(ValueError, TypeError):
        return max(0, (parsedate_to_datetime(retry_after) - datetime.now(UTC)).total_seconds())
    return None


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
    if key:
        body = _KEY_LIKE.sub(lambda word: "***" if _is_part_of(key, word[0]) else word[0], body.replace(key, "***"))
    return storable(" ".join(body.split())[:300])


def _is_part_of(key: str, word: str) -> bool:
    """Servers quote a key's start, or its two ends around stars or dots."""
    is_abridged = "**" in word or ".." in word
    return (len(key) > 8 and key[:8] in word) or (is_abridged and word.rstrip(".").endswith(key[-4:]))


def key_for(url: str | None, api_key: str | None) -> str | None:
    """The key that was given. Only OpenAI itself falls back on OPENAI_API_KEY."""
    return api_key if api_key or url else checked_key(os.environ.get("OPENAI_API_KEY"), "OPENAI_API_KEY")


def query_of(url: str | None) -> dict[str, str]:
    return dict(parse_qsl(urlsplit(url or "").query, keep_blank_values=True))


def _is_azure(url: str | None) -> bool:
    return "api-version" in query_of(url) or (urlsplit(url or "").hostname or "").endswith(".azure.com")


def client_for(url: str | None, key: str | None, timeout: float) -> "OpenAI":
    from openai import DefaultHttpxClient, OpenAI

    return OpenAI(
        # The library would put the operation's path after the query.
        base_url=url and _OPERATION.sub("", url.partition("?")[0]),
        default_query=query_of(url),
        # Given no key at all, the library would take OPENAI_API_KEY.
        api_key=key or "unused",
        timeout=timeout,
        max_retries=0,
        # A redirect to another server drops the Authorization header, but would keep Azure's.
        http_client=DefaultHttpxClient(follow_redirects=False) if _is_azure(url) else None,
    )


def headers_for(url: str | None, key: str | None) -> "dict[str, str | Omit]":
    from openai import omit

    headers: dict[str, str | Omit] = {"Authorization": f"Bearer {key}" if key else omit}
    if url:
        headers |= {"OpenAI-Organization": omit, "OpenAI-Project": omit}
    # Azure wants its own keys in a header of its own. A token of Entra ID, which is a JWT, goes as a bearer alone.
    if key and _is_azure(url) and not key.startswith("eyJ"):
        headers["api-key"] = key
    return headers
