"""The benchmarks' arithmetic, their reading of data, and that they can fail. No rival is needed."""

import gzip
import math
import re
from types import SimpleNamespace

import pytest

from benchmarks.embedding import CachingEmbedder
from benchmarks.retrieval import ablations, data
from benchmarks.retrieval.baselines import PlainBM25, PlainVectors
from benchmarks.retrieval.measures import (
    Found,
    estimate,
    has_all_threads,
    ndcg_at,
    recall_at,
    recall_within,
    shows_only_outdated,
)
from benchmarks.retrieval.runs import HEADLINE, Run, top_ten
from benchmarks.retrieval.systems import fill, ours, questions
from benchmarks.retrieval.targets import TARGETS, checks, verdict
from benchmarks.speed.targets import Target, judge
from benchmarks.timing import interleaved
from comind_pg.testing import HashEmbedder
from scripts import ROOT

EXAMPLE = re.search(
    r"### Your own data.*?```json(.*?)```", (ROOT / "docs/reference/benchmarks.md").read_text(), re.DOTALL
)[1]


def ranking(*hits):
    return [Found(frozenset(letters), 10) for letters in hits]


def loaded(tmp_path, text):
    (tmp_path / "data.json").write_text(text)
    return data.load(tmp_path / "data.json")


def test_recall_counts_each_piece_of_evidence_once_up_to_the_depth_or_the_budget():
    evidence, hits = frozenset("abcd"), ranking("x", "a", "a", "bc", "")
    assert [recall_at(depth, evidence, hits) for depth in (1, 2, 3, 4, 50)] == [0, 0.25, 0.25, 0.75, 0.75]
    assert [recall_within(tokens, evidence, hits) for tokens in (19, 20, 39, 40)] == [0, 0.25, 0.25, 0.75]
    assert recall_within(50, evidence, [Found(frozenset("x"), 51), *hits]) == 0


def test_ndcg_discounts_by_place_and_gives_nothing_for_a_repeat():
    assert ndcg_at(10, frozenset("ab"), ranking("b", "a")) == ndcg_at(2, frozenset("abc"), ranking("a", "b")) == 1
    assert ndcg_at(10, frozenset("ab"), ranking("a", "a", "b")) == pytest.approx(1.5 / (1 + 1 / math.log2(3)))
    assert ndcg_at(1, frozenset("a"), ranking("x", "a")) == 0


def test_the_interval_is_that_of_the_normal_approximation():
    assert estimate([0, 1] * 200) == pytest.approx((0.5, 0.451, 0.549), abs=0.005)


def test_the_documented_format_runs_and_a_fact_counts_for_its_sources_but_a_summary_does_not(tmp_path, db):
    conversations = loaded(tmp_path, EXAMPLE).conversations
    source_ids, [asked] = fill(db, conversations, with_facts=True), questions(conversations)
    mind, system = db.tenant(asked.tenant), ours(db, source_ids)
    mind.conclude("SUMMARY", "Ann and a boiler", sources=list(source_ids))
    counted = {hit.type: system.read(asked, hit).ids for hit in system.search(asked, 10)}
    assert (counted["FACT"], counted["SUMMARY"]) == ({"m1"}, set())
    assert top_ten(system, [asked]).headline == 1
    for weights in ablations.WITHOUT.values():
        assert mind.set_profile("ablated", weights) != mind.profile()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            '"evidence": ["m1"]',
            '"evidence": ["m9"]',
            "conversations[0].questions[0].evidence: no memory has the id 'm9'",
        ),
        ('"evidence": ["m1"]', '"evidence": []', "questions[0].evidence: List should have at least 1"),
        ('"sources": ["m1"]', '"sources": [7]', "facts[0].sources: no memory has the id '7'"),
        ('"m2"', '"m1"', "the id 'm1' is used twice"),
        ('"speaker"', '"author"', "memories[0].author: Extra inputs"),
        ("I moved to Oslo", " ", "memories[0].content: must not be blank"),
        ("2024-03-01T09:00:00Z", "last week", "memories[0].at: Input should be a valid datetime"),
        ("]}", "]", "is not JSON"),
        (EXAMPLE, '[{"name": "support"}]', "nor a list in the format of LoCoMo"),
        (EXAMPLE, "[]", "has no question with evidence"),
    ],
    ids=range(10),
)
def test_a_mistake_in_the_data_is_named(tmp_path, old, new, message):
    with pytest.raises(data.DataError, match=re.escape(message)):
        loaded(tmp_path, EXAMPLE.replace(old, new))


