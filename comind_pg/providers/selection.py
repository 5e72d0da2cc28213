"""Builds the providers that the settings name."""

import os
from typing import Any

from comind_pg.errors import ConfigurationError
from comind_pg.providers.embedders import openai as openai_embedder
from comind_pg.providers.embedders.embedder import EmbeddingProvider
from comind_pg.providers.embedders.huggingface import HuggingFaceEmbedder
from comind_pg.providers.embedders.local import LocalEmbedder
from comind_pg.providers.embedders.remote import RemoteEmbedder
from comind_pg.providers.embedders.sentence_transformer import SentenceTransformerEmbedder
from comind_pg.providers.llm.openai_llm import OpenAILLM
from comind_pg.providers.llm.pydantic_ai_llm import PydanticAILLM
from comind_pg.providers.model_files import DEFAULT_MODEL
from comind_pg.providers.scorers.cross_encoder import CrossEncoderReranker
from comind_pg.providers.scorers.nli import Judge, NLIJudge
from comind_pg.providers.scorers.reranking import Reranker
from comind_pg.settings import Settings
from comind_pg.types.llm import LLMProvider
from comind_pg.types.routing import Model


def embedder_from(settings: Settings, variable: str = "COMIND_EMBEDDER") -> EmbeddingProvider | None:
    """The embedder that `settings.embedder` names, or None for "none"."""
    key = settings.embedder_api_key.get_secret_value() if settings.embedder_api_key else None
    server: dict[str, Any] = {"url": settings.embedder_url, "api_key": key, "timeout": settings.embedder_timeout}
    given = {name: getattr(settings, f"embedder_{name}") for name in ("pooling", "query_prefix", "document_prefix")}
    options = {name: value for name, value in given.items() if value is not None}
    kind, _, model = (part.strip() for part in settings.embedder.partition(":"))
    match kind.lower():
        case "none" if not model:
            return None
        case "local":
            return LocalEmbedder(model or DEFAULT_MODEL, **options)
        case "multilingual" if not model:
            return SentenceTransformerEmbedder(**options)
        case "sentence-transformers" if model:
            return SentenceTransformerEmbedder(model, **options)
        case "huggingface" | "openai" if "pooling" in options:
            raise ConfigurationError(f"{variable}_POOLING cannot apply to a server's model: set it on the server.")
        case "huggingface" if model:
            return HuggingFaceEmbedder(model, **server, **options)
        case "openai":
            model = model or openai_embedder.DEFAULT_MODEL
            return openai_embedder.OpenAIEmbedder(model, dimensions=settings.embedder_dimensions, **server, **options)
    raise ConfigurationError(
        f"The embedder {settings.embedder!r} is not understood. {variable} is one of: local, local:<repo or folder>, "
        "multilingual, sentence-transformers:<repo or folder>, huggingface:<model>, openai, openai:<model>, none."
    )


def other_embedder_from(settings: Settings) -> EmbeddingProvider | None:
    """It takes only the timeout of `embedder`."""
    own = {name.removeprefix("other_"): value for name, value in settings if name.startswith("other_embedder")}
    other = embedder_from(settings.model_copy(update=own), "COMIND_OTHER_EMBEDDER")
    if settings.embedder_url and not settings.other_embedder_url and isinstance(other, RemoteEmbedder):
        # The owner may well take it for the address of both, and send private text to a hosted service unawares.
        raise ConfigurationError("embedder_url does not apply to other_embedder: set other_embedder_url too")
    return other


def reranker_from(settings: Settings) -> Reranker | None:
    """The reranker that `settings.reranker` names, or None for "none"."""
    kind, _, model = (part.strip() for part in settings.reranker.partition(":"))
    match kind.lower():
        case "none" if not model:
            return None
        case "local":
            return CrossEncoderReranker(model) if model else CrossEncoderReranker()
    raise ConfigurationError(
        f"The reranker {settings.reranker!r} is not understood. COMIND_RERANKER is one of: "
        "local, local:<repo or folder>, none."
    )


def judge_from(settings: Settings) -> Judge | None:
    """The judge that `settings.judge` names, or None for "none"."""
    kind, _, model = (part.strip() for part in settings.judge.partition(":"))
    match kind.lower():
        case "none" if not model:
            return None
        case "local":
            return NLIJudge(model) if model else NLIJudge()
    raise ConfigurationError(
        f"The judge {settings.judge!r} is not understood. COMIND_JUDGE is one of: local, local:<repo or folder>, none."
    )


def llm_from(spec: str | None, settings: Settings) -> LLMProvider | None:
    """The model that `settings.llm` or `settings.helper_llm` names, or None for None and "none"."""
    if spec is None or spec.strip().rstrip(":").lower() == "none":
        return None
    if _provider_of(spec) is None:
        raise ConfigurationError(
            f"The model {spec!r} is not understood. COMIND_LLM and COMIND_HELPER_LLM are each one of: "
            "openai:<model> (with COMIND_LLM_URL for a compatible server), "
            "<provider>:<model> for anthropic, google, bedrock, azure or another provider of pydantic-ai, none."
        )
    providers = {_provider_of(name or "") for name in (settings.llm, settings.helper_llm)} - {None}
    if len(providers) > 1 and (settings.llm_url or settings.llm_api_key):
        # One vendor would be sent the other's key.
        raise ConfigurationError(
            "llm and helper_llm have different providers, so they cannot share llm_url or llm_api_key: "
            "use each vendor's own variables, or list both in models"
        )
    return _named_llm(
        spec,
        settings,
        url=settings.llm_url,
        api_key=settings.llm_api_key.get_secret_value() if settings.llm_api_key else None,
        timeout=settings.llm_timeout,
        native_tools=settings.llm_native_tools,
    )


def listed_llm(name: str, listed: Model, settings: Settings) -> LLMProvider:
    """The provider of an entry in `models`. It takes neither the URL nor the key of `llm`."""
    if not isinstance(listed.llm, str):
        return listed.llm
    if _provider_of(listed.llm) is None:
        raise ConfigurationError(
            f"models.{name}.llm is {listed.llm!r}, which is not understood: write openai:<model>, "
            "or <provider>:<model> for a provider of pydantic-ai"
        )
    if settings.llm_url and not listed.url:
        # The owner may well take it for the address of every model, and send private text to a vendor unawares.
        raise ConfigurationError(f"llm_url does not apply to models: set models.{name}.url, or unset llm_url")
    key = listed.api_key.get_secret_value() if listed.api_key else None
    if listed.api_key_env and not (key := os.environ.get(listed.api_key_env, "").strip()):
        # The name is not quoted, in case it is the key itself.
        raise ConfigurationError(f"models.{name}.api_key_env names a variable that is not set: set it to the key")
    return _named_llm(
        listed.llm,
        settings,
        url=listed.url,
        api_key=key,
        window=listed.window,
        timeout=listed.timeout or settings.llm_timeout,
        native_tools=listed.native_tools,
        listed_as=name,
    )


def _provider_of(spec: str) -> str | None:
    provider, _, model = (part.strip().lower() for part in spec.partition(":"))
    return provider if model and provider not in ("", "none") else None


def _named_llm(spec: str, settings: Settings, window: int | None = None, **options: Any) -> LLMProvider:
    provider, model = _provider_of(spec), spec.partition(":")[2].strip()
    if provider == "openai":
        return OpenAILLM(model, window=window or settings.llm_window, **options)
    # The setting's default is a guess for an unknown server, and pydantic-ai knows better.
    if window is None and "llm_window" in settings.model_fields_set:
        window = settings.llm_window
    return PydanticAILLM(f"{provider}:{model}", window=window, **options)
