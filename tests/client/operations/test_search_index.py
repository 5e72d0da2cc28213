"""The word index gives the same answers in each of its forms, and only large contexts get a graph."""

import io
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import psycopg
import pytest

import comind_pg
from benchmarks.buffers import buffers
from comind_pg import Comind
from comind_pg.testing import HashEmbedder
from tests.support.helpers import contents, eventually

NOW = datetime(2024, 6, 1, tzinfo=UTC)
WORDS = [f"word{n}" for n in range(300)]
QUERIES = ["word0 word17 word250", "word1 word2", "word299 word40 word3 word90", "quokka"]

_POSTINGS = """
    SELECT p.term, p.shelf, p.memory_key, p.passage, p.occurrences, p.passage_length FROM comind_private.postings p
    UNION ALL
    SELECT l.term, l.shelf, u.*
    FROM (
        SELECT term, shelf, base, entries FROM comind_private.posting_lists
        UNION ALL
        SELECT unnest(terms), shelf, base, ARRAY[unnest(entries)] FROM comind_private.posting_batches
    ) l, comind_private.unpacked(l.base, l.entries) u
    ORDER BY 1, 2, 3, 4"""


def sentence(generator, length=12):
    return " ".join(generator.choices(WORDS, [1 / (rank + 1) for rank in range(len(WORDS))], k=length))


def memories(count, seed=0, **fields):
    generator = random.Random(seed)
    lengths = (400 if n == 5 else 12 for n in range(count))
    return [{"content": f"{sentence(generator, length)} n{n}", "at": NOW} | fields for n, length in enumerate(lengths)]


def answers(mind, **options):
    found = (mind.recall(query, now=NOW, **options) for query in QUERIES)
    return [[(hit.content, hit.passage, round(hit.signals["bm25"], 9)) for hit in hits] for hits in found]


def rows(admin, table):
    return admin.execute(f"SELECT count(*) FROM comind_private.{table}").fetchone()[0]


def pack(connection, tenant="acme"):
    while connection.execute("SELECT comind.fold_counters(%s)", [tenant]).fetchone()[0]:
        pass


@pytest.fixture
def db(url):
    with Comind(url, embedder="none", autonomy=False) as db:
        yield db


@pytest.fixture(autouse=True)
def _own_path(admin):
    admin.execute("SET search_path = comind_private, public")


@pytest.mark.parametrize("is_large", [False, True])
def test_recall_is_the_same_from_loose_postings_batches_and_lists(db, admin, is_large):
    def answers_of(mind):
        mind.set_profile(
            "p", {"exact_below": 0, "postings_budget": 100, "candidates": 20} if is_large else {"bm25_b": 0.5}
        )
        return answers(mind, profile="p")

    singly, in_bulk, stored = db.tenant("singly"), db.tenant("acme"), memories(300, speaker="Ann")
    for start in range(0, len(stored), 10):
        singly.remember_many(stored[start : start + 10])
    loose = rows(admin, "postings")
    in_bulk.remember_many(stored)
    assert rows(admin, "postings") == loose and rows(admin, "posting_batches") > 0
    expected = answers_of(singly)
    assert all(expected[:3]) and answers_of(in_bulk) == expected

    pack(admin, "singly")
    pack(admin)
    assert rows(admin, "posting_batches") == 0 and rows(admin, "postings") + rows(admin, "posting_lists") < loose / 2
    assert answers_of(singly) == answers_of(in_bulk) == expected


def test_background_jobs_pack_the_postings(db, mind, admin):
    for memory in memories(150):
        mind.remember(**memory)
    loose = rows(admin, "postings")
    db.run_jobs()
    assert rows(admin, "postings") < loose / 2 and rows(admin, "posting_lists") > 0


@pytest.mark.parametrize("seed", range(3))
def test_after_any_changes_the_index_is_what_the_text_gives(db, mind, admin, seed):
    generator, ids = random.Random(seed), []
    # The keys pass the point at which they need another base.
    admin.execute("SELECT setval(pg_get_serial_sequence('memories', 'key'), (1 << 27) * %s - 100)", [seed + 1])
    for step in range(40):
        action = generator.choice(["bulk", "few", "edit", "cool", "forget", "forget", "pack"]) if ids else "bulk"
        if action in ("bulk", "few"):
            new = memories(140 if action == "bulk" else 7, seed=step, context=generator.choice("ab"))
            ids += [memory.id for memory in mind.remember_many(new)]
        elif action == "edit":
            mind.update(generator.choice(ids), sentence(generator))
        elif action == "cool":
            for id in generator.sample(ids, 4):
                mind.set_tier(id, "warm" if mind.get(id).tier == "cold" else "cold")
        elif action == "forget":
            mind.forget([ids.pop(generator.randrange(len(ids))) for _ in range(5)])
        else:
            admin.execute("SELECT comind.fold_counters('acme')")
    assert rows(admin, "posting_lists") > 0
    assert not admin.execute(
        "SELECT FROM posting_lists WHERE entries = '{}' OR entries <> ARRAY(SELECT unnest(entries) ORDER BY 1)"
    ).fetchall()
    found = admin.execute(_POSTINGS).fetchall()
    mind.set_language("english")
    assert found == admin.execute(_POSTINGS).fetchall()

    pack(admin)
    for context in "ab":
        mind.forget(context=context)
    assert [rows(admin, table) for table in ("postings", "posting_batches", "posting_lists")] == [0, 0, 0]


