"""One embedder for every system compared, so that no model's time is in a latency."""

import hashlib
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from comind_pg.providers import EmbeddingProvider

# It holds digests and vectors, and no text.
DISK_CACHE = user_cache_path("comind-pg") / "benchmark-vectors.sqlite"

Embed = Callable[[Sequence[str]], Sequence[Sequence[float]]]


class CachingEmbedder:
    """Remembers each vector in memory, and in `file` if there is one. Embed a text once before timing its use."""

    def __init__(self, provider: EmbeddingProvider, file: Path | None = DISK_CACHE) -> None:
        self.name = provider.name
        self._provider = provider
        self._file = file
        self._vectors: dict[tuple[str, str], np.ndarray] = {}

    def embed_documents(self, texts: Sequence[str]) -> list[list[float]]:
        return self._cached("document", texts, self._provider.embed_documents)

    def embed_queries(self, texts: Sequence[str]) -> list[list[float]]:
        return self._cached("query", texts, self._provider.embed_queries)

    def _cached(self, kind: str, texts: Sequence[str], embed: Embed) -> list[list[float]]:
        if missing := [text for text in dict.fromkeys(texts) if (kind, text) not in self._vectors]:
            vectors = self._through_disk(kind, missing, embed) if self._file else embed(missing)
            for text, vector in zip(missing, vectors, strict=True):
                self._vectors[kind, text] = np.asarray(vector, dtype=np.float32)
        return [self._vectors[kind, text].tolist() for text in texts]

    def _through_disk(self, kind: str, texts: list[str], embed: Embed) -> list[np.ndarray]:
        self._file.parent.mkdir(parents=True, exist_ok=True)
        keys = {text: hashlib.sha256(ascii((self.name, kind, text)).encode()).digest() for text in texts}
        with closing(sqlite3.connect(self._file, timeout=60)) as disk, disk:
            disk.execute("CREATE TABLE IF NOT EXISTS vectors (key blob PRIMARY KEY, vector blob NOT NULL)")

            def stored(text: str) -> tuple[bytes] | None:
                return disk.execute("SELECT vector FROM vectors WHERE key = ?", [keys[text]]).fetchone()

            if new := [text for text in texts if not stored(text)]:
                packed = [np.asarray(vector, dtype=np.float32).tobytes() for vector in embed(new)]
                rows = zip(map(keys.get, new), packed, strict=True)
                disk.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
            return [np.frombuffer(stored(text)[0], dtype=np.float32) for text in texts]
