"""What goes to a language model, and what comes back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, Protocol, TypeVar, runtime_checkable

from pydantic import BaseModel

from comind_pg.types.base import Result

Schema = TypeVar("Schema", bound=BaseModel)


class Message(Result):
    """One message of a prompt."""

    role: Literal["system", "user", "assistant"]
    content: str


class Attempt(Result):
    """One request to a model.

    Attributes:
        mode: How the reply was asked for, such as "json_schema", "json_object" or "text".
        reply: The raw reply.
        problem: What was wrong with the request or the reply.
        prompt_tokens: The provider's own count, or None if it gave none.
        completion_tokens: The provider's own count, or None if it gave none.
    """

    mode: str
    reply: str | None = None
    problem: str | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    milliseconds: float = 0


@dataclass(frozen=True)
class Filled(Generic[Schema]):
    """What `fill` returns.

    Attributes:
        value: The instance of the schema.
        attempts: Each request that was made for it, for the trace and the count of tokens.
    """

    value: Schema
    attempts: Sequence[Attempt] = ()


class LLMProvider(Protocol):
    """A language model. It is called from threads, several at once, and raises a ModelError when it fails."""

    @property
    def name(self) -> str:
        """The model's name in traces and errors."""

    @property
    def window(self) -> int:
        """The tokens that a prompt and its reply may hold together."""

    def fill(self, prompt: Sequence[Message], schema: type[Schema], *, max_tokens: int) -> Filled[Schema]:
        """Answer a prompt with an instance of a schema.

        Args:
            prompt: The messages to send, in order.
            schema: The pydantic model that the reply must fit.
            max_tokens: The most tokens of the reply.
        """


class ToolSpec(Result):
    """A tool as a model is told of it. `parameters` is a JSON schema."""

    name: str
    description: str
    parameters: dict[str, Any]


class Proposal(Result):
    """A call that a model asks for, not yet checked. `problem` says why its arguments could not be read."""

    tool: str
    arguments: dict[str, Any] = {}
    problem: str | None = None


@dataclass(frozen=True)
class Acted:
    """What `act` returns.

    Attributes:
        text: What the model said, which may be empty.
        calls: The tool calls that it asks for, in order.
        attempts: Each request that was made for it, for the trace and the count of tokens.
    """

    text: str
    calls: Sequence[Proposal] = ()
    attempts: Sequence[Attempt] = ()


@runtime_checkable
class ToolCallingLLM(LLMProvider, Protocol):
    """A model whose server has a format of its own for tool calls."""

    @property
    def native_tools(self) -> bool:
        """Whether to use `act`. It turns False when the server rejects tools."""

    def act(self, prompt: Sequence[Message], tools: Sequence[ToolSpec], *, max_tokens: int) -> Acted:
        """Answer a prompt with text, with tool calls, or with both.

        Args:
            prompt: The messages to send, in order.
            tools: The tools that the model may ask for.
            max_tokens: The most tokens of the reply.

        Raises:
            NativeToolsRejectedError: The server does not take tools. The model is then asked in the JSON action format.
        """
