"""One request to a model's server and its response, in terms that belong to no vendor."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Protocol

from comind_pg.providers.llm.json_schema import WireSchema
from comind_pg.types.llm import Message, ReasoningEffort, ToolSpec


@dataclass(frozen=True, kw_only=True)
class Parameters:
    """The parts of a request that can give way if the server rejects it."""

    # "json_schema", "json_object" or "text" for a schema, and otherwise "tools".
    mode: str
    max_tokens: int
    # What the server calls `max_tokens`, where the protocol has two names for it.
    limit_name: str | None = None
    temperature: float | None = None
    reasoning_effort: ReasoningEffort | None = None
    stream: bool = False
    # Whether to ask for token counts at the end of a stream.
    stream_options: bool = False


@dataclass(frozen=True, kw_only=True)
class ChatCall:
    messages: Sequence[Message]
    parameters: Parameters
    timeout: float
    schema: WireSchema | None = None
    tools: Sequence[ToolSpec] = ()


class Fault(Enum):
    REJECTED = auto()  # The server does not take this request, but may take a plainer one.
    TOO_LONG = auto()  # The prompt and the reply's limit do not fit the window together.
    TOOLS = auto()  # It rejects native tools.
    OUTAGE = auto()
    TIMEOUT = auto()
    REFUSAL = auto()  # The model, or a content filter, declined.
    UNUSABLE = auto()  # The reply cannot be read.
    THINKING = auto()  # The reply's limit was spent on thinking.
    LASTING = auto()  # No retry can help, as with a bad key.


@dataclass(frozen=True)
class ChatResponse:
    fault: Fault | None = None
    problem: str | None = None
    # The server's whole complaint about a rejected request. It may quote the key, so only `problem` is shown.
    complaint: str = ""
    reply: str | None = None
    # The name and the arguments of each tool call, as the server gave them.
    calls: Sequence[tuple[Any, Any]] = ()
    is_cut: bool = False
    prompt_tokens: int | None = None
    # Prompt tokens that came from a cache, and that `prompt_tokens` may leave out.
    cached_tokens: int = 0
    completion_tokens: int | None = None
    thinking_tokens: int = 0
    retry_after: float | None = None


# Yields each piece of a streamed reply, and returns the response. Closing it early closes the connection.
Sending = Generator[str, None, ChatResponse]


class Endpoint(Protocol):
    """Speaks one protocol. It sends each request once, and reports a failure as a `Fault`."""

    @property
    def limit_name(self) -> str | None:
        """The name of the reply's limit to try first, or None if there is no choice."""

    @property
    def has_stream_options(self) -> bool:
        """Whether a stream has token counts only on request."""

    @property
    def takes_schemas(self) -> bool:
        """False if the model is known not to enforce a JSON schema."""

    def send(self, call: ChatCall) -> Sending: ...


@dataclass(frozen=True)
class SettingNames:
    """Names a model's settings in errors, as its owner wrote them."""

    listed_as: str | None

    def __getitem__(self, field: str) -> str:
        if self.listed_as is not None:
            return f"models.{self.listed_as}.{field}"
        return "COMIND_LLM (or COMIND_HELPER_LLM)" if field == "llm" else f"COMIND_LLM_{field.upper()}"
