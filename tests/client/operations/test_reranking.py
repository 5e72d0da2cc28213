"""The rerankers here are scripted, but for the one test of the real model, which needs the rerank extra."""

import asyncio
import sys
import threading
from types import SimpleNamespace

import pytest

from comind_pg import AsyncComind, ConfigurationError, InvalidInputError, check_config
from comind_pg.providers import circuit_breaker
from comind_pg.testing import HashEmbedder, ScriptedLLM
from tests.support.helpers import day, ids

PARCELS = [{"content": f"The parcel went to depot n{number}", "at": day("2024-01-01")} for number in range(25)]


def scripted(score):
    return SimpleNamespace(score=score)


def liking(wanted):
    return scripted(lambda query, texts: [float(wanted(text)) for text in texts])


def test_it_lifts_a_hit_from_past_the_limit_and_scores_keep_their_scale(client):
    plain = client().tenant("acme")
    plain.remember_many(PARCELS)
    usual = plain.recall("parcel", limit=25, now="2024-01-02")
    liked, unread = usual[15], usual[22]
    mind = client(reranker=liking(lambda text: text in (liked.content, unread.content)), llm=ScriptedLLM()).tenant(
        "acme"
    )

    hits = mind.recall("parcel", limit=25, now="2024-01-02")
    assert ids(hits) == ids([liked, *usual[:15], *usual[16:]])
    assert [hit.score for hit in hits] == [hit.score for hit in usual]
    assert hits[0].signals == liked.signals | {"rerank": 1, "score_before_rerank": liked.score}
    assert mind.recall("parcel", limit=2, now="2024-01-02") == hits[:2]
    assert mind.recall("parcel", limit=25, now="2024-01-02", rerank=False) == usual
    prompt = mind.compile_context("parcel", at="2024-01-02").prompt
    assert prompt.index(liked.content) == prompt.index("The parcel")
    with pytest.raises(InvalidInputError, match="limit"):
        mind.recall("parcel", limit=0)


def test_it_cannot_undo_the_orders_that_recall_promises(client):
    mind = client(reranker=liking(lambda text: "Oslo" in text)).tenant("acme")
    old = mind.remember("Ann lives in Oslo", at="2024-01-01")
    new = mind.remember("Ann lives in Bergen", at="2024-02-01")
    mind.conclude("FACT", "Ann lives in Oslo", sources=[old.id], key="home")
    fact = mind.conclude("FACT", "Ann lives in Bergen", sources=[new.id], key="home")
    summary = mind.conclude("SUMMARY", "Ann lives in Oslo, then Bergen", sources=[new.id])
    first, *rest = mind.recall("Ann lives", now="2024-02-02")
    assert (first.id, first.signals["rerank"], {*ids(rest)}) == (fact.id, 0, {old.id, summary.id})

    mind = client(reranker=liking(lambda text: "Oslo" in text), embedder="none").tenant("vague")
    mind.remember_many([{"content": "pack boxes"}, {"content": "boxes from Oslo"}])
    mind.add_goal("pack boxes")
    assert [hit.signals["rerank"] for hit in mind.recall("what next?")] == [0, 1]


def test_a_failure_warns_and_gives_the_usual_hits_and_a_slow_one_earns_a_rest(client, caplog, monkeypatch):
    replies = [[1.0], [float("nan")] * 3, None]
    # The last of them takes ten seconds.
    monkeypatch.setattr(circuit_breaker, "time", SimpleNamespace(monotonic=lambda: 0 if replies else 10))
    mind = client(reranker=scripted(lambda query, texts: replies.pop(0))).tenant("acme")
    mind.remember_many(PARCELS[:3])
    usual = mind.recall("parcel", limit=2, now="2024-01-02", rerank=False)
    for cause in ("1 scores came back for 3", "NaN", "TypeError", "down a moment ago"):
        assert mind.recall("parcel", limit=2, now="2024-01-02") == usual
        assert cause in caplog.messages[-1]


def test_it_runs_off_the_event_loop_with_no_connection_held(url):
    async def scenario():
        loop, loop_thread = asyncio.get_running_loop(), threading.current_thread()

        def score(query, texts):
            assert threading.current_thread() is not loop_thread
            # It needs both the loop and the pool's only connection.
            asyncio.run_coroutine_threadsafe(mind.status(), loop).result(30)
            return range(len(texts))

        async with AsyncComind(url, embedder=HashEmbedder(), reranker=scripted(score), pool_size=1) as db:
            mind = db.tenant("acme")
            await mind.remember_many(PARCELS[:2])
            return await mind.recall("parcel")

    assert {hit.signals["rerank"] for hit in asyncio.run(scenario())} == {0, 1}


@pytest.mark.parametrize(
    ("setting", "message"),
    [("local", r"pip install 'comind-pg\[rerank\]'"), ("yes", "COMIND_RERANKER is one of")],
)
def test_a_setting_that_cannot_work_says_why(monkeypatch, setting, message):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.setenv("COMIND_RERANKER", setting)
    with pytest.raises(ConfigurationError, match=message):
        check_config()


def test_the_cross_encoder_gives_the_scores_of_its_model_card():
    pytest.importorskip("onnx", reason="needs the rerank extra")
    from comind_pg.providers import CrossEncoderReranker

    texts = [
        "Berlin had a population of 3,520,031 registered inhabitants in an area of 891.82 square kilometers.",
        "Berlin is well known for its museums.",
        "Longer than the model reads. " * 200,
    ]
    scores = CrossEncoderReranker().score("How many people live in Berlin?", texts)
    assert scores[:2] == pytest.approx([8.607138, -4.320078], abs=1e-3)
    assert scores[2] < scores[1]
