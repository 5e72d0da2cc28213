"""Builds the providers that the settings name."""

from comind_pg.errors import ConfigurationError
from comind_pg.models.llm import LLMProvider
from comind_pg.providers import openai_embedder
from comind_pg.providers.embedding import EmbeddingProvider
from comind_pg.providers.huggingface_embedder import HuggingFaceEmbedder
from comind_pg.providers.local_embedder import LocalEmbedder
from comind_pg.providers.openai_llm import OpenAILLM
from comind_pg.settings import Settings


def embedder_from(settings: Settings) -> EmbeddingProvider | None:
    """The embedder that `settings.embedder` names, or None for "none"."""
    url, timeout = settings.embedder_url, settings.embedder_timeout
    key = settings.embedder_api_key.get_secret_value() if settings.embedder_api_key else None
    kind, _, model = (part.strip() for part in settings.embedder.partition(":"))
    match kind.lower():
        case "none" if not model:
            return None
        case "local":
            return LocalEmbedder(model) if model else LocalEmbedder()
        case "huggingface" if model:
            return HuggingFaceEmbedder(model, url, key, timeout)
        case "openai":
            model = model or openai_embedder.DEFAULT_MODEL
            return openai_embedder.OpenAIEmbedder(model, url, key, settings.embedder_dimensions, timeout)
    raise ConfigurationError(
        f"The embedder {settings.embedder!r} is not understood. COMIND_EMBEDDER is one of: "
        "local, local:<repo or folder>, huggingface:<model>, openai, openai:<model>, none."
    )


def llm_from(spec: str | None, settings: Settings) -> LLMProvider | None:
    """The model that `settings.llm` or `settings.helper_llm` names, or None for None and "none"."""
    if spec is None:
        return None
    kind, _, model = (part.strip() for part in spec.partition(":"))
    match kind.lower():
        case "none" if not model:
            return None
        case "openai" if model:
            key = settings.llm_api_key.get_secret_value() if settings.llm_api_key else None
            return OpenAILLM(model, settings.llm_url, key, settings.llm_window, settings.llm_timeout)
    raise ConfigurationError(
        f"The model {spec!r} is not understood. COMIND_LLM and COMIND_HELPER_LLM are each one of: "
        "openai:<model> (with COMIND_LLM_URL for a compatible server), none."
    )
