"""Builds the pydantic-ai model that a name stands for, with only the credentials meant for its server."""

import inspect
import os
from typing import Any

from pydantic_ai.models import Model, infer_model, infer_model_profile
from pydantic_ai.profiles import ModelProfile
from pydantic_ai.providers import Provider, infer_provider, infer_provider_class

from comind_pg.errors import ConfigurationError, MissingExtraError
from comind_pg.providers.llm.endpoint import SettingNames
from comind_pg.providers.llm.open_responses import tracking_client
from comind_pg.providers.llm.retry_loop import THINKING_TIMEOUT
from comind_pg.providers.remote import checked_key, checked_url, query_of

# What the library's providers call their server's URL.
_URL_ARGUMENTS = ("base_url", "azure_endpoint", "api_base")
_BEDROCK_KEY = "AWS_BEARER_TOKEN_BEDROCK"


class NamedModel:
    """Checks the name and the settings at once. Only `build` looks for credentials, which may take the network."""

    def __init__(self, name: str, url: str | None, api_key: str | None, timeout: float, names: SettingNames) -> None:
        self._name = name
        self._vendor = name.partition(":")[0]
        self._url = checked_url(url, names["url"]) if url else None
        self._class = self._provider_class(names)
        self.key = checked_key(api_key, names["api_key"])
        self._arguments = self._connection(names)
        if self._vendor == "bedrock":
            self._arguments["aws_read_timeout"] = max(timeout, THINKING_TIMEOUT)
        self.profile: ModelProfile = infer_model_profile(name)

    def _provider_class(self, names: SettingNames) -> type[Provider[Any]]:
        try:
            return infer_provider_class(self._vendor)
        except ImportError as error:
            # The library's message ends with the pip command.
            raise MissingExtraError(f"The model {self._name} needs its vendor's library. {error}") from None
        except (RuntimeError, ValueError):
            raise ConfigurationError(
                f"The model {self._name!r} is not understood: pydantic-ai has no provider {self._vendor!r}. "
                f"Set {names['llm']} to openai:<model>, anthropic:<model>, google:<model> or the like."
            ) from None

    def _connection(self, names: SettingNames) -> dict[str, Any]:
        if not (self._url or self.key):
            return {}
        taken = inspect.signature(self._class.__init__).parameters
        url_argument = next((name for name in _URL_ARGUMENTS if name in taken), None)
        if "api_key" not in taken or (self._url and not url_argument) or self._vendor.startswith("gateway/"):
            raise ConfigurationError(
                f"{names['url']} and {names['api_key']} cannot apply to {self._name}: "
                "use its vendor's own variables, or give PydanticAILLM a pydantic-ai model object"
            )
        # Given no key at all, a provider would send the one in its vendor's variable to this URL.
        arguments = {"api_key": self.key or "unused"}
        if self._vendor == "bedrock" and not self.key:
            if os.environ.get(_BEDROCK_KEY):
                raise ConfigurationError(f"{_BEDROCK_KEY} is not sent to {names['url']}: set {names['api_key']} too")
            arguments = {}  # AWS's credentials sign the request, and their secret is not sent.
        if self._url and url_argument == "azure_endpoint":
            return arguments | _azure_arguments(self._url)
        if self._url and url_argument:
            arguments[url_argument] = self._url
        return arguments

    def build(self) -> Model:
        return infer_model(self._name, lambda _: self._provider())

    def _provider(self) -> Provider[Any]:
        arguments = dict(self._arguments)
        if self._vendor in ("google", "google-cloud"):
            arguments["http_client"] = tracking_client(THINKING_TIMEOUT)
        provider = self._class(**arguments) if arguments else infer_provider(self._vendor)
        if self._vendor == "bedrock":
            # botocore has no setting for one request's retries.
            events = provider.client.meta.events
            events.unregister("needs-retry.bedrock-runtime", unique_id="retry-config-bedrock-runtime")
        elif hasattr(provider.client, "max_retries"):
            # Set for each request, it would make a copy of the client, which reads the environment again.
            provider.client.max_retries = 0
        if self._url:
            # The SDKs fill these from the environment, beside the key that they are given.
            for name in ("auth_token", "organization", "project"):
                if isinstance(getattr(provider.client, name, None), str):
                    setattr(provider.client, name, None)
        return provider


def _azure_arguments(url: str) -> dict[str, str]:
    """The URL may be the resource's, or the whole one of a deployment's operation."""
    endpoint = url.partition("?")[0].partition("/openai/deployments/")[0].removesuffix("/openai/responses")
    version = query_of(url).get("api-version")
    return {"azure_endpoint": endpoint} | ({"api_version": version} if version else {})


def key_of(model: Model) -> str | None:
    """The key that a model sends, as far as it can be found, so that errors can leave it out."""
    if (provider := model.provider) is None:
        return None
    if model.system == "bedrock":
        return os.environ.get(_BEDROCK_KEY)
    key = getattr(provider.client, "api_key", None)
    return key if isinstance(key, str) and key else provider.credential_from_env()
