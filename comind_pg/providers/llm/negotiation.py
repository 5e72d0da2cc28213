"""Finds the parameters that a server takes, by giving up one at a time.

A complaint's wording only chooses what to give up first. What is remembered depends on which request then worked.
"""

import logging
import re
from dataclasses import replace
from typing import Any

from comind_pg.providers.llm.chat_requests import ChatRequest
from comind_pg.providers.llm.endpoint import ChatResponse, Fault, Parameters
from comind_pg.providers.llm.failures import named_parameters
from comind_pg.providers.llm.server_traits import ServerTraits
from comind_pg.types.llm import ModelSettings

log = logging.getLogger("comind_pg")

_NEXT_MODE = {"json_schema": "json_object", "json_object": "text"}
_OTHER_LIMIT_NAME = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
# Each optional parameter, and its value when it is left out.
_LEFT_OUT: dict[str, Any] = {"stream_options": False, "temperature": None, "reasoning_effort": None, "stream": False}
_ORDER = ("mode", "stream_options", "temperature", "reasoning_effort", "limit_name", "max_tokens", "stream")

# Nearly every model takes this limit, so a lower one is tried only if the server complains of it.
_COMMON_LIMIT = 4096
_LOWEST_LIMIT = 512
_LOWEST_RAISED_LIMIT = 8192
_HIGHEST_RAISED_LIMIT = 65_536
_RAISE_FACTOR = 4
_BYTES_PER_TOKEN = 3
# A number of tokens, and not a part of a model's name or a request's id.
_NUMBER = re.compile(r"(?<![\w.-])[0-9]{3,7}(?![\w-])")


class Negotiation:
    """The parameters of one call. Each change is a step down or a bounded step up, so that it ends."""

    def __init__(
        self,
        model: str,
        request: ChatRequest[Any],
        traits: ServerTraits,
        settings: ModelSettings,
        *,
        max_tokens: int,
        stream: bool,
    ) -> None:
        self._model = model
        self._kind = request.kind
        self._traits = traits
        self._own_limit = settings.max_tokens
        prompt_bytes = sum(len(message.content.encode(errors="replace")) for message in request.prompt)
        self._prompt_size = prompt_bytes // _BYTES_PER_TOKEN
        wanted = Parameters(
            mode=traits.modes.get(request.kind, request.best_mode),
            max_tokens=self._first_limit(max_tokens),
            limit_name=traits.limit_name,
            temperature=settings.temperature if request.temperature is None else request.temperature,
            reasoning_effort=settings.reasoning_effort,
            stream=stream,
            stream_options=stream and traits.has_stream_options,
        )
        rejected = {
            name: value for name, value in _LEFT_OUT.items() if (name, getattr(wanted, name)) in traits.rejected
        }
        self.parameters = replace(wanted, **rejected)
        # What was given up since the last accepted request, with its value: each that was named, and the last.
        self._blamed: list[tuple[str, object]] = []
        self._last_given_up: tuple[str, object] | None = None
        self._has_renamed_limit = False
        self._was_too_long = False
        # The highest limit that thinking has used up, and whether the server has rejected one.
        self._spent_limit = 0
        self._has_lowered_limit = False

    def _first_limit(self, asked: int) -> int:
        traits = self._traits
        limit = min(asked, self._own_limit) if self._own_limit else max(asked, traits.least_limit)
        if traits.most_total:
            limit = min(limit, max(traits.most_total - self._prompt_size, _LOWEST_LIMIT))
        return min(limit, traits.most_limit or limit)

    def give_way(self, rejection: ChatResponse) -> bool:
        """Make the request plainer. False if nothing is left that could be the cause."""
        is_too_long = rejection.fault is Fault.TOO_LONG
        named = {"max_tokens"} if is_too_long else named_parameters(rejection.complaint)
        options = self._options(rejection, is_limit_named="max_tokens" in named)
        suspects = [name for name in _ORDER if name in options and name in named]
        if not suspects and not is_too_long:
            # The other name of the limit is no guess to make: a server that ignores it would have no limit.
            suspects = [name for name in _ORDER if name in options and name != "limit_name"]
        if not suspects:
            return False

        name = suspects[0]
        self._last_given_up = (name, getattr(self.parameters, name))
        if named == {name}:
            self._blamed.append(self._last_given_up)
        if name == "limit_name":
            self._has_renamed_limit = True
        elif name == "max_tokens":
            self._has_lowered_limit = True
            self._was_too_long = is_too_long
        self.parameters = replace(self.parameters, **{name: options[name]})
        return True

    def _options(self, rejection: ChatResponse, *, is_limit_named: bool) -> dict[str, Any]:
        """Each parameter that can still give way, and its next value."""
        now = self.parameters
        options = {name: value for name, value in _LEFT_OUT.items() if getattr(now, name) is not value}
        if now.mode in _NEXT_MODE:
            options["mode"] = _NEXT_MODE[now.mode]
        if now.limit_name and not self._has_renamed_limit:
            options["limit_name"] = _OTHER_LIMIT_NAME[now.limit_name]
        lower = _lower_limit(now.max_tokens, rejection) if is_limit_named else _COMMON_LIMIT
        if self._spent_limit < lower < now.max_tokens:
            options["max_tokens"] = lower
        return options

    def raise_limit(self) -> bool:
        """Give the model more room to think. False if the owner or the server allows no more."""
        self._spent_limit = self.parameters.max_tokens
        wanted = max(self._spent_limit * _RAISE_FACTOR, _LOWEST_RAISED_LIMIT)
        limit = min(wanted, _HIGHEST_RAISED_LIMIT, self._traits.most_limit or wanted)
        if self._own_limit or self._has_lowered_limit or limit <= self._spent_limit:
            return False
        self.parameters = replace(self.parameters, max_tokens=limit)
        return True

    def note_accepted(self) -> None:
        """Remember what had to give way. Of the guesses, only the last is known to have mattered."""
        traits, now = self._traits, self.parameters
        for name, value in [*self._blamed, self._last_given_up] if self._last_given_up else []:
            if name == "mode":
                traits.modes[self._kind] = now.mode
            elif name == "limit_name":
                traits.limit_name = now.limit_name
            elif name == "max_tokens" and self._was_too_long:
                traits.most_total = self._prompt_size + now.max_tokens
            elif name == "max_tokens":
                if traits.most_limit != now.max_tokens:
                    log.warning("The model %s takes a reply limit of only %d tokens.", self._model, now.max_tokens)
                traits.most_limit = now.max_tokens
            elif (name, value) not in traits.rejected:
                traits.rejected.add((name, value))
                log.warning("The model %s rejects %s=%s, so it is left out from now on.", self._model, name, value)
        self._blamed, self._last_given_up = [], None

    def note_answered(self) -> None:
        """Remember a raised limit, so that later calls are not billed twice."""
        if self._spent_limit:
            self._traits.least_limit = self.parameters.max_tokens


def _lower_limit(limit: int, rejection: ChatResponse) -> int:
    """The maximum that the complaint states, or else half. A complaint about the window has other numbers."""
    numbers = map(int, _NUMBER.findall(rejection.complaint)) if rejection.fault is Fault.REJECTED else ()
    stated = [number for number in numbers if _LOWEST_LIMIT <= number < limit]
    return max(stated, default=max(limit // 2, _LOWEST_LIMIT))
