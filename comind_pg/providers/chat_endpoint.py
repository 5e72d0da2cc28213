"""One request to a chat completions endpoint, and what its outcome means."""

import json
import re
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import TYPE_CHECKING, Any

from comind_pg.errors import ModelError
from comind_pg.providers.openai_client import client_for, headers_for, key_for
from comind_pg.providers.remote import is_outage, quotable
from comind_pg.text import storable

if TYPE_CHECKING:
    from httpx2 import Response
    from openai import OpenAI

# Servers share no error codes, so their wording is all there is to go by.
_UNPARSED = re.compile(r"failed to parse input at pos|json_validate_failed", re.I)
_TOO_LONG = re.compile(r"context.(length|size|window)|(prompt|input) is too long|too many tokens", re.I)
_FILTERED = re.compile(r"content.(filter|policy|management)", re.I)
_LIMIT_NAME = re.compile(r"max_(completion_)?tokens")
_UNKNOWN = re.compile(r"unsupported|not supported|unrecognized|unknown|unexpected|not permitted|not allowed", re.I)
_FORMAT = re.compile(r"response.format|json.(schema|object|mode)|structured.output|grammar", re.I)


class Fault(Enum):
    MODE = auto()
    LIMIT_NAME = auto()
    OUTAGE = auto()
    TIMEOUT = auto()
    REFUSAL = auto()
    UNUSABLE = auto()
    LASTING = auto()


@dataclass(frozen=True)
class Outcome:
    fault: Fault | None = None
    problem: str | None = None
    reply: str | None = None
    is_cut: bool = False
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    retry_after: float | None = None


class ChatEndpoint:
    def __init__(self, url: str | None, api_key: str | None, timeout: float) -> None:
        self._url = url
        self._api_key = api_key
        self._timeout = timeout

    @cached_property
    def _key(self) -> str | None:
        if (key := key_for(self._url, self._api_key)) or self._url:
            return key
        raise ModelError(
            "OpenAI needs a key. Set COMIND_LLM_API_KEY or OPENAI_API_KEY, or COMIND_LLM_URL for another server."
        )

    @cached_property
    def _client(self) -> "OpenAI":
        return client_for(self._url, self._key, self._timeout)

    def send(self, request: dict[str, Any]) -> Outcome:
        import openai

        # Raw, because the library hands on a reply of any shape unchecked.
        create = self._client.chat.completions.with_raw_response.create
        try:
            body = create(**request, extra_headers=headers_for(self._url, self._key)).text
        except openai.APITimeoutError:
            return Outcome(Fault.TIMEOUT, f"no answer within {self._timeout:g} s (COMIND_LLM_TIMEOUT)")
        except openai.APIStatusError as error:
            return self._rejection(error.response)
        except openai.APIError as error:
            cause = type(error.__cause__ or error).__name__
            return Outcome(Fault.OUTAGE, f"it cannot be reached ({cause}). Check the network and COMIND_LLM_URL")
        try:
            return _completion(json.loads(body))
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
            # Gateways report the outage of a model behind them with HTTP 200.
            shown = quotable(body, self._key)
            return Outcome(Fault.OUTAGE, f"the answer is not a chat completion: {shown}. Check COMIND_LLM_URL")

    def _rejection(self, response: "Response") -> Outcome:
        status, body = response.status_code, response.text
        if status in (401, 403):
            # The body is left out: it often quotes a part of the key.
            cause = "the key was refused" if self._key else "it needs a key"
            return Outcome(Fault.LASTING, f"HTTP {status}: {cause}. Check COMIND_LLM_API_KEY")
        problem = f"HTTP {status}: {quotable(body, self._key)}".removesuffix(": ")
        if status in (400, 413, 422, 500, 501):
            if _UNPARSED.search(body):  # First, as the body quotes the model, which may have said anything.
                return Outcome(Fault.UNUSABLE, "it was not valid JSON", reply=quotable(body, self._key))
            if status == 413 or _TOO_LONG.search(body):
                return Outcome(Fault.LASTING, f"{problem}. Set COMIND_LLM_WINDOW to the model's real window")
            if _FILTERED.search(body):
                return Outcome(Fault.REFUSAL, problem)
            if _LIMIT_NAME.search(body) and _UNKNOWN.search(body):
                return Outcome(Fault.LIMIT_NAME, problem)
            if _FORMAT.search(body):
                return Outcome(Fault.MODE, problem)
        if is_outage(status):
            return Outcome(Fault.OUTAGE, problem, retry_after=_seconds(response.headers.get("Retry-After", "")))
        return Outcome(Fault.LASTING, f"{problem}. Check COMIND_LLM (or COMIND_HELPER_LLM) and COMIND_LLM_URL")


def _completion(body: Any) -> Outcome:
    choice = body["choices"][0]
    message, finish = choice.get("message") or {}, choice.get("finish_reason")
    content = message.get("content") or ""
    if isinstance(content, list):
        content = "".join(part["text"] for part in content if part.get("type") == "text")
    refusal = storable(message.get("refusal") or "")
    problem = quotable(refusal, None) or ("a content filter stopped the reply" if finish == "content_filter" else None)
    return Outcome(
        Fault.REFUSAL if problem else None,
        problem,
        reply=storable(content) or refusal,
        is_cut=finish == "length",
        prompt_tokens=_count(body.get("usage"), "prompt_tokens"),
        completion_tokens=_count(body.get("usage"), "completion_tokens"),
    )


def _count(usage: object, name: str) -> int | None:
    count = usage.get(name) if isinstance(usage, dict) else None
    return count if type(count) is int and 0 <= count < 2**31 else None


def _seconds(header: str) -> float | None:
    return float(header) if re.fullmatch(r"[0-9]+(\.[0-9]+)?", header) else None
