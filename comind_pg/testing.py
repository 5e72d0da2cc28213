"""Helpers for testing code that uses comind-pg."""

import hashlib
import math
import re
from collections.abc import Sequence

from comind_pg.errors import ConfigurationError

__all__ = ["HashEmbedder"]

_WORD = re.compile(r"\w+")


class HashEmbedder:
    """An embedder with no model: texts that share words are near, and meaning counts for nothing."""

    def __init__(self, dimensions: int = 384, name: str | None = None) -> None:
        if dimensions < 1:
            raise ConfigurationError(f"dimensions must be at least 1, not {dimensions}")
        self._dimensions = dimensions
        self._name = name or f"hash:{dimensions}"

    @property
    def name(self) -> str:
        return self._name

    def embed_documents(self, texts: Sequence[str]) -> list[list[float]]:
        return [self._vector(text) for text in texts]

    def embed_queries(self, texts: Sequence[str]) -> list[list[float]]:
        return [self._vector(text) for text in texts]

    def _vector(self, text: str) -> list[float]:
        counts = [0] * self._dimensions
        # A text with no words counts as one word, so that no vector is zero.
        for word in _WORD.findall(text.lower()) or [text]:
            digest = hashlib.blake2b(word.encode(errors="surrogatepass"), digest_size=8).digest()
            counts[int.from_bytes(digest) % self._dimensions] += 1
        length = math.hypot(*counts)
        return [count / length for count in counts]
