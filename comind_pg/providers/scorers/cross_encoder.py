"""The shipped reranker: a BERT cross-encoder run in this process."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from comind_pg.errors import ConfigurationError, EmbeddingError
from comind_pg.extras import require_extra
from comind_pg.processes import PerProcess
from comind_pg.providers.model_files import folder_or_repo, hub_file
from comind_pg.text import storable

if TYPE_CHECKING:
    from comind_pg.providers.scorers.bert_scorer import BertScorer

DEFAULT_MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"

_FILES = ("config.json", "model.safetensors", "tokenizer.json")


class CrossEncoderReranker:
    """Scores with a BERT cross-encoder that runs in this process, and is loaded at first use.

    Args:
        model: A repository on the Hugging Face hub, as "owner/name", or a folder. It must have `config.json`,
            `model.safetensors` and `tokenizer.json`.

    Raises:
        MissingExtraError: The extra `rerank` is not installed.
        ConfigurationError: The folder lacks one of those files.
    """

    def __init__(self, model: str | os.PathLike[str] = DEFAULT_MODEL) -> None:
        require_extra("rerank")
        self._source = source = folder_or_repo(model)
        if isinstance(source, Path) and (missing := [name for name in _FILES if not (source / name).is_file()]):
            raise ConfigurationError(f"The model folder {source} has no {missing[0]}. Check COMIND_RERANKER.")
        self._scorer = PerProcess(self._load)

    def score(self, query: str, texts: Sequence[str]) -> list[float]:
        """Score how well each text answers the query, in order. Higher is better.

        Args:
            query: The query of a recall.
            texts: The texts, each of which is read together with the query.
        """
        return self._scorer.get().score([(storable(query), storable(text)) for text in texts])

    def _load(self) -> "BertScorer":
        from comind_pg.providers.scorers.bert_scorer import BertScorer

        return BertScorer(*map(self._file, _FILES))

    def _file(self, name: str) -> Path:
        if isinstance(self._source, Path):
            return self._source / name
        try:
            return hub_file(self._source, name, "COMIND_RERANKER")
        except EmbeddingError as error:
            raise ConfigurationError(str(error)) from None
