"""What the client needs from an embedder."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable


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
