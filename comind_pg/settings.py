"""Settings: arguments first, then COMIND_* variables, then comind.toml in the working directory."""

import os
import tomllib
from pathlib import Path
from typing import Any, Literal

import platformdirs
from pydantic import Field, SecretStr, ValidationError
from pydantic_core import ErrorDetails
from pydantic_settings import (
    BaseSettings,
    InitSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
    TomlConfigSettingsSource,
)

from comind_pg.errors import ConfigurationError
from comind_pg.types.action import ModelTier
from comind_pg.types.llm import ModelSettings
from comind_pg.types.policy import Envelope, Policy
from comind_pg.types.routing import Model, Routing
from comind_pg.types.tuning import PromptStyle


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="COMIND_",
        env_ignore_empty=True,
        extra="forbid",
        frozen=True,
        hide_input_in_errors=True,
    )

    database_url: str | None = Field(default=None, repr=False)
    home: Path | None = None
    language: str = "english"
    autonomy: bool = True
    pool_size: int = Field(default=10, ge=1)
    connect_timeout: float = Field(default=10, gt=0)
    call_timeout: float | None = Field(default=None, ge=0)
    keepalive_seconds: int = Field(default=30, ge=0, le=32_767)
    embedder: str = "local"
    embedder_url: str | None = None
    embedder_api_key: SecretStr | None = None
    embedder_dimensions: int | None = Field(default=None, ge=1)
    embedder_timeout: float = Field(default=30, gt=0)
    embedder_pooling: Literal["mean", "cls"] | None = None
    embedder_query_prefix: str | None = None
    embedder_document_prefix: str | None = None
    other_embedder: str = "none"
    other_embedder_url: str | None = None
    other_embedder_api_key: SecretStr | None = None
    other_embedder_dimensions: int | None = Field(default=None, ge=1)
    other_embedder_pooling: Literal["mean", "cls"] | None = None
    other_embedder_query_prefix: str | None = None
    other_embedder_document_prefix: str | None = None
    reranker: str = "none"
    judge: str = "none"
    llm: str | None = None
    helper_llm: str | None = None
    llm_url: str | None = None
    llm_api_key: SecretStr | None = None
    llm_window: int = Field(default=16_384, ge=1024)
    llm_timeout: float = Field(default=60, gt=0)
    llm_native_tools: bool | None = None
    llm_prompt_style: PromptStyle | None = None
    llm_settings: ModelSettings = Field(default_factory=ModelSettings)
    models: dict[str, Model] = {}
    routing: Routing = Field(default_factory=Routing)
    envelopes: dict[ModelTier, Envelope] = {}
    policy: Policy = Field(default_factory=Policy)
    turn_lease_seconds: float = Field(default=30, gt=0, le=86_400)
    turn_wait_seconds: float = Field(default=120, ge=0)
    cold_after_days: float = Field(default=180, ge=0, le=100_000)
    trace_retention_days: float | None = Field(default=None, ge=0, le=100_000)
    daily_tokens: int = Field(default=200_000, ge=0, lt=2**31)
    job_lease_seconds: float = Field(default=30, gt=0, le=86_400)
    poll_seconds: float = Field(default=1, gt=0, le=86_400)
    idle_seconds: float = Field(default=60, ge=0, le=86_400)
    span_content: bool = False
    audit_hmac_secret: SecretStr | None = None
    audit_retired_secrets: list[SecretStr] = []
    audit_insecure_fallback: bool = False

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        # A setting comes whole from one source. Merged key by key, one source's API key could go to another's URL.
        in_file = TomlConfigSettingsSource(settings_cls, "comind.toml")
        return (InitSettingsSource(settings_cls, in_file() | env_settings() | init_settings()),)


def load_settings(**arguments: Any) -> Settings:
    """Resolve the settings. An argument that is None counts as not given."""
    try:
        return Settings(**{name: value for name, value in arguments.items() if value is not None})
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, OSError) as error:
        raise ConfigurationError(f"comind.toml cannot be read: {error}") from error
    except SettingsError as error:
        raise ConfigurationError(f'{error}: write it as JSON, such as ["one", "two"] or {{"name": "value"}}') from None
    except ValidationError as error:
        raise ConfigurationError("; ".join(map(_problem, error.errors()))) from None


def _problem(problem: ErrorDetails) -> str:
    path = ".".join(str(part) for part in problem["loc"] if part != "[key]")
    if problem["type"] == "extra_forbidden":
        return f"unknown setting {path!r}"
    if problem["loc"][-1] == "[key]" and problem["type"] == "literal_error":
        return f"unknown setting {path!r}: use {problem['ctx']['expected']}"
    return f"setting {path!r}: {problem['msg'].removeprefix('Value error, ')}"


def default_home() -> Path:
    """The folder for the embedded data and the audit key."""
    return platformdirs.user_data_path("comind-pg", appauthor=False)


def binaries_cache() -> Path:
    """The folder for the embedded server's programs."""
    if chosen := os.environ.get("COMIND_CACHE"):
        return Path(chosen).expanduser().resolve()
    # Root's own cache is closed to the user that runs the server.
    is_root = os.name == "posix" and os.geteuid() == 0
    return Path("/var/cache/comind-pg") if is_root else platformdirs.user_cache_path("comind-pg")
