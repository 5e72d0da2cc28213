"""Adapters for models. Each loads its libraries at first use, so importing them is cheap."""

from comind_pg.models.llm import (
    Acted,
    Attempt,
    Filled,
    LLMProvider,
    Message,
    NativeToolsRejectedError,
    Proposal,
    ToolCallingLLM,
    ToolSpec,
)
from comind_pg.providers.cross_encoder import CrossEncoderReranker
from comind_pg.providers.embedding import EmbeddingProvider
from comind_pg.providers.huggingface_embedder import HuggingFaceEmbedder
from comind_pg.providers.local_embedder import LocalEmbedder
from comind_pg.providers.openai_embedder import OpenAIEmbedder
from comind_pg.providers.openai_llm import OpenAILLM
from comind_pg.providers.reranking import Reranker

__all__ = [
    "Acted",
    "Attempt",
    "CrossEncoderReranker",
    "EmbeddingProvider",
    "Filled",
    "HuggingFaceEmbedder",
    "LLMProvider",
    "LocalEmbedder",
    "Message",
    "NativeToolsRejectedError",
    "OpenAIEmbedder",
    "OpenAILLM",
    "Proposal",
    "Reranker",
    "ToolCallingLLM",
    "ToolSpec",
]
