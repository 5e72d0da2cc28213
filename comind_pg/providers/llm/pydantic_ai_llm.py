"""A language model of any vendor that pydantic-ai knows."""

from typing import TYPE_CHECKING

from comind_pg.errors import ConfigurationError
from comind_pg.extras import require_extra
from comind_pg.providers.llm.chat_llm import ChatLLM, check_model_name
from comind_pg.providers.llm.endpoint import SettingNames
from comind_pg.providers.llm.retry_loop import DEFAULT_TIMEOUT

if TYPE_CHECKING:
    from pydantic_ai.models import Model as PydanticAIModel
    from pydantic_ai.profiles import ModelProfile

# For a model that the library does not know, which is most likely a new one.
_UNKNOWN_WINDOW = 128_000


class PydanticAILLM(ChatLLM):
    """A language model at Anthropic, Google, Bedrock, Azure or any other vendor that pydantic-ai knows.

    It needs the extra `pydantic-ai`, and the vendor's own extra of pydantic-ai-slim.

    Args:
        model: A name such as "anthropic:claude-sonnet-5-5", or a pydantic-ai model object.
        url: The server's base URL, for a model given by name. The default is the vendor's.
        api_key: The server's key, for a model given by name. With no `url`, the default is in the vendor's variable.
        window: The tokens that a prompt and its reply may hold together. The default is the model's own, or 128,000
            if pydantic-ai does not know it.
        timeout: The seconds that one request waits for the server, or for the next piece of a stream. The default
            becomes 300 for a model that is known to think.
        native_tools: Whether to use native tool calls, and not the JSON action format. By default the model's profile
            decides, or else it is true.
        listed_as: The model's name in the setting `models`, so that an error can name the setting to check.

    Raises:
        MissingExtraError: pydantic-ai or the vendor's library is not installed.
        ConfigurationError: The name is not understood, or a setting cannot apply to this model.
    """

    def __init__(
        self,
        # Not the library's class, since type hints must resolve where it is not installed.
        model: str | object,
        url: str | None = None,
        api_key: str | None = None,
        window: int | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        *,
        native_tools: bool | None = None,
        listed_as: str | None = None,
    ) -> None:
        require_extra("pydantic-ai")
        from pydantic_ai.models import Model

        from comind_pg.providers.llm.pydantic_ai_endpoint import PydanticAIEndpoint
        from comind_pg.providers.llm.pydantic_ai_vendors import NamedModel

        names = SettingNames(listed_as)
        if isinstance(model, str):
            check_model_name(model)
            if not model.partition(":")[2].strip():
                raise ConfigurationError(f"The model {model!r} is not understood: write <provider>:<model>")
            named = NamedModel(model, url, api_key, timeout, names)
            name, build, key, profile = model, named.build, named.key, named.profile
            own_window = profile.get("context_window")
        elif not isinstance(model, Model):
            raise ConfigurationError('model must be a name such as "anthropic:<model>", or a pydantic-ai model object')
        elif url or api_key:
            raise ConfigurationError("url and api_key have no effect on a model object: give them to its provider")
        else:
            name, build, key, profile = model.model_id, lambda: model, None, _profile_of(model)
            own_window = model.context_window
        super().__init__(
            name,
            PydanticAIEndpoint(build, key, names, takes_schemas=profile.get("supports_json_schema_output", False)),
            url=url,
            window=(own_window or _UNKNOWN_WINDOW) if window is None else window,
            timeout=timeout,
            native_tools=native_tools,
            native_by_default=profile.get("supports_tools", True),
            names=names,
        )


def _profile_of(model: "PydanticAIModel") -> "ModelProfile":
    try:
        return model.profile
    except NotImplementedError:  # A FallbackModel has none of its own.
        return {}
