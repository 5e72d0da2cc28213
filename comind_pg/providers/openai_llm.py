"""A language model at OpenAI, or at any server that speaks its protocol."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from time import perf_counter, sleep
from typing import Any

from comind_pg.errors import (
    ConfigurationError,
    ModelError,
    ModelRefusalError,
    ModelReplyError,
    ModelTimeoutError,
    ModelUnavailableError,
)
from comind_pg.models.llm import Attempt, Filled, Message, Schema
from comind_pg.providers.chat_endpoint import ChatEndpoint, Fault, Outcome
from comind_pg.providers.json_schema import WireSchema, wire_schema
from comind_pg.providers.remote import checked_key, checked_url
from comind_pg.providers.replies import CUT_SHORT, UnusableReplyError, read_reply
from comind_pg.text import storable

_NEXT_MODE = {"json_schema": "json_object", "json_object": "text"}
_OTHER_LIMIT_NAME = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
_OUTAGE_DELAYS = (0.5, 2.0)
_LONGEST_RETRY_AFTER = 10
# For each fault: how many further requests it is worth, then the error and its wording.
_POLICY: dict[Fault, tuple[int, type[ModelError], str]] = {
    Fault.MODE: (len(_NEXT_MODE), ModelError, "rejected the request"),
    Fault.LIMIT_NAME: (1, ModelError, "rejected the request"),
    Fault.OUTAGE: (len(_OUTAGE_DELAYS), ModelUnavailableError, "is unavailable"),
    Fault.TIMEOUT: (1, ModelTimeoutError, "timed out"),
    Fault.REFUSAL: (1, ModelRefusalError, "declined to answer"),
    Fault.UNUSABLE: (2, ModelReplyError, "gave no usable reply"),
    Fault.LASTING: (0, ModelError, "rejected the request"),
}


class OpenAILLM:
    """Asks the server at `url`, or else OpenAI. Only the latter falls back on OPENAI_API_KEY."""

    def __init__(
        self, model: str, url: str | None = None, api_key: str | None = None, window: int = 16_384, timeout: float = 60
    ) -> None:
        if not model.strip() or not model.isprintable():
            raise ConfigurationError(f"{model!r} is not the name of a model")
        if not (window > 0 and timeout > 0):
            raise ConfigurationError("window and timeout must be above 0")
        self._model = model
        self._window = window
        url = checked_url(url, "COMIND_LLM_URL") if url else None
        self._endpoint = ChatEndpoint(url, checked_key(api_key, "COMIND_LLM_API_KEY"), timeout)
        # What has worked. Threads that race here cost at worst one more rejected request.
        # Compatible servers often ignore the newer name without a word, and would then have no limit.
        self._limit_name = "max_tokens" if url else "max_completion_tokens"
        self._modes: dict[str, str] = {}  # By schema, as a server may reject one schema and take the others.
        self._ignores_schemas = False

    @property
    def name(self) -> str:
        return f"openai:{self._model}"

    @property
    def window(self) -> int:
        return self._window

    def fill(self, prompt: Sequence[Message], schema: type[Schema], *, max_tokens: int) -> Filled[Schema]:
        wire = wire_schema(schema)
        mode = self._modes.get(schema.__name__, "json_schema" if wire.is_strict else "json_object")
        limit_name = self._limit_name
        repair = None
        attempts: list[Attempt] = []
        faults: Counter[Fault] = Counter()
        while True:
            is_enforced = mode == "json_schema" and not (self._ignores_schemas or repair)
            messages = _messages(prompt, None if is_enforced else wire.instruction, repair)
            request = {"model": self._model, "messages": messages, limit_name: max_tokens}
            began = perf_counter()
            outcome = self._endpoint.send(request | _response_format(mode, schema.__name__, wire))
            seconds = perf_counter() - began

            if (fault := outcome.fault) is None:
                reply = outcome.reply or ""
                self._modes[schema.__name__], self._limit_name = mode, limit_name
                if is_enforced and reply.strip() and not reply.lstrip().startswith("{"):
                    self._ignores_schemas = True
                try:
                    value, note = read_reply(reply, schema, is_cut=outcome.is_cut)
                    return Filled(value, (*attempts, _attempt(mode, replace(outcome, problem=note), seconds)))
                except UnusableReplyError as error:
                    fault, outcome = Fault.UNUSABLE, replace(outcome, problem=str(error))

            attempts.append(_attempt(mode, outcome, seconds))
            faults[fault] += 1
            retries, error_type, wording = _POLICY[fault]
            is_hopeless = (outcome.retry_after or 0) > _LONGEST_RETRY_AFTER or (fault, mode) == (Fault.MODE, "text")
            if faults[fault] > retries or is_hopeless:
                raise error_type(f"The model {self.name} {wording}: {outcome.problem}".rstrip(".") + ".", attempts)
            if fault is Fault.MODE:
                mode = _NEXT_MODE[mode]
            elif fault is Fault.LIMIT_NAME:
                limit_name = _OTHER_LIMIT_NAME[limit_name]
            elif fault is Fault.UNUSABLE:
                repair = _repair_request(outcome.problem or "")
            elif fault is Fault.OUTAGE:
                sleep(_OUTAGE_DELAYS[faults[fault] - 1] if outcome.retry_after is None else outcome.retry_after)


def _messages(prompt: Sequence[Message], instruction: str | None, repair: str | None) -> list[dict[str, str]]:
    """Additions join the messages that are there: many chat templates insist that roles alternate."""
    messages = [{"role": message.role, "content": storable(message.content)} for message in prompt]
    if instruction and messages and messages[0]["role"] == "system":
        messages[0]["content"] += f"\n\n{instruction}"
    elif instruction:
        messages.insert(0, {"role": "system", "content": instruction})
    if repair and messages[-1]["role"] == "user":
        messages[-1]["content"] += f"\n\n{repair}"
    elif repair:
        messages.append({"role": "user", "content": repair})
    return messages


def _repair_request(problem: str) -> str:
    # The prompt may fill the window, so this stays under 100 tokens and does not quote the reply.
    brief = problem.encode("ascii", "replace").decode()[:140]
    length = "much shorter, " if problem == CUT_SHORT else ""
    return f"(Your last reply was unusable: {brief}. Reply again, {length}with only the JSON object.)"


def _response_format(mode: str, name: str, wire: WireSchema) -> dict[str, Any]:
    if mode == "json_schema":
        named = {"name": re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64], "strict": True, "schema": wire.body}
        return {"response_format": {"type": mode, "json_schema": named}}
    return {} if mode == "text" else {"response_format": {"type": mode}}


def _attempt(mode: str, outcome: Outcome, seconds: float) -> Attempt:
    return Attempt(
        mode=mode,
        reply=outcome.reply,
        problem=outcome.problem,
        prompt_tokens=outcome.prompt_tokens,
        completion_tokens=outcome.completion_tokens,
        milliseconds=seconds * 1000,
    )
