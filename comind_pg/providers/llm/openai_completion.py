"""Puts a chat completion together, from the chunks of a stream or from one whole body."""

import json
from dataclasses import dataclass
from typing import Any

from comind_pg.providers.llm.endpoint import ChatResponse, Fault
from comind_pg.providers.remote import quotable
from comind_pg.text import storable


@dataclass
class _ToolCall:
    index: Any = None
    id: Any = None
    name: Any = None
    arguments: Any = None


class Completion:
    """A body of the wrong shape raises whatever reading it does, such as a KeyError or a TypeError."""

    def __init__(self) -> None:
        self.finish_reason: str | None = None
        # What the server said of a failure that came after its HTTP 200.
        self.error: str | None = None
        self._pieces: list[str] = []
        self._refusal = ""
        self._calls: list[_ToolCall] = []
        self._usage: object = None

    @property
    def text(self) -> str:
        return storable("".join(self._pieces))

    def add_whole(self, body: Any) -> str:
        """Gives the reply's text."""
        choice = body["choices"][0]
        message = choice.get("message") or {}
        for call in message.get("tool_calls") or ():
            function = call["function"]
            self._calls.append(_ToolCall(name=function.get("name"), arguments=function.get("arguments")))
        return self._add(body, choice, message)

    def add_chunk(self, chunk: Any) -> str:
        """Gives the text that the chunk adds."""
        # A chunk of token counts, or of a filter's results, has no choice.
        choice = (chunk.get("choices") or [{}])[0]
        delta = choice.get("delta") or {}
        for call in delta.get("tool_calls") or ():
            self._add_to_call(call)
        return self._add(chunk, choice, delta)

    def _add(self, body: Any, choice: Any, message: Any) -> str:
        self._usage = body.get("usage") or self._usage
        self.finish_reason = choice.get("finish_reason") or self.finish_reason
        if error := body.get("error") or choice.get("error"):
            self.error = json.dumps(error, ensure_ascii=False)
        elif self.finish_reason == "error":
            self.error = "the server reported an error"
        self._refusal += message.get("refusal") or ""
        content = message.get("content") or ""
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part.get("type") == "text")
        if not isinstance(content, str):
            raise TypeError("the content is not text")
        self._pieces.append(content)
        return content

    def _add_to_call(self, delta: Any) -> None:
        index, call_id, function = delta.get("index"), delta.get("id"), delta.get("function") or {}
        call = next((call for call in reversed(self._calls) if call.index == index), None)
        # Some servers give all calls the same index, or none. A name then starts the next, unless its id repeats.
        if call is None or (call.name and function.get("name") and (call_id != call.id or index is None)):
            call = _ToolCall(index=index, id=call_id)
            self._calls.append(call)
        call.name = call.name or function.get("name")
        arguments = function.get("arguments")
        if isinstance(arguments, str):
            call.arguments = (call.arguments or "") + arguments
        elif arguments is not None:
            call.arguments = arguments

    def response(self) -> ChatResponse:
        refusal = storable(self._refusal)
        problem = quotable(refusal, None) or None
        if not problem and self.finish_reason == "content_filter":
            problem = "a content filter stopped the reply"
        usage = self._usage
        # Gateways to Anthropic pass on its two counts, which its count of the prompt leaves out.
        cached = (_count(usage, "cache_read_input_tokens") or 0) + (_count(usage, "cache_creation_input_tokens") or 0)
        return ChatResponse(
            fault=Fault.REFUSAL if problem else None,
            problem=problem,
            reply=self.text or refusal,
            calls=[(call.name, call.arguments) for call in self._calls],
            is_cut=self.finish_reason == "length",
            prompt_tokens=_count(usage, "prompt_tokens"),
            cached_tokens=cached or _count(usage, "prompt_tokens_details", "cached_tokens") or 0,
            completion_tokens=_count(usage, "completion_tokens"),
            thinking_tokens=_count(usage, "completion_tokens_details", "reasoning_tokens") or 0,
        )


def _count(value: object, *path: str) -> int | None:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value if type(value) is int and 0 <= value < 2**31 else None
