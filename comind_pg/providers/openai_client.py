"""Sets up the openai library so that a server gets only the credentials meant for it."""

import os
from typing import TYPE_CHECKING

from comind_pg.providers.remote import checked_key

if TYPE_CHECKING:
    from openai import Omit, OpenAI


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
