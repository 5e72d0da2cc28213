"""Faults that only show among many memories."""

import math
import random
import re

import psycopg
import pytest

from comind_pg import Comind
from tests.support.helpers import ScriptedEmbedder, contents

AT = "2024-01-01"

pytestmark = pytest.mark.new_database


def scattered(text):
    generator = random.Random(text)
    return [generator.gauss(0, 1) for _ in range(8)]


def nearest(query, texts, count=10):
    def cosine(text):
        vector = scattered(text)
        return sum(a * b for a, b in zip(scattered(query), vector, strict=True)) / math.hypot(*vector)

    return sorted(texts, key=cosine, reverse=True)[:count]


def fill(mind, texts, **fields):
    return mind.remember_many({"content": text, "at": AT} | fields for text in texts)


def graph_scans(connection):
    return connection.execute(
        "SELECT pg_stat_get_xact_numscans('comind_private.vectors_graph_384'::regclass)"
    ).fetchone()[0]


def plans_of_recall(mind, url, query):
    """The plan of every statement inside one recall, run as the application role, and the rows that it read."""
    plans = []
    read = (
        "SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class"
        " WHERE relnamespace = 'comind_private'::regnamespace"
    )
    with psycopg.connect(url) as connection:
        connection.add_notice_handler(lambda notice: plans.append(notice.message_primary))
        connection.execute(
            "LOAD 'auto_explain'; SET auto_explain.log_min_duration = 0; SET auto_explain.log_nested_statements = on;"
            " SET auto_explain.log_level = notice; SET parallel_setup_cost = 0; SET ROLE comind_app"
        )
        assert mind.using(connection).recall(query)
        explained = "\n".join(plans)
        return explained, connection.execute("RESET ROLE").connection.execute(read).fetchone()[0]


def assert_on_indexes(plans):
    assert "Index Only Scan Backward using postings_pkey" in plans and "using memories_tenant_key_key" in plans
    assert not re.search(r"Seq Scan on (memories|posting|vectors)|Gather|JIT", plans)


@pytest.fixture
def db(url):
    with Comind(url, embedder=ScriptedEmbedder(scattered)) as db:
        yield db


def test_small_scopes_among_20000_rows_get_exact_results(db, url, admin):
    own = [f"own{n}" for n in range(20)]
    fill(db.tenant("small"), own[:10])
    for crowd in range(4):
        fill(db.tenant(f"crowd{crowd}"), [f"other{crowd}x{n}" for n in range(4995)])
    fill(db.tenant("small"), own[10:])
    assert contents(db.tenant("small").recall("query")) == nearest("query", own)
    plans, rows_read = plans_of_recall(db.tenant("small"), url, "own3")
    assert_on_indexes(plans)
    assert "vectors_graph" not in plans and rows_read < 500

    # The tenant has grown large, and none of its contexts has.
    fill(db.tenant("crowd0"), [f"more{n}" for n in range(300)], context="bob")
    fill(db.tenant("crowd0"), own, context="ann", tags=["own"])
    while admin.execute("SELECT comind.fold_counters('crowd0')").fetchone()[0]:
        pass
    assert admin.execute("SELECT count(graph) FROM comind_private.vectors").fetchone() == (0,)
    found = db.tenant("crowd0").recall("query", context="ann", tags=["own"])
    assert contents(found) == nearest("query", own)


