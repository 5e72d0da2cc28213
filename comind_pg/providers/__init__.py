"""Adapters for models. Each loads its libraries at first use, so importing them is cheap."""

from comind_pg.errors import NativeToolsRejectedError, PromptCutError
from comind_pg.providers.embedders.embedder import EmbeddingProvider
from comind_pg.providers.embedders.huggingface import HuggingFaceEmbedder
from comind_pg.providers.embedders.local import LocalEmbedder
from comind_pg.providers.embedders.openai import OpenAIEmbedder
from comind_pg.providers.embedders.sentence_transformer import SentenceTransformerEmbedder
from comind_pg.providers.llm.openai_llm import OpenAILLM
from comind_pg.providers.llm.pydantic_ai_llm import PydanticAILLM
from comind_pg.providers.scorers.cross_encoder import CrossEncoderReranker
from comind_pg.providers.scorers.nli import Inference, Judge, NLIJudge
from comind_pg.providers.scorers.reranking import Reranker
from comind_pg.types.llm import (
    Acted,
    Attempt,
    Filled,
    Listener,
    LLMProvider,
    Message,
    Proposal,
    StreamingLLM,
    ToolCallingLLM,
    ToolSpec,
)

__all__ = [
    "Acted",
    "Attempt",
    "CrossEncoderReranker",
    "EmbeddingProvider",
    "Filled",
    "HuggingFaceEmbedder",
    "Inference",
    "Judge",
    "LLMProvider",
    "Listener",
    "LocalEmbedder",
    "Message",
    "NLIJudge",
    "NativeToolsRejectedError",
    "OpenAIEmbedder",
    "OpenAILLM",
    "PromptCutError",
    "Proposal",
    "PydanticAILLM",
    "Reranker",
    "SentenceTransformerEmbedder",
    "StreamingLLM",
    "ToolCallingLLM",
    "ToolSpec",
]