def test_sessions_count_once_each_and_an_outdated_message_counts_only_without_its_update():
    threads, hits = {"a": "1", "b": "1", "c": "2", "d": "3"}, ranking("a", "", "b", "c", "d")
    assert [has_all_threads(2, frozenset(wanted), threads, hits) for wanted in ("12", "13")] == [True, False]
    shown = [shows_only_outdated(depth, frozenset("d"), frozenset("b"), hits) for depth in (2, 4, 5)]
    assert shown == [False, True, False]


def test_a_folder_gives_its_public_sets_and_a_file_may_be_compressed(tmp_path):
    (tmp_path / "memora-dev.json.gz").write_bytes(gzip.compress(EXAMPLE.encode()))
    (tmp_path / "notes.json.gz").write_text("plain")
    assert [each.name for each in data.load_all([tmp_path])] == ["Memora"]
    with pytest.raises(data.DataError, match="cannot be read"):
        data.load_all([tmp_path / "notes.json.gz"])


@pytest.mark.parametrize("plain", [PlainBM25(), PlainVectors(HashEmbedder())], ids=type)
def test_a_plain_method_ranks_the_better_match_first(plain):
    texts = ["tea with milk", "green tea", "the boiler"]
    plain.add_many("t", [{"content": text, "source_id": text} for text in texts])
    assert plain.search("t", "green tea", 2) == ["green tea", "tea with milk"]


def test_retrieval_fails_below_a_target_behind_a_rival_or_by_reinforcement():
    def code(ours, rival, replay):
        ours, rival, replay = (Run({HEADLINE: [value]}) for value in (ours, rival, replay))
        return verdict(list(checks(TARGETS["Memora"], [None], ours, others={"rival": rival}, replay=replay)))

    runs = [(0.62, 0.6, 0.615), (0.61, 0.6, 0.61), (0.7, 0.7, 0.7), (0.7, 0.6, 0.68)]
    assert [code(*run) for run in runs] == [0, 1, 1, 1]


def test_speed_fails_on_a_miss_and_names_what_it_did_not_judge(capsys):
    met = [Target("time", "", 3, "at most", 3), Target("size", "", 9, "at most", 3, "needs FULL=1")]
    assert judge(met) == 0
    assert "not judged: needs FULL=1" in capsys.readouterr().out
    for value, bound in [(3.1, "at most"), (2.9, "at least"), (math.nan, "at most")]:
        assert judge([*met, Target("rate", "", value, bound, 3)]) == 1


def test_interleaved_results_keep_the_order_of_their_inputs():
    timed = interleaved({"same": int, "text": str}, range(5))
    assert (timed["same"].results, timed["text"].results) == ([0, 1, 2, 3, 4], [*"01234"])


def test_cached_vectors_come_back_from_disk_for_their_own_model_only(tmp_path):
    def cached(provider):
        return CachingEmbedder(provider, tmp_path / "vectors").embed_documents(["one", "two", "one"])

    first = cached(HashEmbedder(8, "a"))
    assert first[0] == first[2] == pytest.approx(HashEmbedder(8).embed_documents(["one"])[0])
    assert cached(SimpleNamespace(name="a", embed_documents=None)) == first
    assert len(cached(HashEmbedder(4, "b"))[0]) == 4
