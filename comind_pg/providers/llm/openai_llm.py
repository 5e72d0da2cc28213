"""A language model at OpenAI, or at any server that speaks its protocol."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from time import perf_counter, sleep
from urllib.parse import urlsplit

from comind_pg.errors import (
    ConfigurationError,
    ModelError,
    ModelRefusalError,
    ModelReplyError,
    ModelTimeoutError,
    ModelUnavailableError,
    NativeToolsRejectedError,
)
from comind_pg.providers.llm.chat_endpoint import ChatEndpoint, ChatResponse, Fault
from comind_pg.providers.llm.chat_requests import ChatRequest, SchemaRequest, SchemaSupport, ToolRequest, Value
from comind_pg.providers.llm.replies import UnusableReplyError
from comind_pg.providers.retry import RetryPolicy
from comind_pg.text import storable
from comind_pg.types.llm import Acted, Attempt, Filled, Message, Schema, ToolSpec

_NEXT_MODE = {"json_schema": "json_object", "json_object": "text"}
_OTHER_LIMIT_NAME = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
_OUTAGE_RETRIES = 2
_OUTAGE_RETRY = RetryPolicy(retries=_OUTAGE_RETRIES, first_delay=0.5, factor=4)
_LONGEST_RETRY_AFTER = 10
# For each fault: how many further requests it is worth, then the error and its wording.
_FAULTS: dict[Fault, tuple[int, type[ModelError], str]] = {
    Fault.MODE: (len(_NEXT_MODE), ModelError, "rejected the request"),
    Fault.TOOLS: (0, NativeToolsRejectedError, "rejected the tools"),
    Fault.LIMIT_NAME: (1, ModelError, "rejected the request"),
    Fault.TEMPERATURE: (1, ModelError, "rejected the request"),
    Fault.OUTAGE: (_OUTAGE_RETRIES, ModelUnavailableError, "is unavailable"),
    Fault.TIMEOUT: (1, ModelTimeoutError, "timed out"),
    Fault.REFUSAL: (1, ModelRefusalError, "declined to answer"),
    Fault.UNUSABLE: (2, ModelReplyError, "gave no usable reply"),
    Fault.LASTING: (0, ModelError, "rejected the request"),
}


class OpenAILLM:
    """A language model at OpenAI, or at any server that speaks its chat completions protocol.

    Args:
        model: The model's name on the server.
        url: The server's base URL, such as "http://localhost:8080/v1". The default is OpenAI.
        api_key: The server's key. With no `url`, the default is OPENAI_API_KEY.
        window: The tokens that a prompt and its reply may hold together.
        timeout: The seconds that one request waits for the server.
        native_tools: Whether to use native tool calls, and not the JSON action format. By default the model's profile
            decides, or else it is true at OpenAI alone.
        listed_as: The model's name in the setting `models`, so that an error can name the setting to check.
    """

    def __init__(
        self,
        model: str,
        url: str | None = None,
        api_key: str | None = None,
        window: int = 16_384,
        timeout: float = 60,
        *,
        native_tools: bool | None = None,
        listed_as: str | None = None,
    ) -> None:
        if not model.strip() or not model.isprintable():
            raise ConfigurationError(f"{model!r} is not the name of a model")
        if not (window > 0 and timeout > 0):
            raise ConfigurationError("window and timeout must be above 0")
        self._model = model
        self._window = window
        self._endpoint = ChatEndpoint(url=url, api_key=api_key, timeout=timeout, listed_as=listed_as)
        self._server = urlsplit(url).netloc.rpartition("@")[2] if url else None
        # These remember what the server has accepted. Threads that race here cost at worst one rejected request.
        # Compatible servers often ignore max_completion_tokens silently, and would then have no limit.
        self._limit_name = "max_tokens" if url else "max_completion_tokens"
        self._support = SchemaSupport()
        self._native_tools_setting = native_tools
        self._takes_tools = True

    @property
    def name(self) -> str:
        """The model's name, after "openai:"."""
        return f"openai:{self._model}"

    @property
    def window(self) -> int:
        """The tokens that a prompt and its reply may hold together."""
        return self._window

    @property
    def server(self) -> str | None:
        """The host and port of `url`."""
        return self._server

    @property
    def native_tools(self) -> bool:
        """Whether to use `act`. It turns False when the server rejects tools."""
        if not self._takes_tools:
            return False
        if self._native_tools_setting is None:
            return self._server in (None, "api.openai.com")
        return self._native_tools_setting

    @property
    def native_tools_setting(self) -> bool | None:
        """None leaves the format to the model's profile."""
        return self._native_tools_setting

    @property
    def takes_tools(self) -> bool:
        """True until the server rejects them."""
        return self._takes_tools

    def fill(self, prompt: Sequence[Message], schema: type[Schema], *, max_tokens: int) -> Filled[Schema]:
        """Answer a prompt with an instance of a schema.

        The server is asked to enforce the schema. If it rejects that, JSON mode is tried, and then plain text.

        Args:
            prompt: The messages to send, in order.
            schema: The pydantic model that the reply must fit.
            max_tokens: The most tokens of the reply, with a reasoning model's thinking.

        Raises:
            ModelError: The call failed, and retries did not help. A subclass says how.
        """
        return Filled(*self._ask(SchemaRequest(prompt, schema, self._support), max_tokens))

    def act(self, prompt: Sequence[Message], tools: Sequence[ToolSpec], *, max_tokens: int) -> Acted:
        """Answer a prompt with text, with native tool calls, or with both.

        Args:
            prompt: The messages to send, in order.
            tools: The tools that the model may ask for.
            max_tokens: The most tokens of the reply, with a reasoning model's thinking.

        Raises:
            NativeToolsRejectedError: The server does not take tools.
            ModelError: The call failed, and retries did not help. A subclass says how.
        """
        try:
            acted, attempts = self._ask(ToolRequest(prompt, tools), max_tokens)
        except NativeToolsRejectedError:
            self._takes_tools = False
            raise
        return replace(acted, attempts=attempts)

    def _ask(self, request: ChatRequest[Value], max_tokens: int) -> tuple[Value, Sequence[Attempt]]:
        limit_name = self._limit_name
        attempts: list[Attempt] = []
        faults: Counter[Fault] = Counter()
        delays = _OUTAGE_RETRY.delays()
        while True:
            body = {"model": self._model, limit_name: max_tokens} | request.body()
            if request.temperature is not None:
                body["temperature"] = request.temperature
            began = perf_counter()
            response = self._endpoint.send(body)
            seconds = perf_counter() - began

            if (fault := response.fault) is None:
                self._limit_name = limit_name
                try:
                    value, note = request.read(response)
                    return value, (*attempts, _attempt(request.mode, replace(response, problem=note), seconds))
                except UnusableReplyError as error:
                    fault, response = Fault.UNUSABLE, replace(response, problem=str(error))

            attempts.append(_attempt(request.mode, response, seconds))
            faults[fault] += 1
            retries, error_type, wording = _FAULTS[fault]
            is_last_mode = fault is Fault.MODE and request.mode not in _NEXT_MODE
            if faults[fault] > retries or is_last_mode or (response.retry_after or 0) > _LONGEST_RETRY_AFTER:
                raise error_type(f"The model {self.name} {wording}: {response.problem}".rstrip(".") + ".", attempts)
            if fault is Fault.MODE:
                request.mode = _NEXT_MODE[request.mode]
            elif fault is Fault.LIMIT_NAME:
                limit_name = _OTHER_LIMIT_NAME[limit_name]
            elif fault is Fault.TEMPERATURE:
                request.temperature = None
            elif fault is Fault.UNUSABLE:
                request.problem = response.problem
            elif fault is Fault.OUTAGE:
                delay = next(delays)
                sleep(delay if response.retry_after is None else response.retry_after)


def _attempt(mode: str, response: ChatResponse, seconds: float) -> Attempt:
    # Arguments stay as the model wrote them, unescaped, so that a secret in them can be found and masked.
    calls = [storable(f"{name}({arguments})") for name, arguments in response.calls]
    return Attempt(
        mode=mode,
        reply="\n".join([response.reply or "", *calls]).lstrip() if calls else response.reply,
        problem=response.problem,
        prompt_tokens=response.prompt_tokens,
        completion_tokens=response.completion_tokens,
        milliseconds=seconds * 1000,
    )
