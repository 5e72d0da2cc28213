"""The two plain methods that any memory must beat. Both rank whole messages exactly, in this process."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache

import numpy as np
import snowballstemmer

from benchmarks.rivals import Message, spoken
from comind_pg.providers import EmbeddingProvider

_K1, _B = 1.2, 0.75
_stem = cache(snowballstemmer.stemmer("english").stemWord)


def _terms(text: str) -> list[str]:
    return [_stem(word) for word in re.findall(r"\w{1,40}", text.lower())]


def _best(source_ids: Sequence[str], scores: np.ndarray, limit: int) -> list[str]:
    return [source_ids[place] for place in np.argsort(-scores, kind="stable")[:limit]]


class PlainBM25:
    name = "plain BM25"

    def __init__(self) -> None:
        self._indexes: dict[str, tuple[list[str], dict[str, list[tuple[int, float]]]]] = {}

    def add_many(self, tenant: str, messages: Sequence[Message]) -> None:
        counts = [Counter(_terms(spoken(message))) for message in messages]
        average = max(np.mean([count.total() for count in counts]), 1)
        postings = defaultdict(list)
        for place, count in enumerate(counts):
            damping = _K1 * (1 - _B + _B * count.total() / average)
            for term, occurrences in count.items():
                postings[term].append((place, occurrences * (_K1 + 1) / (occurrences + damping)))
        self._indexes[tenant] = [message["source_id"] for message in messages], postings

    def search(self, tenant: str, query: str, limit: int) -> list[str]:
        source_ids, postings = self._indexes[tenant]
        scores = np.zeros(len(source_ids))
        for term in dict.fromkeys(_terms(query)):
            holders = postings.get(term, ())
            idf = math.log(1 + (len(source_ids) - len(holders) + 0.5) / (len(holders) + 0.5))
            for place, weight in holders:
                scores[place] += idf * weight
        return _best(source_ids, scores, limit)


class PlainVectors:
    name = "plain vectors"

    def __init__(self, embedder: EmbeddingProvider) -> None:
        self._embedder = embedder
        self._indexes: dict[str, tuple[list[str], np.ndarray]] = {}

    def add_many(self, tenant: str, messages: Sequence[Message]) -> None:
        vectors = np.asarray(self._embedder.embed_documents([spoken(message) for message in messages]), np.float32)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        self._indexes[tenant] = [message["source_id"] for message in messages], vectors

    def search(self, tenant: str, query: str, limit: int) -> list[str]:
        source_ids, vectors = self._indexes[tenant]
        return _best(source_ids, vectors @ np.asarray(self._embedder.embed_queries([query])[0], np.float32), limit)