def test_a_large_tenant_uses_the_graph_and_survives_deleted_neighbours(db, url, admin):
    mind = db.tenant("large")
    texts = [f"note{n}" for n in range(6200)]
    stored = {memory.content: memory.id for memory in fill(mind, texts)}
    outside = "SELECT count(*) FROM comind_private.vectors WHERE graph IS NULL"
    assert admin.execute(outside).fetchone() == (len(texts),)
    assert contents(mind.recall("query")) == nearest("query", texts)
    db.run_jobs()
    assert admin.execute(outside).fetchone() == (0,)

    # The nearest of all is too new to be in the graph.
    texts.append("query")
    stored["query"] = mind.remember("query", at=AT).id
    assert admin.execute(outside).fetchone() == (1,)
    with psycopg.connect(url) as connection:
        assert contents(mind.using(connection).recall("query", profile="vector_only")) == nearest("query", texts)
        assert graph_scans(connection) == 1
        assert connection.execute("SHOW hnsw.iterative_scan").fetchone() == ("off",)
    # The moved rows leave dead index entries, which would count as read.
    admin.execute("VACUUM comind_private.vectors")
    plans, rows_read = plans_of_recall(mind, url, "note7")
    assert_on_indexes(plans)
    assert "using vectors_graph_384" in plans and rows_read < len(texts) / 2

    admin.execute("ALTER TABLE comind_private.vectors SET (autovacuum_enabled = false)")
    mind.forget([stored[text] for text in nearest("query", texts, 200)])
    found = set(contents(mind.recall("query")))
    # One spare, since half precision can swap two near ties.
    assert len(found) == 10 and found < set(nearest("query", texts, 211)[200:])


def test_an_identifier_is_found_though_its_vector_is_far(url):
    def vector_of(text):
        return [-1, 0] if "pump" in text else [1, random.Random(text).uniform(-1, 1)]

    with Comind(url, embedder=ScriptedEmbedder(vector_of)) as db:
        mind = db.tenant("t")
        fill(mind, [f"The job failed with ERR_{n}" for n in range(1000, 1499)])
        fill(mind, ["The pump failed with ERR_4417"])
        assert "The pump failed with ERR_4417" in contents(mind.recall("ERR_4417", limit=3))


def test_a_500_word_query_reads_a_bounded_part_of_60000_memories(words_mind, url, admin):
    generator = random.Random(7)
    common = [f"word{n}" for n in range(499)]
    fill(words_mind, (" ".join(generator.sample(common, 6)) for _ in range(59_999)))
    fill(words_mind, ["the quokka"])
    while admin.execute("SELECT comind.fold_counters('acme')").fetchone()[0]:
        pass
    with psycopg.connect(url) as connection:
        hits = words_mind.using(connection).recall(" ".join([*common, "quokka"]))
        [read] = connection.execute(
            "SELECT pg_stat_get_xact_tuples_returned('comind_private.posting_lists_pkey'::regclass)"
        ).fetchone()
    [lists] = admin.execute("SELECT count(*) FROM comind_private.posting_lists").fetchone()
    assert "the quokka" in contents(hits)
    # Each list is counted once, and only those of the rarest terms are unpacked.
    assert lists <= read < 1.5 * lists


def test_the_last_paragraph_of_20_pages_is_found_by_meaning_and_by_words(real_mind):
    filler = "The committee reviewed invoice {} and noted that the quarterly totals agree with the ledger. " * 4
    answer = "Finally, the spare key to the cellar is hidden beneath the blue flowerpot."
    report = "\n\n".join(filler.format(*range(n, n + 4)) for n in range(160)) + "\n\n" + answer
    real_mind.remember(report)
    fill(real_mind, ["The door was painted in spring", "We locked the budget", "Lunch is at noon"])
    for query, profile in [("how can I unlock the basement?", "vector_only"), ("flowerpot", "words_only")]:
        for hits in (real_mind.recall(query, profile=profile), real_mind.recall(query)):
            assert hits[0].content == report and answer in hits[0].passage and len(hits[0].passage) <= 750
            assert contents(hits).count(report) == 1


def test_plans_made_on_an_empty_database_do_not_scan_the_tenant_later(db, url):
    with psycopg.connect(url) as connection:
        mind = db.tenant("t").using(connection)
        for size in (1, 1500):
            first, *_ = fill(mind, [f"note{n} of batch{size}" for n in range(size)], thread="t")
            mind.conclude("FACT", f"fact of batch{size}", sources=first.id)
            before = rows_fetched(connection)
            mind.recall("note7")
        # A few hundred candidates, each looked up a few times; a scan for each would be a thousand times more.
        assert rows_fetched(connection) - before < 1500


def rows_fetched(connection):
    query = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'memories'"
    return connection.execute(query).fetchone()[0]
