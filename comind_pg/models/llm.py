"""What goes to a language model, and what comes back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, Literal, Protocol, TypeVar

from pydantic import BaseModel

from comind_pg.models.values import Result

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
