"""How near two short texts are in meaning, on one scale for every embedder."""

from collections.abc import Sequence
from functools import partial
from itertools import combinations
from statistics import fmean

from comind_pg.effects import Offload, Plan
from comind_pg.errors import EmbeddingError
from comind_pg.providers.embedders.embedder import Embedder

# Some models give unrelated texts a cosine of 0, and others 0.7. These show which.
_UNRELATED = ("plays the oboe", "pays rent monthly", "fears wasps", "studied law", "owns a green kayak")
# An embedder that finds these unrelated goes by words, and its similarities say nothing of meaning.
_PARAPHRASES = ("buys a car", "purchased an automobile")
_LEAST_OF_PARAPHRASES = 0.3


class Similarity:
    """It keeps the vectors of one review's texts."""

    def __init__(self, embedder: Embedder | None) -> None:
        self._embedder = embedder
        self._vectors: dict[str, Sequence[float]] = {}

    def of(self, pairs: Sequence[tuple[str, str]]) -> Plan[list[float] | None]:
        """From about 0 for unrelated texts to 1. None with no embedder, or one that is down or blind to meaning."""
        if self._embedder is None or not pairs:
            return None
        texts = [*_UNRELATED, *_PARAPHRASES, *(text for pair in pairs for text in pair)]
        missing = [text for text in dict.fromkeys(texts) if text not in self._vectors]
        try:
            vectors = yield from Offload(partial(self._embedder.documents, [{"digest": "", "texts": missing}]))
        except EmbeddingError:
            return None
        self._vectors.update(zip(missing, (vector.to_list() for vector in vectors[""]), strict=True))
        floor = min(fmean(self._cosine(*pair) for pair in combinations(_UNRELATED, 2)), 0.99)
        control, *scores = ((self._cosine(*pair) - floor) / (1 - floor) for pair in (_PARAPHRASES, *pairs))
        return scores if control >= _LEAST_OF_PARAPHRASES else None

    def _cosine(self, one: str, other: str) -> float:
        return sum(x * y for x, y in zip(self._vectors[one], self._vectors[other], strict=True))
