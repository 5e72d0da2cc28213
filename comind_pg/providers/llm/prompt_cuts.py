"""Notices from a server's token counts that it read only a part of a prompt, and finds its real window.

Ollama gives no other sign. It drops the oldest whole messages, but never a system message or the last one. If those
alone are too long, it drops their first tokens, and reports exactly its window.
"""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from comind_pg.providers.llm.chat_requests import extended
from comind_pg.providers.llm.endpoint import ChatCall, ChatResponse
from comind_pg.types.llm import Message

_SMALLEST_WINDOW = 2048
_USUAL_WINDOW = 4096
# A count below this share of a text's fewest tokens is not an efficient tokenizer's doing.
_SHORTFALL = 0.8
# A count this close to a power of two may be a full window.
_NEAR = 64
_PADDING = "Ignore this. " * _NEAR
_TEMPLATE_TOKENS = 50
# Words, and single characters of the scripts that have no spaces.
_PIECE = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]|[^\W\u0e00-\u0eff\u3040-\u9fff]+")


class WindowWatch:
    """One server's window. It only ever shrinks, so a caller that compiles its prompt again cannot loop."""

    def __init__(self, window: int) -> None:
        self.window = window
        self._most_read = 0
        self._has_true_counts = True

    def real_window(
        self, call: ChatCall, response: ChatResponse, send: Callable[[ChatCall], ChatResponse]
    ) -> int | None:
        """The server's window if it cut this prompt, or else None. `send` makes a request to settle a doubt."""
        if not response.prompt_tokens or not self._has_true_counts:
            return None
        count = response.prompt_tokens
        self._most_read = max(self._most_read, count)
        fewest = _fewest_tokens(call.messages)
        if count + response.cached_tokens >= fewest * _SHORTFALL:
            window = self._window_if_full(call, count, send)
        else:
            window = self._window_from_shortfall(call, count, fewest)
        # If the window is no news, only a prompt that cannot fit it is worth compiling again.
        return window if window and (window < self.window or fewest > self.window) else None

    def _window_from_shortfall(self, call: ChatCall, count: int, fewest: int) -> int | None:
        too_long = _shortest_overflow(call, count)
        if too_long is None and count < _SMALLEST_WINDOW - _NEAR:
            # No cut explains it. The count is a constant, or silently leaves out what was cached.
            self._has_true_counts = False
            return None
        if fewest <= max(self._most_read, _SMALLEST_WINDOW):
            return None
        window = _window_holding(self._most_read)
        if too_long is None:
            return window
        # The window lies between what was read and what did not fit. A guess that is too high is corrected next time.
        usual = _USUAL_WINDOW if self.window > _USUAL_WINDOW else _SMALLEST_WINDOW
        return max(window, usual, _window_holding(too_long) // 2)

    def _window_if_full(self, call: ChatCall, count: int, send: Callable[[ChatCall], ChatResponse]) -> int | None:
        """A prompt may fill a power of two by chance. The server's count then grows with the prompt."""
        window = _window_holding(count)
        is_full = window - _NEAR <= count <= _most_tokens(call)
        if not is_full or self._most_read > window or self.window <= window:
            return None
        *earlier, last = call.messages
        parameters = replace(call.parameters, max_tokens=16, reasoning_effort=None, stream=False)
        padded = send(replace(call, messages=[*earlier, extended(last, _PADDING)], parameters=parameters))
        if not padded.prompt_tokens:
            return None
        self._most_read = max(self._most_read, padded.prompt_tokens)
        # A much lower count is one that leaves out what the first request put in a cache.
        return window if window // 2 < padded.prompt_tokens <= window else None


def _shortest_overflow(call: ChatCall, count: int) -> int | None:
    """If dropping the oldest messages explains the count: the fewest tokens of the rest with one more of them."""
    kept = [message for message in call.messages[:-1] if message.role == "system"] + list(call.messages[-1:])
    fewest = _fewest_tokens(kept)
    if count < fewest * _SHORTFALL:
        return None
    for message in reversed([message for message in call.messages[:-1] if message.role != "system"]):
        fewest += _fewest_tokens([message])
        if count < fewest * _SHORTFALL:
            return fewest if count <= _most_tokens(replace(call, messages=kept)) else None
        kept.append(message)
    return None


def _fewest_tokens(messages: Sequence[Message]) -> int:
    """A token seldom spans two words. The second bound is for proxies that count four characters as a token."""
    return sum(min(len(_PIECE.findall(message.content)), len(message.content) // 4) for message in messages)


def _most_tokens(call: ChatCall) -> int:
    """A token is at least a byte."""
    tools = sum(len(json.dumps(tool.model_dump())) for tool in call.tools)
    return tools + sum(len(message.content.encode()) + _TEMPLATE_TOKENS for message in call.messages)


def _window_holding(tokens: int) -> int:
    """Windows are powers of two, nearly always."""
    return max(1 << max(tokens - _NEAR - 1, 0).bit_length(), _SMALLEST_WINDOW)
