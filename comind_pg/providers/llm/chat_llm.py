"""What the shipped language models share, whichever protocol they speak."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Self
from urllib.parse import urlsplit

from comind_pg.errors import ConfigurationError
from comind_pg.providers.llm.chat_requests import ChatRequest, SchemaRequest, ToolRequest, Value
from comind_pg.providers.llm.endpoint import Endpoint, SettingNames
from comind_pg.providers.llm.prompt_cuts import WindowWatch
from comind_pg.providers.llm.retry_loop import RetryLoop, ServedModel
from comind_pg.providers.llm.server_traits import ServerTraits
from comind_pg.types.llm import Acted, Attempt, Filled, Listener, Message, ModelSettings, Schema, ToolSpec


class ChatLLM:
    """A `ToolCallingLLM` and a `StreamingLLM` on any `Endpoint`."""

    def __init__(
        self,
        name: str,
        endpoint: Endpoint,
        *,
        url: str | None,
        window: int,
        timeout: float,
        native_tools: bool | None,
        native_by_default: bool,
        names: SettingNames,
    ) -> None:
        if not (window > 0 and timeout > 0):
            raise ConfigurationError("window and timeout must be above 0")
        traits = ServerTraits(
            limit_name=endpoint.limit_name,
            has_stream_options=endpoint.has_stream_options,
            takes_schemas=endpoint.takes_schemas,
        )
        self._model = ServedModel(
            name=name, endpoint=endpoint, timeout=timeout, names=names, traits=traits, watch=WindowWatch(window)
        )
        self._server = server_of(url)
        self._native_tools_setting = native_tools
        self._native_by_default = native_by_default
        self._settings = ModelSettings()
        self._listener: Listener | None = None

    @property
    def name(self) -> str:
        """The provider and the model, such as "openai:gpt-4o"."""
        return self._model.name

    @property
    def window(self) -> int:
        """The tokens that a prompt and its reply may hold together. It shrinks if the server cuts a prompt."""
        return self._model.watch.window

    @property
    def server(self) -> str | None:
        """The host and port of `url`."""
        return self._server

    @property
    def native_tools(self) -> bool:
        """Whether to use `act`. It turns False when the server rejects tools."""
        wanted = self._native_by_default if self._native_tools_setting is None else self._native_tools_setting
        return wanted and self.takes_tools

    @property
    def native_tools_setting(self) -> bool | None:
        """None leaves the format to the model's profile."""
        return self._native_tools_setting

    @property
    def takes_tools(self) -> bool:
        """True until the server rejects them, and again if it rejects the next request without them too."""
        return self._model.traits.tools == "taken"

    def using(self, settings: ModelSettings, listener: Listener | None = None) -> Self:
        """Give the same model for one call. Both share all that either learns about the server.

        Args:
            settings: How to ask. With a `max_tokens` of its own, the limit of `fill` and `act` is never raised.
            listener: If given, `fill` and `act` stream their reply to it, and still return the whole.
        """
        llm = copy(self)
        llm._settings = settings.over(self._settings)
        llm._listener = listener
        return llm

    def fill(self, prompt: Sequence[Message], schema: type[Schema], *, max_tokens: int) -> Filled[Schema]:
        """Answer a prompt with an instance of a schema.

        The server is asked to enforce the schema. If it rejects that, JSON mode is tried, and then plain text.

        Args:
            prompt: The messages to send, in order.
            schema: The pydantic model that the reply must fit.
            max_tokens: The most tokens of the reply, with a reasoning model's thinking. It is raised if thinking uses
                it up, and lowered if the server rejects it.

        Raises:
            ModelError: The call failed, and retries did not help. A subclass says how.
        """
        return Filled(*self._ask(SchemaRequest(prompt, schema, self._model.traits), max_tokens))

    def act(self, prompt: Sequence[Message], tools: Sequence[ToolSpec], *, max_tokens: int) -> Acted:
        """Answer a prompt with text, with native tool calls, or with both.

        Args:
            prompt: The messages to send, in order.
            tools: The tools that the model may ask for. With none, it is a plain chat.
            max_tokens: The most tokens of the reply, with a reasoning model's thinking. It is raised if thinking uses
                it up, and lowered if the server rejects it.

        Raises:
            NativeToolsRejectedError: The server does not take tools.
            ModelError: The call failed, and retries did not help. A subclass says how.
        """
        acted, attempts = self._ask(ToolRequest(prompt, tools), max_tokens)
        return replace(acted, attempts=attempts)

    def _ask(self, request: ChatRequest[Value], max_tokens: int) -> tuple[Value, Sequence[Attempt]]:
        return RetryLoop(self._model, request, self._settings, self._listener, max_tokens).run()


def server_of(url: str | None) -> str | None:
    return urlsplit(url).netloc.rpartition("@")[2] if url else None


def check_model_name(model: str) -> None:
    if not model.strip() or not model.isprintable():
        raise ConfigurationError(f"{model!r} is not the name of a model")
