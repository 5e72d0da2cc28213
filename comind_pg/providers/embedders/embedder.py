"""What the client needs from an embedder, and its side of one: vectors are checked, and outages are survived."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

from pgvector import HalfVector

from comind_pg.errors import ComindError, EmbedderUnavailableError, EmbeddingError
from comind_pg.providers.circuit_breaker import CircuitBreaker


@runtime_checkable
class EmbeddingProvider(Protocol):
    """Turns texts into vectors. It is called from threads, several at once.

    Raise `EmbedderUnavailableError` for an outage, and `EmbeddingError` for a lasting fault.
    """

    @property
    def name(self) -> str:
        """The name that is stored with each vector. Change it whenever old and new vectors stop being comparable."""

    def embed_documents(self, texts: Sequence[str]) -> Sequence[Sequence[float]]:
        """Give one vector for each passage, in order.

        Args:
            texts: Any number of passages, each of about 750 bytes at most.
        """

    def embed_queries(self, texts: Sequence[str]) -> Sequence[Sequence[float]]:
        """Give one vector for each query, in order.

        Args:
            texts: Any number of queries. They can be long, so cut each to what the model reads.
        """


# The vectors of a memory's passages, under the digest that SQL gave the memory.
Vectors = dict[str, list[HalfVector]]

_BATCH = 256


def _unit_vector(vector: Sequence[float]) -> HalfVector:
    """At unit length, which a cosine ignores and which keeps any model within half precision."""
    import numpy as np

    norm = math.hypot(*vector)
    if not math.isfinite(norm):
        raise ValueError("a vector holds NaN or infinity")
    if norm == 0:
        raise ValueError("a vector is empty or all zeros")
    return HalfVector(np.fromiter(vector, np.float64, len(vector)) / norm)


class Embedder:
    def __init__(self, provider: EmbeddingProvider) -> None:
        self._provider = provider
        self._breaker = CircuitBreaker()
        self._dimensions = 0

    @cached_property
    def name(self) -> str:
        return self._provider.name

    def query(self, text: str) -> HalfVector:
        return self._embed(self._provider.embed_queries, [text])[0]

    def dimensions(self) -> int:
        if not self._dimensions:
            self._dimensions = self._embed(self._provider.embed_documents, ["size"])[0].dimensions()
        return self._dimensions

    def documents(self, work: Iterable[Mapping[str, Any]]) -> Vectors:
        texts_by_digest = {item["digest"]: item["texts"] for item in work}
        texts = [text for group in texts_by_digest.values() for text in group]
        vectors = (
            vector
            for start in range(0, len(texts), _BATCH)
            for vector in self._embed(self._provider.embed_documents, texts[start : start + _BATCH])
        )
        return {digest: [next(vectors) for _ in group] for digest, group in texts_by_digest.items()}

    def _embed(
        self, method: Callable[[Sequence[str]], Sequence[Sequence[float]]], texts: list[str]
    ) -> list[HalfVector]:
        if self._breaker.is_open:
            raise EmbedderUnavailableError(f"{self.name} was down a moment ago")
        started = self._breaker.now()
        try:
            vectors = method(texts)
        except Exception as error:
            if isinstance(error, ComindError) and not isinstance(error, EmbedderUnavailableError):
                raise
            self._breaker.open_if_slow(started)
            if isinstance(error, EmbedderUnavailableError):
                raise
            raise EmbedderUnavailableError(f"{self.name} failed: {error!r}") from error
        try:
            if len(vectors) != len(texts):
                raise ValueError(f"{len(vectors)} vectors came back for {len(texts)} texts")
            return [_unit_vector(vector) for vector in vectors]
        except (TypeError, ValueError, OverflowError) as error:
            raise EmbeddingError(f"the reply of {self.name} cannot be used: {error}") from error
