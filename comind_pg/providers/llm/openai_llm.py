"""A language model at OpenAI, or at any server that speaks its protocol."""

from comind_pg.providers.llm.chat_llm import ChatLLM, check_model_name, server_of
from comind_pg.providers.llm.endpoint import SettingNames
from comind_pg.providers.llm.openai_endpoint import OpenAIEndpoint
from comind_pg.providers.llm.retry_loop import DEFAULT_TIMEOUT


class OpenAILLM(ChatLLM):
    """A language model at OpenAI, or at any server that speaks its chat completions protocol.

    Args:
        model: The model's name on the server.
        url: The server's base URL, such as "http://localhost:8080/v1". The default is OpenAI. An Azure URL
            keeps its "?api-version=".
        api_key: The server's key. With no `url`, the default is OPENAI_API_KEY.
        window: The tokens that a prompt and its reply may hold together.
        timeout: The seconds that one request waits for the server, or for the next piece of a stream. The default
            becomes 300 for a model that is known to think.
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
        timeout: float = DEFAULT_TIMEOUT,
        *,
        native_tools: bool | None = None,
        listed_as: str | None = None,
    ) -> None:
        check_model_name(model)
        names = SettingNames(listed_as)
        super().__init__(
            f"openai:{model}",
            OpenAIEndpoint(model, url, api_key, timeout, names),
            url=url,
            window=window,
            timeout=timeout,
            native_tools=native_tools,
            native_by_default=server_of(url) in (None, "api.openai.com"),
            names=names,
        )
