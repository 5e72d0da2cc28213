"""What the client does with an embedder that changes, fails or misbehaves."""

import math
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from comind_pg import Comind, ComindError, EmbedderMismatchError, EmbeddingError
from comind_pg.testing import HashEmbedder
from tests.support.helpers import ScriptedEmbedder, WatchedEmbedder, contents


@pytest.mark.parametrize("dimensions", [1, 100, 1536, 3072])
def test_any_size_up_to_3072_works(url, admin, dimensions):
    with Comind(url, embedder=HashEmbedder(dimensions)) as db:
        db.tenant("t").remember("hello")
        admin.execute("UPDATE comind_private.vectors SET graph = comind_private.graph_for(dimensions)")
        assert db.tenant("t").recall("hello")[0].signals["cosine"] == pytest.approx(1, abs=1e-3)
    stored = admin.execute("SELECT model, dimensions FROM comind_private.vectors").fetchall()
    assert stored == [(HashEmbedder(dimensions).name, dimensions)]


@pytest.mark.parametrize(
    "swapped",
    [HashEmbedder(name="other"), HashEmbedder(64), HashEmbedder(64, name=HashEmbedder().name)],
    ids=["same size", "other size", "same name"],
)
def test_a_swapped_embedder_names_the_command_that_mends_it(mind, url, admin, swapped):
    mind.remember_many({"content": f"note {n}"} for n in range(100))
    with Comind(url, embedder=swapped) as db:
        moved = db.tenant("acme")
        for use in (moved.recall, moved.remember):
            with pytest.raises(EmbedderMismatchError, match="comind-pg reembed --tenant 'acme'"):
                use("note")
        assert moved.reembed() == 100
        assert moved.recall("note 7")[0].signals["cosine"] == pytest.approx(1, abs=1e-3)
        assert moved.reembed() == 0
    assert admin.execute("SELECT count(*) FROM comind_private.vectors").fetchone() == (100,)
    with pytest.raises(EmbedderMismatchError):
        mind.recall("note")


def test_the_old_embedder_serves_until_reembedding_has_caught_up(mind, url):
    mind.remember_many({"content": f"note {n}"} for n in range(100))
    served = []

    def meanwhile(step):
        if step.done == 64 and not served:
            mind.update(mind.list_memories().items[0].id, "edited meanwhile")
            served.append(mind.recall("edited meanwhile")[0].signals["cosine"])

    with Comind(url, embedder=HashEmbedder(64)) as db:
        assert db.tenant("acme").reembed(on_progress=meanwhile) == 101
        served.append(db.tenant("acme").recall("edited meanwhile")[0].signals["cosine"])
    assert served == pytest.approx([1, 1], abs=1e-3)


def test_an_outage_loses_nothing_and_shows_in_status(url, caplog):
    embedder = WatchedEmbedder()
    with Comind(url, embedder=embedder) as db:
        mind = db.tenant("t")
        embedder.is_down = True
        memory = mind.remember("the heron came back")
        assert (memory.embedded, mind.status().unembedded) == (False, 1)
        assert contents(mind.recall("heron")) == ["the heron came back"]
        assert "scripted outage" in caplog.text

        embedder.is_down = False
        assert db.run_jobs().done["embed"] == 1
        assert mind.status().unembedded == 0
        assert mind.recall("heron", profile="vector_only")[0].id == memory.id


@pytest.mark.parametrize(
    ("vector", "cause"),
    [
        ([1, math.nan], "NaN"),
        ([math.inf, 1], "infinity"),
        ([0, 0], "zeros"),
        ([1, 2, 3], "3 dimensions"),
        ("no", "reply"),
    ],
)
def test_a_bad_vector_stores_nothing(url, vector, cause):
    with Comind(url, embedder=ScriptedEmbedder(lambda text: vector if text == "bad" else [1, 1])) as db:
        mind = db.tenant("t")
        mind.remember("first")
        with pytest.raises(ComindError, match=cause):
            mind.remember_many([{"content": "good"}] * 1001 + [{"content": "bad"}])
        with pytest.raises(EmbeddingError, match=cause):
            mind.recall("bad")
        assert mind.status().memories == 1


def test_too_many_dimensions_are_refused(url):
    with Comind(url, embedder=HashEmbedder(3073)) as db, pytest.raises(ComindError, match="limit is 3072"):
        db.tenant("t").remember("hello")


def test_no_connection_is_held_while_the_embedder_works(url):
    entered, release = threading.Semaphore(0), threading.Event()

    def vector_of(text):
        if text == "slow":
            entered.release()
            release.wait(60)
        return [1, 1]

    with Comind(url, embedder=ScriptedEmbedder(vector_of), pool_size=1) as db, ThreadPoolExecutor(4) as pool:
        mind = db.tenant("t")
        mind.remember("quick")
        for _ in range(4):
            pool.submit(mind.remember, "slow")
            assert entered.acquire(timeout=60)
        try:
            assert contents(mind.recall("quick")) == ["quick"]
        finally:
            release.set()


def test_a_confined_backlog_is_not_crowded_out_by_other_contexts(words_mind, admin):
    own = words_mind.remember("I keep bees", context="users/ann")
    words_mind.remember("I keep goats", context="users/bo")
    query = "SELECT id::text FROM comind.embedding_backlog('acme', 'any', \"limit\" => 1, within => 'users/ann')"
    assert admin.execute(query).fetchall() == [(own.id,)]
