"""What goes to a language model, and what comes back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, Protocol, Self, TypeVar, runtime_checkable

from pydantic import BaseModel, Field, model_validator

from comind_pg.types.base import Configuration, Result

Schema = TypeVar("Schema", bound=BaseModel)


class Attachment(Configuration):
    """An image, a sound or a document that goes to the model with a message. It is never stored.

    Attributes:
        media_type: Such as "image/png" or "application/pdf". With a `url`, the default is an image.
        data: The file's bytes.
        url: Where the model's server can fetch it, in place of `data`.
        name: The file's name.
    """

    media_type: str | None = Field(default=None, pattern=r"^[\w.+-]+/[\w.+-]+$")
    data: bytes | None = Field(default=None, min_length=1, repr=False, strict=True)
    url: str | None = Field(default=None, pattern=r"^https?://\S+$", repr=False)
    name: str | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.data is None) == (self.url is None):
            raise ValueError("give either data or url")
        if self.data and not self.media_type:
            raise ValueError('data needs its media_type, such as "image/png"')
        return self

    @property
    def kind(self) -> Literal["image", "audio", "file"]:
        """What sort of thing it is, by its media type."""
        major = (self.media_type or "image/").partition("/")[0].lower()
        return "image" if major == "image" else "audio" if major == "audio" else "file"


class Message(Result):
    """One message of a prompt.

    Attributes:
        attachments: What goes to the model after the text. `model_dump` leaves them out.
    """

    role: Literal["system", "user", "assistant"]
    content: str
    attachments: tuple[Attachment, ...] = Field(default=(), exclude=True)


ReasoningEffort = Literal["none", "minimal", "low", "medium", "high", "xhigh"]


class ModelSettings(Configuration):
    """How a model is asked. A field that is None is left to the next more general setting, and then to the server.

    Attributes:
        temperature: From 0 to 2. It is left out for a model that takes none.
        reasoning_effort: How long a reasoning model thinks.
        max_tokens: The most tokens of one reply, thinking included.
    """

    temperature: float | None = Field(default=None, ge=0, le=2)
    reasoning_effort: ReasoningEffort | None = None
    max_tokens: int | None = Field(default=None, ge=1, lt=2**31)

    def over(self, general: "ModelSettings") -> "ModelSettings":
        """Give these settings, with each gap filled from more general ones.

        Args:
            general: The settings that apply where these say nothing.
        """
        return general.model_copy(update=self.model_dump(exclude_none=True))


class Listener(Protocol):
    """Hears a reply as it is written. What it raises must end the request, and pass through the provider."""

    def begin(self) -> None:
        """Note that a request is about to be sent, which voids what an earlier one has said."""

    def hear(self, text: str) -> None:
        """Take the next piece of the raw reply.

        Args:
            text: The piece. It is empty for any other sign of life, such as thinking or a part of a tool call.
        """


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


@runtime_checkable
class StreamingLLM(LLMProvider, Protocol):
    """A model that takes settings and attachments, and can be heard as it writes."""

    def using(self, settings: ModelSettings, listener: Listener | None = None) -> Self:
        """Give the same model for one call. Both share all that either learns about the server.

        Args:
            settings: How to ask. With a `max_tokens` of its own, the limit of `fill` and `act` is never raised.
            listener: If given, `fill` and `act` stream their reply to it, and still return the whole.
        """
