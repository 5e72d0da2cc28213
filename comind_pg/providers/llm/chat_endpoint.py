"""One request to a chat completions endpoint, and what its response means."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import TYPE_CHECKING, Any

from comind_pg.errors import ModelError
from comind_pg.processes import PerProcess
from comind_pg.providers.remote import checked_key, checked_url, client_for, headers_for, is_outage, key_for, quotable
from comind_pg.text import storable

if TYPE_CHECKING:
    from httpx2 import Response

# Servers share no error codes, so their wording is all there is to go by.
_UNPARSED = re.compile(r"failed to parse input at pos|json_validate_failed|tool_use_failed|parse tool.call", re.I)
_TOO_LONG = re.compile(r"context.(length|size|window)|(prompt|input) is too long|too many tokens", re.I)
_FILTERED = re.compile(r"content.(filter|policy|management)", re.I)
_LIMIT_NAME = re.compile(r"max_(completion_)?tokens")
_UNKNOWN = re.compile(r"unsupported|not supported|unrecognized|unknown|unexpected|not permitted|not allowed", re.I)
_FORMAT = re.compile(r"response.format|json.(schema|object|mode)|structured.output|grammar", re.I)
_TOOLS = re.compile(r"\btools?\b|tool.(choice|call)|function.call", re.I)
_LACKING = re.compile(r"support|requires|implemented", re.I)


class Fault(Enum):
    MODE = auto()  # The server rejects this response format.
    TOOLS = auto()  # It rejects native tools.
    LIMIT_NAME = auto()  # It wants the other of max_tokens and max_completion_tokens.
    TEMPERATURE = auto()  # It takes none, as with a reasoning model.
    OUTAGE = auto()
    TIMEOUT = auto()
    REFUSAL = auto()  # The model, or a content filter, declined.
    UNUSABLE = auto()  # The reply cannot be read.
    LASTING = auto()  # No retry can help, as with a bad key.


@dataclass(frozen=True)
class ChatResponse:
    fault: Fault | None = None
    problem: str | None = None
    reply: str | None = None
    # The name and the arguments of each tool call, as the server gave them.
    calls: Sequence[tuple[Any, Any]] = ()
    is_cut: bool = False
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    retry_after: float | None = None


class ChatEndpoint:
    def __init__(self, url: str | None, api_key: str | None, timeout: float, listed_as: str | None) -> None:
        self._listed_as = listed_as
        self._url = checked_url(url, self._setting("url")) if url else None
        self._api_key = checked_key(api_key, self._setting("api_key"))
        self._timeout = timeout
        self._client = PerProcess(lambda: client_for(self._url, self._key, timeout))

    def _setting(self, field: str) -> str:
        if self._listed_as is not None:
            return f"models.{self._listed_as}.{field}"
        return "COMIND_LLM (or COMIND_HELPER_LLM)" if field == "llm" else f"COMIND_LLM_{field.upper()}"

    @cached_property
    def _key(self) -> str | None:
        if (key := key_for(self._url, self._api_key)) or self._url:
            return key
        key, url = self._setting("api_key"), self._setting("url")
        raise ModelError(f"OpenAI needs a key. Set {key} or OPENAI_API_KEY, or {url} for another server.")

    def send(self, request: dict[str, Any]) -> ChatResponse:
        import openai

        # Raw, because the library hands on a reply of any shape unchecked.
        create = self._client.get().chat.completions.with_raw_response.create
        try:
            body = create(**request, extra_headers=headers_for(self._url, self._key)).text
        except openai.APITimeoutError:
            return ChatResponse(Fault.TIMEOUT, f"no answer within {self._timeout:g} s ({self._setting('timeout')})")
        except openai.APIStatusError as error:
            return self._rejection(error.response, has_tools="tools" in request)
        except openai.APIError as error:
            cause = type(error.__cause__ or error).__name__
            return ChatResponse(
                Fault.OUTAGE, f"it cannot be reached ({cause}). Check the network and {self._setting('url')}"
            )
        try:
            return _completion(json.loads(body))
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
            # Gateways report the outage of a model behind them with HTTP 200.
            shown = quotable(body, self._key)
            return ChatResponse(
                Fault.OUTAGE, f"the answer is not a chat completion: {shown}. Check {self._setting('url')}"
            )

    def _rejection(self, response: "Response", *, has_tools: bool) -> ChatResponse:
        status, body = response.status_code, response.text
        if status in (401, 403):
            # The body is left out: it often quotes a part of the key.
            cause = "the key was refused" if self._key else "it needs a key"
            return ChatResponse(Fault.LASTING, f"HTTP {status}: {cause}. Check {self._setting('api_key')}")
        problem = f"HTTP {status}: {quotable(body, self._key)}".removesuffix(": ")
        if status in (400, 413, 422, 500, 501):
            if _UNPARSED.search(body):  # First, as the body quotes the model, which may have said anything.
                return ChatResponse(Fault.UNUSABLE, "it was not valid JSON", reply=quotable(body, self._key))
            if status == 413 or _TOO_LONG.search(body):
                return ChatResponse(
                    Fault.LASTING, f"{problem}. Set {self._setting('window')} to the model's real window"
                )
            if _FILTERED.search(body):
                return ChatResponse(Fault.REFUSAL, problem)
            if _LIMIT_NAME.search(body) and _UNKNOWN.search(body):
                return ChatResponse(Fault.LIMIT_NAME, problem)
            if "temperature" in body and _UNKNOWN.search(body):
                return ChatResponse(Fault.TEMPERATURE, problem)
            if _FORMAT.search(body):
                return ChatResponse(Fault.TOOLS if has_tools else Fault.MODE, problem)
        # A passing outage may mention tools too, and must not switch them off for good.
        is_lacking = status in (404, 500, 501) and _LACKING.search(body)
        if has_tools and _TOOLS.search(body) and (status in (400, 422) or is_lacking):
            return ChatResponse(Fault.TOOLS, problem)
        if is_outage(status):
            return ChatResponse(Fault.OUTAGE, problem, retry_after=_seconds(response.headers.get("Retry-After", "")))
        return ChatResponse(Fault.LASTING, f"{problem}. Check {self._setting('llm')} and {self._setting('url')}")


def _completion(body: Any) -> ChatResponse:
    choice = body["choices"][0]
    message, finish = choice.get("message") or {}, choice.get("finish_reason")
    content = message.get("content") or ""
    if isinstance(content, list):
        content = "".join(part["text"] for part in content if part.get("type") == "text")
    functions = [call["function"] for call in message.get("tool_calls") or ()]
    refusal = storable(message.get("refusal") or "")
    problem = quotable(refusal, None) or ("a content filter stopped the reply" if finish == "content_filter" else None)
    return ChatResponse(
        fault=Fault.REFUSAL if problem else None,
        problem=problem,
        reply=storable(content) or refusal,
        calls=[(function.get("name"), function.get("arguments")) for function in functions],
        is_cut=finish == "length",
        prompt_tokens=_count(body.get("usage"), "prompt_tokens"),
        completion_tokens=_count(body.get("usage"), "completion_tokens"),
    )


def _count(usage: object, name: str) -> int | None:
    count = usage.get(name) if isinstance(usage, dict) else None
    return count if type(count) is int and 0 <= count < 2**31 else None


def _seconds(header: str) -> float | None:
    return float(header) if re.fullmatch(r"[0-9]+(\.[0-9]+)?", header) else None
