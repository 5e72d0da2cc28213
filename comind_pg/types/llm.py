"""What goes to a language model, and what comes back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, Protocol, TypeVar, runtime_checkable

from pydantic import BaseModel

from comind_pg.types.base import Result

Schema = TypeVar("Schema", bound=BaseModel)


class Message(Result):
    role: Literal["system", "user", "assistant"]
    content: str


class Attempt(Result):
    """One request to a model. The token counts are the provider's own, or None if it gave none."""

    mode: str
    reply: str | None = None
    problem: str | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    milliseconds: float = 0


@dataclass(frozen=True)
class Filled(Generic[Schema]):
    value: Schema
    attempts: Sequence[Attempt] = ()


class LLMProvider(Protocol):
    """A language model. It is called from threads, several at once, and raises a ModelError when it fails."""

    @property
    def name(self) -> str: ...

    @property
    def window(self) -> int:
        """The tokens that a prompt and its reply may hold together."""

    def fill(self, prompt: Sequence[Message], schema: type[Schema], *, max_tokens: int) -> Filled[Schema]:
        """Answer the prompt with an instance of the schema."""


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
        """Answer the prompt with text, with calls, or with both."""
