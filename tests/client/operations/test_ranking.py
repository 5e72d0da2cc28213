"""Signals from wording, and updates that no key announces."""

import pytest

from comind_pg import Comind
from tests.support.helpers import contents

NOW = "2025-06-01"


def say(mind, *dated, **fields):
    mind.remember_many({"content": text, "at": at} | fields for at, text in dated)


def first(mind, query, **weights):
    """The best hit by default, or with some weights changed."""
    mind.set_profile("changed", weights)
    return mind.recall(query, now=NOW, profile="changed" if weights else None)[0].content


@pytest.fixture
def lives(real_mind):
    say(real_mind, ("2025-05-01", "I live in Oslo."), ("2025-05-20", "We moved to Bergen last week."), speaker="Ann")
    say(real_mind, ("2025-05-25", "The printer is jammed again."), speaker="Ann")
    say(real_mind, ("2025-05-28", "I moved to Porto."), speaker="Bob")
    return real_mind


def test_an_update_goes_ahead_of_what_it_updates(lives):
    assert first(lives, "Where does Ann live?", version_above=2) == "I live in Oslo."
    update, outdated, *_ = lives.recall("Where does Ann live?", now=NOW)
    assert contents([update, outdated]) == ["We moved to Bergen last week.", "I live in Oslo."]
    assert (update.signals["version"], outdated.signals["version"]) == (1, 0)
    say(lives, ("2025-05-30", "I moved to Tromsø."), ("2025-05-31", "My sister moved to Bristol."), speaker="Ann")
    assert first(lives, "Where does Ann live?") == "I moved to Tromsø."


def test_the_same_words_with_another_value_are_an_update(real_mind):
    say(real_mind, ("2025-04-01", "I play football."), ("2025-04-02", "I play petanque."), speaker="Ann")
    say(real_mind, *(("2025-03-01", text) for text in ("The printer is jammed.", "Lovely weather.")), speaker="Ann")
    assert first(real_mind, "What sport does Ann play?", version_wording=0) == "I play football."
    assert first(real_mind, "What sport does Ann play?") == "I play petanque."


def test_a_question_about_the_past_gets_the_earlier_version(real_mind):
    say(real_mind, ("2024-01-01", "Ann works at Acme."), ("2025-05-01", "Ann works at Birch."))
    assert first(real_mind, "Where did Ann work before?", version_above=2) == "Ann works at Birch."
    assert first(real_mind, "Where did Ann work before?") == "Ann works at Acme."


def test_a_later_memory_on_a_sibling_matter_is_no_update(real_mind):
    asked = {
        "What causes ERR_4417?": "ERR_4417 is caused by a fuse.",
        "Where is the garage key?": "The garage key is in the shed.",
    }
    say(real_mind, *(("2025-04-01", text) for text in asked.values()))
    say(
        real_mind, ("2025-05-01", "ERR_4418 is now caused by a leak."), ("2025-05-01", "The office key is in the safe.")
    )
    assert {query: first(real_mind, query) for query in asked} == asked


@pytest.mark.parametrize(
    ("weight", "query", "better", "worse"),
    [
        ("asking", "pottery class", "The pottery class ran late again.", "The pottery class?"),
        ("about_listener", "pottery class", "My pottery class ran late.", "Your pottery class ran."),
        ("name", "pottery class", "The pottery class is at Kiln Lane.", "The pottery class is at noon."),
        ("tells_time", "When was the pottery class?", "The pottery class ran yesterday.", "The pottery class ran."),
    ],
)
def test_wording_counts(words_mind, weight, query, better, worse):
    words_mind.set_profile("default", {"length": 0})
    say(words_mind, (NOW, better), (NOW, worse), speaker="Ann")
    assert (first(words_mind, query), first(words_mind, query, length=0, **{weight: 0})) == (better, worse)


def test_an_earlier_question_does_not_outrank_its_answer(real_mind):
    seen = real_mind.remember("We have settled in Tromsø", speaker="Ann", at="2024-01-10")
    fact = real_mind.conclude("FACT", "Ann lives in Tromsø", sources=[seen.id], key="ann/home")
    asked = real_mind.remember("Where do I live?", speaker="Ann", at="2024-06-01")
    real_mind.set_profile("without", {"only_asking": 0})
    firsts = [
        real_mind.recall("where does Ann live", profile=name, now="2024-06-02")[0] for name in ("default", "without")
    ]
    assert [hit.id for hit in firsts] == [fact.id, asked.id]


def test_a_threads_best_match_lifts_only_its_own_day(words_mind):
    say(words_mind, ("2025-01-01", "heron and otter"), ("2025-01-01", "heron"), ("2025-03-01", "a heron"), thread="t")
    lift = {hit.content: hit.signals["thread"] for hit in words_mind.recall("heron otter")}
    assert lift["heron and otter"] == lift["heron"] > lift["a heron"]


def test_a_term_in_most_memories_still_finds_them_alone(url):
    with Comind(url, embedder="none") as db:
        mind = db.tenant("t")
        say(mind, *((NOW, f"deploy number {number}") for number in range(150)), (NOW, "otter"))
        assert contents(mind.recall("deploy otter", limit=2))[0] == "otter" and len(mind.recall("deploy otter")) == 10
