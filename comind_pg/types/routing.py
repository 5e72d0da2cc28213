"""The models that the owner lists, the rules that choose among them, and the description of both."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainValidator, SecretStr, model_validator

from comind_pg.types.action import ModelTier
from comind_pg.types.base import Configuration, Result
from comind_pg.types.llm import LLMProvider, ModelSettings
from comind_pg.types.policy import Envelope, Policy
from comind_pg.types.trace import ModelRole, TaskClass
from comind_pg.types.tuning import PromptStyle


def provider_problem(provider: object, members: Sequence[str], example: str) -> str | None:
    """The rest of a sentence that starts with the option's name."""
    # A class has its instances' methods, so it would pass below and fail at its first call.
    if isinstance(provider, type):
        return f"must be an instance, not a class: pass {provider.__name__}(...)"
    # By its module's name, since that library need not be installed.
    if members == LLM_MEMBERS and any(base.__module__ == "pydantic_ai.models" for base in type(provider).__mro__):
        return "is a pydantic-ai model: pass PydanticAILLM(model), from comind_pg.providers"
    if not all(hasattr(provider, member) for member in members):
        return f'must be a text such as "{example}", or an object with {", ".join(members)}'
    return None


LLM_MEMBERS = ("name", "window", "fill")
_CONNECTION_FIELDS = ("url", "api_key", "api_key_env", "window", "timeout", "native_tools")


def text_or_provider(value: Any) -> Any:
    if not isinstance(value, str) and (problem := provider_problem(value, LLM_MEMBERS, "openai:<model>")):
        raise ValueError(problem)
    return value


class Model(Configuration):
    """One entry of the setting `models`, with a server and a key of its own.

    Attributes:
        llm: A name such as "openai:<model>" or "anthropic:<model>", or a provider object. An object goes only with
            `tier`, `enabled`, `prompt_style` and `settings`.
        tier: How strong the model is. It is never guessed from a name.
        enabled: A disabled model is never built or called, even if it is forced.
        url: A server that speaks the provider's protocol. The default is the vendor's own, and never `llm_url`.
        api_key: The key, which goes to this model's server only. With no `url`, the default is in the vendor's
            variable, such as OPENAI_API_KEY.
        api_key_env: The name of the variable that holds the key, in place of `api_key`.
        window: The tokens that a prompt and its reply may hold together, at least 1,024. The default is the setting
            `llm_window`. If that is not set, a model that goes through pydantic-ai has its own.
        timeout: The seconds that one request waits for the server. The default is the setting `llm_timeout`.
        native_tools: Whether to use native tool calls, and not the JSON action format. By default the model's profile
            decides, or else it is true, except for "openai:<model>" at a server that is not OpenAI.
        prompt_style: With "explicit", a prompt ends with the rules of the reply's format. By default the model's
            profile decides, or else it is "plain".
        settings: Its temperature, reasoning effort and reply limit. The default of each is in `llm_settings`.
    """

    llm: Annotated[str | LLMProvider, PlainValidator(text_or_provider)]
    tier: ModelTier = "balanced"
    enabled: bool = True
    # A URL can hold a password.
    url: str | None = Field(default=None, min_length=1, repr=False)
    api_key: SecretStr | None = None
    api_key_env: str | None = Field(default=None, min_length=1, repr=False)
    window: int | None = Field(default=None, ge=1024)
    timeout: float | None = Field(default=None, gt=0, le=86_400)
    native_tools: bool | None = None
    prompt_style: PromptStyle | None = None
    settings: ModelSettings = Field(default_factory=ModelSettings)

    @model_validator(mode="after")
    def _has_no_idle_field(self) -> Self:
        given = [name for name in _CONNECTION_FIELDS if getattr(self, name) is not None]
        if given and not isinstance(self.llm, str):
            raise ValueError(f"{given[0]} has no effect on a provider object: give it to the object itself")
        if "api_key" in given and "api_key_env" in given:
            raise ValueError("give api_key or api_key_env, not both")
        return self


class Routing(Configuration):
    """The rules that choose among the `models`, which they refer to by name.

    Attributes:
        primary: The first choice. The default is the first enabled model.
        fallbacks: The models that are tried in turn when one fails. The default is all other enabled models.
        forced: The only model to use, for every role.
        helper: The first choice for classifying requests and judging answers. Without one, rules alone classify.
        cooldown_seconds: How long a model that failed is passed over, up to 86,400.
        minimum_tiers: The lowest tier for a role or a class of task. A minimum that you set never gives way, while a
            default one gives way to the best tier that there is.
    """

    primary: str | None = None
    fallbacks: list[str] | None = None
    forced: str | None = None
    helper: str | None = None
    cooldown_seconds: float = Field(default=60, ge=0, le=86_400)
    minimum_tiers: dict[Literal[ModelRole, TaskClass], ModelTier] = {}


class ModelSummary(Result):
    """One configured model, without its secrets.

    Attributes:
        server: The host of its URL, if it has one of its own.
        window: The tokens of a prompt and its reply together. A disabled model is not built, so it has none.
    """

    name: str
    llm: str
    tier: ModelTier
    enabled: bool
    server: str | None = None
    window: int | None = None
    native_tools: bool = False


class RouteSummary(Result):
    """The models that a role, or the answer to a class of task, goes to, in order."""

    name: ModelRole | TaskClass
    minimum: ModelTier
    models: list[str]


class ConfigReport(Result):
    """Settings that load, with their defaults filled in. It holds no secret.

    Attributes:
        unknown_variables: The `COMIND_*` variables that are set but are not settings, and so may be misspelt.
    """

    models: list[ModelSummary]
    routes: list[RouteSummary]
    forced: str | None
    cooldown_seconds: float
    envelopes: dict[ModelTier, Envelope]
    policy: Policy
    unknown_variables: list[str]
