"""LangGraph's store and mem0, each in a database of its own, with our embedder. They need the `bench` group."""

import importlib.util
import logging
import os
import sys
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from comind_pg.providers import EmbeddingProvider

DIMENSIONS = 384

Message = Mapping[str, Any]


def spoken(message: Message) -> str:
    """What comind-pg embeds for a short message. The rivals have no speaker field, so they get the same text."""
    return f"{message['speaker']}: {message['content']}" if message.get("speaker") else message["content"]


def _is_installed(package: str) -> bool:
    return importlib.util.find_spec(package) is not None


def require_rivals() -> None:
    if not (_is_installed("langgraph") and _is_installed("mem0")):
        sys.exit("The rivals are not installed here. Run this through make, which installs them, or pass --no-rivals.")
    if _is_installed("spacy") and not _is_installed("en_core_web_sm"):
        sys.exit("mem0 would download spaCy's model in mid-run. First run: python -m spacy download en_core_web_sm")


class LangGraph:
    """`PostgresStore` with an HNSW index on the one text field, and a namespace for each tenant."""

    def __init__(self, store: Any) -> None:
        self.name = f"LangGraph {version('langgraph-checkpoint-postgres')}"
        self._store = store

    @classmethod
    @contextmanager
    def open(cls, url: str, home: str, embedder: EmbeddingProvider) -> Iterator["LangGraph"]:
        os.environ |= {"LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false"}
        from langchain_core.embeddings import Embeddings
        from langgraph.store.postgres import PostgresStore

        class Shared(Embeddings):
            def embed_documents(self, texts: list[str]) -> list[list[float]]:
                return embedder.embed_documents(texts)

            def embed_query(self, text: str) -> list[float]:
                return embedder.embed_queries([text])[0]

        index = {"dims": DIMENSIONS, "embed": Shared(), "fields": ["text"], "ann_index_config": {"kind": "hnsw"}}
        with PostgresStore.from_conn_string(url, index=index) as store:
            store.setup()
            yield cls(store)

    def add(self, tenant: str, message: Message) -> None:
        self._store.put(_namespace(tenant), message["source_id"], {"text": spoken(message)})

    def add_many(self, tenant: str, messages: Sequence[Message]) -> None:
        from langgraph.store.base import PutOp

        self._store.batch([PutOp(_namespace(tenant), each["source_id"], {"text": spoken(each)}) for each in messages])

    def search(self, tenant: str, query: str, limit: int) -> list[str]:
        """Source ids, best first."""
        return [item.key for item in self._store.search(_namespace(tenant), query=query, limit=limit)]


def _namespace(tenant: str) -> tuple[str, str]:
    return (tenant, "memories")


class Mem0:
    """mem0 on pgvector with its HNSW index, storing messages as they are, and a user for each tenant."""

    def __init__(self, memory: Any) -> None:
        self.name = f"mem0 {version('mem0ai')}" + (" with spaCy" if _is_installed("spacy") else "")
        self._memory = memory

    @classmethod
    @contextmanager
    def open(cls, url: str, home: str, embedder: EmbeddingProvider) -> Iterator["Mem0"]:
        # It reads both on import.
        os.environ |= {"MEM0_TELEMETRY": "False", "MEM0_DIR": str(Path(home, "mem0"))}
        from mem0 import Memory
        from mem0.embeddings.base import EmbeddingBase

        class Shared(EmbeddingBase):
            def embed(self, text: str, memory_action: str | None = None) -> list[float]:
                return (embedder.embed_queries if memory_action == "search" else embedder.embed_documents)([text])[0]

        # Its name already says whether it has spaCy.
        logging.getLogger("mem0.utils.spacy_models").setLevel(logging.ERROR)
        unused = {"provider": "openai", "config": {"api_key": "unused"}}
        store = {"connection_string": url, "embedding_model_dims": DIMENSIONS, "hnsw": True}
        memory = Memory.from_config(
            {
                "vector_store": {"provider": "pgvector", "config": store},
                "history_db_path": str(Path(home, f"mem0-history-{uuid.uuid4().hex}.db")),
                "embedder": unused,
                "llm": unused,
            }
        )
        # Its configuration insists on hosted models. They go before anything can call them.
        memory.embedding_model, memory.llm = Shared(), None
        try:
            yield cls(memory)
        finally:
            memory.vector_store.connection_pool.close()
            memory.db.close()

    def add(self, tenant: str, message: Message) -> None:
        self._memory.add(spoken(message), user_id=tenant, metadata={"source_id": message["source_id"]}, infer=False)

    def add_many(self, tenant: str, messages: Sequence[Message]) -> None:
        for message in messages:
            self.add(tenant, message)

    def search(self, tenant: str, query: str, limit: int) -> list[str]:
        """Source ids, best first. Its default threshold would only shorten the list."""
        found = self._memory.search(query, filters={"user_id": tenant}, top_k=limit, threshold=0)
        return [result["metadata"]["source_id"] for result in found["results"]]


Rival = LangGraph | Mem0
RIVALS = (LangGraph, Mem0)
