"""What the client needs from an embedder, and its side of one: vectors are checked, and outages are survived."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

from pydantic_core import to_json

from comind_pg.errors import ComindError, EmbedderUnavailableError, EmbeddingError
from comind_pg.providers.circuit_breaker import Rest


@runtime_checkable
class EmbeddingProvider(Protocol):
    """Turns texts into vectors, one for each, in order. Called from any thread.

    Raise EmbedderUnavailableError for an outage, and EmbeddingError for a lasting fault.
    """

    @property
    def name(self) -> str:
        """Identifies the vector space. It is stored with each vector."""

    def embed_documents(self, texts: Sequence[str]) -> Sequence[Sequence[float]]:
        """Embed any number of short passages."""

    def embed_queries(self, texts: Sequence[str]) -> Sequence[Sequence[float]]:
        """Embed any number of queries, cutting each to what the model reads."""


# Vectors as text, under the digest that SQL gave their memory.
Vectors = dict[str, list[str]]

_BATCH = 256
# Moves a cosine by some millionths, which is less than storing at half precision does.
_DECIMALS = 5


def _spelled(vector: Sequence[float]) -> str:
    """At unit length, which a cosine ignores and which keeps any model within half precision."""
    import numpy as np

    norm = math.hypot(*vector)
    if not math.isfinite(norm):
        raise ValueError("a vector holds NaN or infinity")
    if norm == 0:
        raise ValueError("a vector is empty or all zeros")
    unit = np.fromiter(vector, np.float64, len(vector)) / norm
    return to_json(unit.round(_DECIMALS).tolist()).decode()


class Embedder:
    def __init__(self, provider: EmbeddingProvider) -> None:
        self._provider = provider
        self._rest = Rest()
        self._dimensions = 0

    @cached_property
    def name(self) -> str:
        return self._provider.name

    def query(self, text: str) -> str:
        return self._embed(self._provider.embed_queries, [text])[0]

    def dimensions(self) -> int:
        if not self._dimensions:
            self._dimensions = self._embed(self._provider.embed_documents, ["size"])[0].count(",") + 1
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

    def _embed(self, method: Callable[[Sequence[str]], Sequence[Sequence[float]]], texts: list[str]) -> list[str]:
        if (started := self._rest.begin_try()) is None:
            raise EmbedderUnavailableError(f"{self.name} was down a moment ago")
        try:
            vectors = method(texts)
        except Exception as error:
            if isinstance(error, ComindError) and not isinstance(error, EmbedderUnavailableError):
                raise
            self._rest.after_failure(started)
            if isinstance(error, EmbedderUnavailableError):
                raise
            raise EmbedderUnavailableError(f"{self.name} failed: {error!r}") from error
        try:
            if len(vectors) != len(texts):
                raise ValueError(f"{len(vectors)} vectors came back for {len(texts)} texts")
            return [_spelled(vector) for vector in vectors]
        except (TypeError, ValueError, OverflowError) as error:
            raise EmbeddingError(f"the reply of {self.name} cannot be used: {error}") from error
