"""What a failed request means, whichever protocol carried it."""

import re
from dataclasses import dataclass

from comind_pg.providers.llm.endpoint import ChatCall, ChatResponse, Fault, SettingNames
from comind_pg.providers.remote import is_outage, quotable

# Servers share no error codes, so their wording is all there is to go by.
_UNPARSED = re.compile(r"failed to parse input at pos|json_validate_failed|tool_use_failed|parse tool.call", re.I)
_TOO_LONG = re.compile(r"context.(length|size|window|limit)|(prompt|input) is too long|too many tokens", re.I)
_FILTERED = re.compile(r"content.(filter|policy|management)", re.I)
_TOOLS = re.compile(r"\btools?\b|tool.(choice|call)|function.call", re.I)
_LACKING = re.compile(r"support|requires|implemented", re.I)
# How servers refer to each field of `Parameters`.
_PARAMETERS = {
    "mode": re.compile(r"response.format|json.(schema|object|mode)|structured.output|grammar", re.I),
    "stream_options": re.compile(r"stream_options|include_usage"),
    "temperature": re.compile(r"temperature", re.I),
    "reasoning_effort": re.compile(r"reasoning|thinking|effort", re.I),
    "limit_name": re.compile(r"max_(completion_)?tokens"),
    "max_tokens": re.compile(r"max(imum)?.?(completion|output|new)?.?tokens", re.I),
    "stream": re.compile(r"\bstream(ing)?\b", re.I),
}
_UNKNOWN = re.compile(r"unsupported|not supported|unrecognized|unknown|unexpected|not permitted|not allowed", re.I)


def named_parameters(complaint: str) -> set[str]:
    """The fields of `Parameters` that a server's complaint speaks of."""
    named = {name for name, pattern in _PARAMETERS.items() if pattern.search(complaint)}
    # The limit is either unknown by that name, or too large.
    return named - {"max_tokens" if "limit_name" in named and _UNKNOWN.search(complaint) else "limit_name"}


@dataclass(frozen=True)
class Failures:
    """Describes the failures of one server, with the setting to check and without its key."""

    names: SettingNames
    key: str | None

    def timed_out(self, call: ChatCall) -> ChatResponse:
        return ChatResponse(Fault.TIMEOUT, f"no answer within {call.timeout:g} s ({self.names['timeout']})")

    def unreachable(self, error: BaseException) -> ChatResponse:
        cause = type(error.__cause__ or error).__name__
        return ChatResponse(Fault.OUTAGE, f"it cannot be reached ({cause}). Check the network and {self.names['url']}")

    def malformed(self, body: str) -> ChatResponse:
        # Gateways report the outage of a model behind them with HTTP 200.
        shown = quotable(body, self.key)
        return ChatResponse(Fault.OUTAGE, f"the answer is not a chat completion: {shown}. Check {self.names['url']}")

    def broken_off(self, reason: str) -> ChatResponse:
        if _UNPARSED.search(reason):
            return self._unparsed(reason)
        return ChatResponse(Fault.OUTAGE, f"the reply broke off: {quotable(reason, self.key)}")

    def too_long(self, problem: str, complaint: str) -> ChatResponse:
        return ChatResponse(Fault.TOO_LONG, self._with_window(problem), complaint)

    def rejected(self, problem: str, complaint: str) -> ChatResponse:
        return ChatResponse(Fault.REJECTED, self._with_model(problem), complaint)

    def of_status(self, status: int, body: str, call: ChatCall, retry_after: float | None) -> ChatResponse:
        if status == 401:
            # The body is left out: it often quotes a part of the key.
            cause = "the key was refused" if self.key else "it needs a key"
            return ChatResponse(Fault.LASTING, f"HTTP 401: {cause}. Check {self.names['api_key']}")
        problem = f"HTTP {status}: {quotable(body, self.key)}".removesuffix(": ")
        if status == 403:
            # A good key may lack this model, or this region.
            return ChatResponse(Fault.LASTING, f"{problem}. Check what {self.names['api_key']} gives access to")
        if status == 413:
            return ChatResponse(Fault.LASTING, self._with_window(problem))
        if status in (400, 422, 500, 501):
            if _UNPARSED.search(body):  # First, as the body quotes the model, which may have said anything.
                return self._unparsed(body)
            if _TOO_LONG.search(body):
                return self.too_long(problem, body)
            if _FILTERED.search(body):
                return ChatResponse(Fault.REFUSAL, problem)
            if "mode" in named_parameters(body):
                return ChatResponse(Fault.TOOLS, problem) if call.tools else self.rejected(problem, body)
        # A passing outage may mention tools too, and must not switch them off for good.
        is_lacking = status in (404, 500, 501) and _LACKING.search(body)
        if call.tools and _TOOLS.search(body) and (status in (400, 422) or is_lacking):
            return ChatResponse(Fault.TOOLS, problem)
        if status in (400, 422) or (is_lacking and status != 404 and named_parameters(body)):
            return self.rejected(problem, body)
        if is_outage(status):
            return ChatResponse(Fault.OUTAGE, problem, retry_after=retry_after)
        return ChatResponse(Fault.LASTING, self._with_model(problem))

    def _unparsed(self, body: str) -> ChatResponse:
        return ChatResponse(Fault.UNUSABLE, "it was not valid JSON", reply=quotable(body, self.key))

    def _with_window(self, problem: str) -> str:
        return f"{problem}. Set {self.names['window']} to the model's real window"

    def _with_model(self, problem: str) -> str:
        return f"{problem}. Check {self.names['llm']} and {self.names['url']}"
