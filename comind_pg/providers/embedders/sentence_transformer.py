"""Embeddings from any sentence-transformers model, run in this process."""

import os
import threading
from collections.abc import Sequence
from typing import Any

from comind_pg.errors import EmbeddingError
from comind_pg.extras import require_extra
from comind_pg.processes import PerProcess
from comind_pg.providers.embedders.options import Pooling, check_pooling, named
from comind_pg.providers.model_files import folder_or_repo
from comind_pg.providers.telemetry import disable_hub_telemetry
from comind_pg.text import storable

MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


class SentenceTransformerEmbedder:
    """Embeds with a sentence-transformers model that runs in this process, and is loaded at first use.

    Args:
        model: A repository on the Hugging Face hub, as "owner/name", or a folder. It names the vectors, so a folder
            must keep its name.
        pooling: How the tokens' vectors become one. The default is the model's own way.
        query_prefix: A text to put before each query. The default is the model's own prompt, if it has one.
        document_prefix: A text to put before each passage, likewise.

    Raises:
        MissingExtraError: The extra `sentence-transformers` is not installed.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = MULTILINGUAL_MODEL,
        *,
        pooling: Pooling | None = None,
        query_prefix: str | None = None,
        document_prefix: str | None = None,
    ) -> None:
        require_extra("sentence-transformers")
        if pooling is not None:
            check_pooling(pooling)
        self._source = folder_or_repo(model)
        self._pooling = pooling
        self._query_prefix = query_prefix
        self._document_prefix = document_prefix
        self._loaded = PerProcess(self._load)

    @property
    def name(self) -> str:
        """The name that is stored with each vector. The pooling and the prefixes that were given are part of it."""
        return named(
            f"sentence-transformers:{self._source if isinstance(self._source, str) else self._source.name}",
            pooling=self._pooling,
            query_prefix=self._query_prefix,
            document_prefix=self._document_prefix,
        )

    def embed_documents(self, texts: Sequence[str]) -> list[list[float]]:
        """Give one vector for each passage, in order.

        Args:
            texts: Any number of passages. Each is cut to what the model reads.
        """
        return self._embed("encode_document", self._document_prefix, texts)

    def embed_queries(self, texts: Sequence[str]) -> list[list[float]]:
        """Give one vector for each query, in order.

        Args:
            texts: Any number of queries. Each is cut to what the model reads.
        """
        return self._embed("encode_query", self._query_prefix, texts)

    def _embed(self, method: str, prefix: str | None, texts: Sequence[str]) -> list[list[float]]:
        if not texts:
            return []
        model, lock = self._loaded.get()
        # Its tokenizer cannot be used by two threads at once.
        with lock:
            vectors = getattr(model, method)(list(map(storable, texts)), prompt=prefix, show_progress_bar=False)
        return list(vectors.tolist())

    def _load(self) -> tuple[Any, threading.Lock]:
        disable_hub_telemetry()
        from sentence_transformers import SentenceTransformer

        try:
            model = SentenceTransformer(str(self._source))
        except (OSError, ValueError) as error:
            raise EmbeddingError(f"{self._source} cannot be loaded: {error}. Check COMIND_EMBEDDER.") from error
        for module in model:
            if self._pooling and hasattr(module, "pooling_mode"):
                module.pooling_mode = self._pooling
        return model, threading.Lock()
