"""The two kinds of chat request: what each sends, and how its reply is read."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from comind_pg.providers.llm.chat_endpoint import ChatResponse
from comind_pg.providers.llm.json_schema import wire_schema
from comind_pg.providers.llm.replies import CUT_SHORT, read_calls, read_reply
from comind_pg.text import storable
from comind_pg.types.llm import Acted, Message, Schema, ToolSpec

Value = TypeVar("Value")


class ChatRequest(ABC, Generic[Value]):
    """Between tries, the sender changes `mode` if the server rejects it, and notes the last reply's `problem`."""

    def __init__(self, prompt: Sequence[Message], mode: str) -> None:
        self._prompt = prompt
        self.mode = mode
        self.problem: str | None = None
        self.temperature: float | None = None

    @abstractmethod
    def body(self) -> dict[str, Any]: ...

    @abstractmethod
    def read(self, response: ChatResponse) -> tuple[Value, str | None]:
        """The value and a note on it, or an UnusableReplyError."""

    def _messages(self, instruction: str | None, wanted: str) -> list[dict[str, str]]:
        """Additions join the messages that are there: many chat templates insist that roles alternate."""
        messages = [{"role": message.role, "content": storable(message.content)} for message in self._prompt]
        if instruction and messages and messages[0]["role"] == "system":
            messages[0]["content"] += f"\n\n{instruction}"
        elif instruction:
            messages.insert(0, {"role": "system", "content": instruction})
        if self.problem and messages[-1]["role"] == "user":
            messages[-1]["content"] += f"\n\n{_repair_request(self.problem, wanted)}"
        elif self.problem:
            messages.append({"role": "user", "content": _repair_request(self.problem, wanted)})
        return messages


def _repair_request(problem: str, wanted: str) -> str:
    # The prompt may fill the window, so this stays under 100 tokens and does not quote the reply.
    brief = problem.encode("ascii", "replace").decode()[:140]
    length = "much shorter, " if problem == CUT_SHORT else ""
    return f"(Your last reply was unusable: {brief}. Reply again, {length}with {wanted}.)"


@dataclass
class SchemaSupport:
    """What a server is known to support. The mode is kept for each schema, since it may reject only one of them."""

    modes: dict[tuple[object, ...], str] = field(default_factory=dict)
    ignores_schemas: bool = False


class SchemaRequest(ChatRequest[Schema]):
    def __init__(self, prompt: Sequence[Message], schema: type[Schema], support: SchemaSupport) -> None:
        self._schema = schema
        self._support = support
        self._wire = wire_schema(schema)
        # Answers with and without tools share a name.
        self._kind = (schema.__name__, self._wire.is_strict, *schema.model_fields)
        super().__init__(
            prompt, support.modes.get(self._kind, "json_schema" if self._wire.is_strict else "json_object")
        )
        self.temperature = getattr(schema, "temperature", None) if "temperature" not in schema.model_fields else None

    @property
    def _is_enforced(self) -> bool:
        return self.mode == "json_schema" and not (self._support.ignores_schemas or self.problem)

    def body(self) -> dict[str, Any]:
        messages = self._messages(None if self._is_enforced else self._wire.instruction, "only the JSON object")
        if self.mode == "text":
            return {"messages": messages}
        wanted: dict[str, Any] = {"type": self.mode}
        if self.mode == "json_schema":
            name = re.sub(r"[^A-Za-z0-9_-]", "_", self._schema.__name__)[:64]
            wanted["json_schema"] = {"name": name, "strict": True, "schema": self._wire.body}
        return {"messages": messages, "response_format": wanted}

    def read(self, response: ChatResponse) -> tuple[Schema, str | None]:
        reply = response.reply or ""
        self._support.modes[self._kind] = self.mode
        if self._is_enforced and reply.strip() and not reply.lstrip().startswith("{"):
            self._support.ignores_schemas = True
        return read_reply(reply, self._schema, is_cut=response.is_cut)


class ToolRequest(ChatRequest[Acted]):
    def __init__(self, prompt: Sequence[Message], tools: Sequence[ToolSpec]) -> None:
        super().__init__(prompt, "tools")
        self._tools = [{"type": "function", "function": tool.model_dump()} for tool in tools]

    def body(self) -> dict[str, Any]:
        # OpenAI rejects an empty list.
        if not self._tools:
            return {"messages": self._messages(None, "your answer")}
        return {"messages": self._messages(None, "a tool call or your answer"), "tools": self._tools}

    def read(self, response: ChatResponse) -> tuple[Acted, str | None]:
        return read_calls(response.reply or "", response.calls, is_cut=response.is_cut), None
