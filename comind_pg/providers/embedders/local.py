"""The default embedder: an ONNX model run in this process."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from comind_pg.errors import ConfigurationError, EmbeddingError
from comind_pg.processes import PerProcess
from comind_pg.providers.embedders.options import Pooling, check_pooling, named
from comind_pg.providers.model_files import DEFAULT_MODEL, files_from_hub, files_in_folder, folder_or_repo
from comind_pg.text import storable

if TYPE_CHECKING:
    from comind_pg.providers.embedders.onnx_encoder import OnnxEncoder


class LocalEmbedder:
    """Embeds with an ONNX model that runs in this process, and is loaded at first use.

    Args:
        model: A repository on the Hugging Face hub, as "owner/name", or a folder. It must have `tokenizer.json` and
            `onnx/model.onnx`, which a folder may also keep at its top.
        pooling: How the tokens' vectors become one, as the model's card says.
        query_prefix: A text to put before each query, for a model that was trained that way.
        document_prefix: A text to put before each passage, likewise.
        max_tokens: How many tokens of a text are read, at least 3.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = DEFAULT_MODEL,
        *,
        pooling: Pooling = "mean",
        query_prefix: str = "",
        document_prefix: str = "",
        max_tokens: int = 256,
    ) -> None:
        check_pooling(pooling)
        if max_tokens < 3:
            raise ConfigurationError("max_tokens must be at least 3: the model's own marks take two")
        self._model = model
        self._pooling = pooling
        self._query_prefix = query_prefix
        self._document_prefix = document_prefix
        self._max_tokens = max_tokens
        self._encoder = PerProcess(self._load)

    @property
    def name(self) -> str:
        """The name that is stored with each vector. The pooling and the prefixes are part of it."""
        return named(
            f"local:{self._identity}",
            pooling=None if self._pooling == "mean" else self._pooling,
            query_prefix=self._query_prefix or None,
            document_prefix=self._document_prefix or None,
        )

    def embed_documents(self, texts: Sequence[str]) -> list[list[float]]:
        """Give one vector for each passage, in order.

        Args:
            texts: Any number of passages. Each gets `document_prefix`, and is cut to `max_tokens`.
        """
        return self._embed(self._document_prefix, texts)

    def embed_queries(self, texts: Sequence[str]) -> list[list[float]]:
        """Give one vector for each query, in order.

        Args:
            texts: Any number of queries. Each gets `query_prefix`, and is cut to `max_tokens`.
        """
        return self._embed(self._query_prefix, texts)

    @cached_property
    def _source(self) -> Path | str:
        return folder_or_repo(self._model)

    @cached_property
    def _identity(self) -> str:
        return files_in_folder(self._source).identity() if isinstance(self._source, Path) else self._source

    def _embed(self, prefix: str, texts: Sequence[str]) -> list[list[float]]:
        if not texts:
            return []
        try:
            return self._encoder.get().encode([storable(prefix + text) for text in texts])
        except EmbeddingError:
            raise
        except Exception as error:  # onnxruntime's errors share no narrower base.
            raise EmbeddingError(f"The model {self._model} cannot be run: {error}. Check COMIND_EMBEDDER.") from error

    def _load(self) -> "OnnxEncoder":
        from comind_pg.providers.embedders.onnx_encoder import OnnxEncoder

        source = self._source
        files = files_in_folder(source) if isinstance(source, Path) else files_from_hub(source)
        return OnnxEncoder(files, self._pooling, self._max_tokens)
