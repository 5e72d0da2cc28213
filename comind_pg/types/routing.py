"""The models that the owner lists, the rules that choose among them, and the description of both."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainValidator, SecretStr, model_validator

from comind_pg.types.action import ModelTier
from comind_pg.types.base import Configuration, Result
from comind_pg.types.llm import LLMProvider
from comind_pg.types.policy import Envelope, Policy
from comind_pg.types.trace import ModelRole, TaskClass
from comind_pg.types.tuning import PromptStyle


def provider_problem(provider: object, members: Sequence[str], example: str) -> str | None:
    """The rest of a sentence that starts with the option's name."""
    # A class has its instances' methods, so it would pass below and fail at its first call.
    if isinstance(provider, type):
        return f"must be an instance, not a class: pass {provider.__name__}(...)"
    if not all(hasattr(provider, member) for member in members):
        return f'must be a text such as "{example}", or an object with {", ".join(members)}'
    return None


LLM_MEMBERS = ("name", "window", "fill")
_CONNECTION_FIELDS = ("url", "api_key", "api_key_env", "window", "timeout", "native_tools")


def _text_or_provider(value: Any) -> Any:
    if not isinstance(value, str) and (problem := provider_problem(value, LLM_MEMBERS, "openai:<model>")):
        raise ValueError(problem)
    return value


class Model(Configuration):
    """One model, with a server and a key of its own. `api_key_env` names the variable that holds the key."""

    llm: Annotated[str | LLMProvider, PlainValidator(_text_or_provider)]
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

    @model_validator(mode="after")
    def _has_no_idle_field(self) -> Self:
        given = [name for name in _CONNECTION_FIELDS if getattr(self, name) is not None]
        if given and not isinstance(self.llm, str):
            raise ValueError(f"{given[0]} has no effect on a provider object: give it to the object itself")
        if "api_key" in given and "api_key_env" in given:
            raise ValueError("give api_key or api_key_env, not both")
        return self


class Routing(Configuration):
    """Models, by name. The primary defaults to the first enabled model, and the fallbacks to all the others."""

    primary: str | None = None
    fallbacks: list[str] | None = None
    forced: str | None = None
    helper: str | None = None
    cooldown_seconds: float = Field(default=60, ge=0, le=86_400)
    minimum_tiers: dict[Literal[ModelRole, TaskClass], ModelTier] = {}


class ModelSummary(Result):
    """`server` is the host of a custom URL. A disabled model is not built, so it has no window."""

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
    """Settings that load, with their defaults filled in. It holds no secret."""

    models: list[ModelSummary]
    routes: list[RouteSummary]
    forced: str | None
    cooldown_seconds: float
    envelopes: dict[ModelTier, Envelope]
    policy: Policy
    unknown_variables: list[str]
