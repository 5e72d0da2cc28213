"""The local judge: a model for natural language inference, run in this process by sentence-transformers."""

import os
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from comind_pg.errors import ConfigurationError
from comind_pg.extras import require_extra
from comind_pg.processes import PerProcess
from comind_pg.providers.model_files import folder_or_repo
from comind_pg.providers.telemetry import disable_hub_telemetry
from comind_pg.text import storable

DEFAULT_MODEL = "cross-encoder/nli-deberta-v3-xsmall"


class Inference(NamedTuple):
    """What a judge makes of a premise and a hypothesis.

    Args:
        contradiction: The probability that the premise contradicts the hypothesis.
        entailment: The probability that it entails it.
    """

    contradiction: float
    entailment: float


class Judge(Protocol):
    """Says whether one English text follows from another. It is called from threads, several at once."""

    def compare(self, pairs: Sequence[tuple[str, str]]) -> Sequence[Inference]:
        """Give one inference for each pair, in order.

        Args:
            pairs: Each is a premise and a hypothesis.
        """


class NLIJudge:
    """Judges with a cross-encoder that runs in this process, and is loaded at first use.

    Args:
        model: A repository on the Hugging Face hub, as "owner/name", or a folder. Its labels must include
            "contradiction" and "entailment".

    Raises:
        MissingExtraError: The extra `judge` is not installed.
    """

    def __init__(self, model: str | os.PathLike[str] = DEFAULT_MODEL) -> None:
        require_extra("judge")
        self._source = str(folder_or_repo(model))
        self._loaded = PerProcess(self._load)

    def compare(self, pairs: Sequence[tuple[str, str]]) -> list[Inference]:
        """Give one inference for each pair, in order.

        Args:
            pairs: Each is a premise and a hypothesis.
        """
        model, columns, lock = self._loaded.get()
        texts = [(storable(premise), storable(hypothesis)) for premise, hypothesis in pairs]
        # Its tokenizer cannot be used by two threads at once.
        with lock:
            rows = model.predict(texts, apply_softmax=True, show_progress_bar=False)
        return [Inference(*(float(row[column]) for column in columns)) for row in rows]

    def _load(self) -> tuple[Any, list[int], threading.Lock]:
        disable_hub_telemetry()
        from sentence_transformers import CrossEncoder

        try:
            model = CrossEncoder(self._source)
        except (OSError, ValueError) as error:
            raise ConfigurationError(
                f"The judge {self._source} cannot be loaded: {error}. Check COMIND_JUDGE."
            ) from error
        columns = {label.lower(): column for column, label in model.config.id2label.items()}
        if not columns.keys() >= set(Inference._fields):
            raise ConfigurationError(f"The judge {self._source} is no NLI model: its labels are {list(columns)}.")
        return model, [columns[label] for label in Inference._fields], threading.Lock()
