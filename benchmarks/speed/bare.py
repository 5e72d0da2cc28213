"""The two searches under a recall, alone: on the same tables, as the superuser, with their arguments made ready."""

import math
import sys
from collections.abc import Sequence

import psycopg

from comind_pg.providers import EmbeddingProvider

_TOP = 100
_POSTINGS = 5000

_NEAREST = f"""
    SELECT v.memory_key FROM vectors v WHERE v.graph = 384 AND v.tenant = %s
    ORDER BY padded(v.embedding, 384)::halfvec(384) <=> %s::halfvec LIMIT {_TOP}"""

_BY_WORDS = f"""
    SELECT p.memory_key FROM (
        SELECT p.*, t.idf FROM unnest(%(terms)s::integer[], %(idfs)s::float8[]) t (term, idf), LATERAL (
            SELECT p.memory_key, p.occurrences::float8, p.passage_length::float8
            FROM postings_of(%(tenant)s, t.term, ARRAY[shelf('', 'warm')]) p OFFSET 0) p
        LIMIT {_POSTINGS}) p
    GROUP BY p.memory_key
    ORDER BY sum(p.idf * p.occurrences * 2.2 / (p.occurrences + 0.6 + 0.6 * p.passage_length / %(length)s)) DESC
    LIMIT {_TOP}"""

_RAREST_FIRST = """
    SELECT t.term, (SELECT count(*) FROM memories_with_term(%s, t.term)) AS holders
    FROM terms(%s, 'english') t ORDER BY holders"""


class BareQueries:
    def __init__(
        self, admin: psycopg.Connection, tenant: str, embedder: EmbeddingProvider, queries: Sequence[str]
    ) -> None:
        self._admin, self._tenant = admin, tenant
        admin.execute("SET search_path = comind_private, public")
        admin.execute(f"SET hnsw.ef_search = {_TOP}")
        admin.execute("SET enable_seqscan = off; SET enable_bitmapscan = off")
        passages, terms = admin.execute("SELECT passages, terms FROM corpus_size(%s)", [tenant]).fetchone()
        self._vectors, self._words = {}, {}
        for query, vector in zip(queries, embedder.embed_queries(queries), strict=True):
            counted = admin.execute(_RAREST_FIRST, [tenant, query]).fetchall()
            self._vectors[query] = str(list(vector))
            self._words[query] = {
                "tenant": tenant,
                "terms": [term for term, _ in counted],
                "idfs": [math.log(1 + (passages - holders + 0.5) / (holders + 0.5)) for _, holders in counted],
                "length": terms / passages,
            }
        plan = admin.execute("EXPLAIN " + _NEAREST, [tenant, self._vectors[queries[0]]]).fetchall()
        if "vectors_graph" not in str(plan) or len(self.nearest(queries[0])) < _TOP or not self.by_words(queries[0]):
            sys.exit("The bare queries miss the HNSW index or come back short. The large tenant may be too small.")

    def nearest(self, query: str) -> list[tuple[int]]:
        return self._admin.execute(_NEAREST, [self._tenant, self._vectors[query]], prepare=True).fetchall()

    def by_words(self, query: str) -> list[tuple[int]]:
        return self._admin.execute(_BY_WORDS, self._words[query], prepare=True).fetchall()
