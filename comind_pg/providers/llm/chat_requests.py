"""The two kinds of chat request: what each sends, and how its reply is read."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Generic, TypeVar

from comind_pg.providers.llm.endpoint import ChatResponse
from comind_pg.providers.llm.json_schema import WireSchema, wire_schema
from comind_pg.providers.llm.replies import CUT_SHORT, read_calls, read_reply
from comind_pg.providers.llm.server_traits import ServerTraits
from comind_pg.text import storable
from comind_pg.types.llm import Acted, Message, Schema, ToolSpec

Value = TypeVar("Value")


class ChatRequest(ABC, Generic[Value]):
    """Between tries, the sender notes the last reply's `problem`, which the next try asks the model to repair."""

    schema: WireSchema | None = None
    tools: Sequence[ToolSpec] = ()
    temperature: float | None = None
    # Requests of one kind share the mode that the server is known to take.
    kind: Hashable = None

    def __init__(self, prompt: Sequence[Message], best_mode: str) -> None:
        self.prompt = prompt
        self.best_mode = best_mode
        self.problem: str | None = None

    @abstractmethod
    def messages(self, mode: str) -> list[Message]: ...

    @abstractmethod
    def read(self, response: ChatResponse, mode: str) -> tuple[Value, str | None]:
        """The value and a note on it, or an UnusableReplyError."""

    def _with_additions(self, instruction: str | None, wanted: str) -> list[Message]:
        """Additions join the messages that are there: many chat templates insist that roles alternate."""
        messages = [message.model_copy(update={"content": storable(message.content)}) for message in self.prompt]
        if instruction and messages and messages[0].role == "system":
            messages[0] = extended(messages[0], instruction)
        elif instruction:
            messages.insert(0, Message(role="system", content=instruction))
        if self.problem and messages and messages[-1].role == "user":
            messages[-1] = extended(messages[-1], _repair_request(self.problem, wanted))
        elif self.problem:
            messages.append(Message(role="user", content=_repair_request(self.problem, wanted)))
        return messages


def extended(message: Message, addition: str) -> Message:
    return message.model_copy(update={"content": f"{message.content}\n\n{addition}"})


def _repair_request(problem: str, wanted: str) -> str:
    # The prompt may fill the window, so this stays under 100 tokens and does not quote the reply.
    brief = problem.encode("ascii", "replace").decode()[:140]
    length = "much shorter, " if problem == CUT_SHORT else ""
    return f"(Your last reply was unusable: {brief}. Reply again, {length}with {wanted}.)"


class SchemaRequest(ChatRequest[Schema]):
    schema: WireSchema

    def __init__(self, prompt: Sequence[Message], schema: type[Schema], traits: ServerTraits) -> None:
        self._class = schema
        self._traits = traits
        self.schema = wire_schema(schema)
        super().__init__(prompt, "json_schema" if self.schema.is_strict and traits.takes_schemas else "json_object")
        # Answers with and without tools share a name.
        self.kind = (schema.__name__, self.schema.is_strict, *schema.model_fields)
        self.temperature = getattr(schema, "temperature", None) if "temperature" not in schema.model_fields else None

    def _is_enforced(self, mode: str) -> bool:
        return mode == "json_schema" and not (self._traits.ignores_schemas or self.problem)

    def messages(self, mode: str) -> list[Message]:
        instruction = None if self._is_enforced(mode) else self.schema.instruction
        return self._with_additions(instruction, "only the JSON object")

    def read(self, response: ChatResponse, mode: str) -> tuple[Schema, str | None]:
        reply = response.reply or ""
        if self._is_enforced(mode) and reply.strip() and not reply.lstrip().startswith("{"):
            self._traits.ignores_schemas = True
        return read_reply(reply, self._class, is_cut=response.is_cut)


class ToolRequest(ChatRequest[Acted]):
    def __init__(self, prompt: Sequence[Message], tools: Sequence[ToolSpec]) -> None:
        super().__init__(prompt, "tools")
        self.tools = tools

    def messages(self, mode: str) -> list[Message]:
        return self._with_additions(None, "a tool call or your answer" if self.tools else "your answer")

    def read(self, response: ChatResponse, mode: str) -> tuple[Acted, str | None]:
        return read_calls(response.reply or "", response.calls, is_cut=response.is_cut), None