@pytest.mark.parametrize("batch", [10, 300])
def test_an_erasure_finds_the_postings_that_a_job_is_moving(mind, admin, url, batch):
    stored = memories(300)
    first, *_ = [
        memory for start in range(0, 300, batch) for memory in mind.remember_many(stored[start : start + batch])
    ]
    [key] = admin.execute("SELECT key FROM memories WHERE id = %s", [first.id]).fetchone()
    with psycopg.connect(url) as job, ThreadPoolExecutor(1) as pool:
        pack(job)
        erasure = pool.submit(mind.forget, first.id)
        eventually(lambda: admin.execute("SELECT true FROM pg_locks WHERE NOT granted").fetchone())
        job.commit()
        assert erasure.result().erased == [first.id]
    assert rows(admin, "posting_lists") > 0 and key not in {row[2] for row in admin.execute(_POSTINGS)}


def test_an_export_and_a_downgrade_keep_the_packed_words(db, mind, admin, url, empty_url):
    mind.remember_many(memories(300))
    pack(admin)
    mind.remember_many(memories(200, seed=1))
    assert rows(admin, "posting_lists") > 0 and rows(admin, "posting_batches") > 0
    mind.export_tenant(file := io.BytesIO())

    comind_pg.migrate(empty_url)
    with Comind(empty_url, embedder="none", autonomy=False) as other:
        other.tenant("acme").import_tenant(io.BytesIO(file.getvalue()))
        assert answers(other.tenant("acme")) == answers(mind)
    with psycopg.connect(empty_url, autocommit=True) as copy:
        copy.execute("SET search_path = comind_private, public")
        copy.execute("SELECT comind.fold_counters('acme')")
        postings = copy.execute(_POSTINGS).fetchall()
        comind_pg.schema.downgrade(empty_url, to="0001", drop_data=True)
        assert copy.execute(_POSTINGS.split("UNION ALL")[0] + "ORDER BY 1, 2, 3, 4").fetchall() == postings


@pytest.mark.new_database
def test_one_users_recall_reads_no_more_among_ten_times_the_users(db, admin):
    def cost(users):
        mind = db.tenant(f"{users} users")
        stored = memories(3 * users)
        mind.remember_many(memory | {"context": f"users/{n // 3}"} for n, memory in enumerate(stored))
        pack(admin, f"{users} users")
        read = "SELECT pg_stat_get_xact_tuples_returned('postings_pkey'::regclass)"
        admin.execute("VACUUM postings")
        with admin.transaction():
            [before] = admin.execute(read).fetchone()
            assert mind.using(admin).recall("word0 word1 word2", context="users/0")
            return admin.execute(read).fetchone()[0] - before

    assert cost(1500) <= 1.5 * cost(150)


@pytest.mark.new_database
def test_a_recall_reads_no_more_for_ten_times_the_versions_of_a_key(db, admin):
    def cost(versions):
        mind = db.tenant(f"{versions} versions")
        for version in range(versions):
            said = mind.remember(f"My balance is now {version}", at=NOW + timedelta(hours=version))
            mind.conclude("FACT", f"The balance is {version}", sources=said.id, key="balance")
        pack(admin, f"{versions} versions")
        admin.execute("VACUUM ANALYZE")
        assert contents(mind.recall("balance"))[0] == f"The balance is {versions - 1}"
        return min(buffers(admin, mind, lambda mind: mind.recall("balance")) for _ in range(2))

    assert cost(600) <= 1.5 * cost(60)


def best_within_a_small_budget(mind, query):
    mind.set_profile("small budget", {"exact_below": 0, "postings_budget": 100, "candidates": 20})
    return mind.recall(query, profile="small budget", now=NOW)[0].content


def notes(text, count):
    return [{"content": f"{text} n{n}", "at": NOW} for n in range(count)]


def test_common_terms_count_for_all_that_a_rare_one_finds(mind):
    # By the rare term alone it is the worst match, being the longest.
    wanted = "quokka beside a harbour, a lantern and some rope"
    mind.remember(wanted, at=NOW)
    mind.remember_many(notes("quokka", 90) + notes("harbour", 150) + notes("lantern", 150) + notes("chatter", 600))
    assert best_within_a_small_budget(mind, "quokka harbour lantern") == wanted


def test_a_larger_tenant_reads_more_postings(mind, admin):
    wanted = "harbour lantern"
    mind.remember(wanted, at=NOW)
    mind.remember_many(notes("quokka", 30) + notes("harbour", 120) + notes("lantern", 120) + notes("chatter", 2000))
    assert best_within_a_small_budget(mind, "quokka harbour lantern") != wanted
    admin.execute("INSERT INTO corpus_counts (tenant, memories, passages, terms) VALUES ('acme', 0, 1e6, 2e6)")
    assert best_within_a_small_budget(mind, "quokka harbour lantern") == wanted


@pytest.mark.new_database
def test_a_larger_graph_is_searched_more_widely(url, admin):
    with Comind(url, embedder=HashEmbedder(), autonomy=False) as db:
        mind = db.tenant("acme")
        mind.remember_many(memories(1000))
        mind.set_profile("meaning", {"exact_below": 0, "candidates": 20, "words": 0})
        admin.execute("UPDATE vectors SET graph = graph_for(dimensions)")
        admin.execute("INSERT INTO large_shelves SELECT DISTINCT tenant, shelf, 0 FROM vectors")
        admin.execute("VACUUM ANALYZE")

        def cost(vectors):
            admin.execute("UPDATE large_shelves SET vectors = %s", [vectors])
            return min(buffers(admin, mind, lambda mind: mind.recall("word1", profile="meaning")) for _ in range(2))

        assert cost(100_000_000) > 1.2 * cost(100_000)
