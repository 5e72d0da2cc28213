"""What the client needs from a reranker."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable


@runtime_checkable
class Reranker(Protocol):
    """Reads a query beside each of recall's best hits. Called from any thread."""

    def score(self, query: str, texts: Sequence[str]) -> Sequence[float]:
        """How well each text answers the query, in order: higher is better, on any scale."""
