"""What the client needs from an embedder, and its side of one: vectors are checked, and outages are survived."""

import logging
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

from pgvector import HalfVector

from comind_pg.errors import ComindError, EmbedderUnavailableError, EmbeddingError
from comind_pg.providers.circuit_breaker import CircuitBreaker
from comind_pg.providers.embedders.faults import PassagesRejectedError, RateLimitedError
from comind_pg.providers.embedders.remote import BATCH_SIZE, RemoteEmbedder

log = logging.getLogger("comind_pg")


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

# Each passage's vector so far, or None if the embedder has rejected it.
Passages = dict[str, HalfVector | None]

_BATCH = 256


@dataclass(frozen=True)
class Embedded:
    """`rejected` has the digests of the memories in which the embedder rejected a passage.

    Such a memory is in `vectors` too if it has other passages: a neighbour's vector stands in for each rejected one.
    """

    vectors: Vectors
    rejected: list[str]

    @property
    def complete(self) -> Vectors:
        return {digest: vectors for digest, vectors in self.vectors.items() if digest not in self.rejected}


def _with_gaps_filled(vectors: list[HalfVector | None]) -> list[HalfVector]:
    """Empty if there are only gaps."""
    filled: list[HalfVector] = []
    if (latest := next((vector for vector in vectors if vector is not None), None)) is not None:
        for vector in vectors:
            latest = latest if vector is None else vector
            filled.append(latest)
    return filled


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
        """The vectors of all the work, or an EmbeddingError."""
        embedded = self.accepted_documents(work)
        if embedded.rejected:
            raise EmbeddingError(f"{self.name} rejects some of these texts")
        return embedded.vectors

    def accepted_documents(self, work: Iterable[Mapping[str, Any]], done: Passages | None = None) -> Embedded:
        """A passage that the embedder rejects holds up no other. With the same `done`, a second try carries on."""
        done = {} if done is None else done
        texts_by_digest = {item["digest"]: item["texts"] for item in work}
        texts = [text for group in texts_by_digest.values() for text in group if text not in done]
        # One request at a time, so that a rate limit loses nothing that came before it.
        size = BATCH_SIZE if isinstance(self._provider, RemoteEmbedder) else _BATCH
        for start in range(0, len(texts), size):
            batch = texts[start : start + size]
            done.update(zip(batch, self._passages(batch), strict=True))
        found = {digest: [done[text] for text in group] for digest, group in texts_by_digest.items()}
        rejected = [digest for digest, vectors in found.items() if any(vector is None for vector in vectors)]
        filled = {digest: _with_gaps_filled(vectors) for digest, vectors in found.items()}
        return Embedded(
            vectors={digest: vectors for digest, vectors in filled.items() if vectors or digest not in rejected},
            rejected=rejected,
        )

    def _passages(self, texts: list[str]) -> Sequence[HalfVector | None]:
        try:
            return self._embed(self._provider.embed_documents, texts)
        except PassagesRejectedError as error:
            log.warning("A passage is found by words alone, since the embedder rejects it: %s", error)
            accepted = [vector for vector in error.vectors if vector is not None]
            checked = iter(self._checked(accepted, len(texts) - error.vectors.count(None)))
            return [None if vector is None else next(checked) for vector in error.vectors]

    def _embed(
        self, method: Callable[[Sequence[str]], Sequence[Sequence[float]]], texts: list[str]
    ) -> list[HalfVector]:
        if self._breaker.is_open:
            raise EmbedderUnavailableError(f"{self.name} was down a moment ago")
        started = self._breaker.now()
        try:
            vectors = method(texts)
        except RateLimitedError:
            # The server says itself when to come back, and the breaker must not outlast that.
            raise
        except Exception as error:
            if isinstance(error, ComindError) and not isinstance(error, EmbedderUnavailableError):
                raise
            self._breaker.open_if_slow(started)
            if isinstance(error, EmbedderUnavailableError):
                raise
            raise EmbedderUnavailableError(f"{self.name} failed: {error!r}") from error
        return self._checked(vectors, len(texts))

    def _checked(self, vectors: Sequence[Sequence[float]], count: int) -> list[HalfVector]:
        try:
            if len(vectors) != count:
                raise ValueError(f"{len(vectors)} vectors came back for {count} texts")
            return [_unit_vector(vector) for vector in vectors]
        except (TypeError, ValueError, OverflowError) as error:
            raise EmbeddingError(f"the reply of {self.name} cannot be used: {error}") from error
