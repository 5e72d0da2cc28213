"""Signals from wording, from who spoke, and from length."""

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


def talk(mind, *exchanges, **fields):
    for number, exchange in enumerate(exchanges):
        mind.remember_many(
            {"content": text, "role": role, "thread": f"t{number}", "at": NOW} | fields
            for role, text in zip(("user", "assistant"), exchange, strict=True)
        )


@pytest.fixture
def cyclist(real_mind):
    talk(
        real_mind,
        ("I commute on a folding bike, a red Brompton.", "Lovely."),
        ("Any tips for winter?", "Which bike you ride matters: choose wide tyres for snow."),
    )
    return real_mind


@pytest.mark.parametrize("query", ["Which bike do I ride?", "Can you tell me which bike I ride?"])
def test_what_the_user_said_outranks_the_assistants_answer(cyclist, query):
    assert first(cyclist, query, assistant=0).startswith("Which bike you ride")
    assert "Brompton" in first(cyclist, query)


@pytest.mark.parametrize(
    "query",
    ["Which bike did you say to ride?", "The bike you recommended to ride", "What was your advice on a bike to ride?"],
)
def test_a_question_about_what_the_assistant_said_finds_its_answer(cyclist, query):
    best = cyclist.recall(query, now=NOW)[0]
    assert best.content.startswith("Which bike you ride") and best.signals["role"] > 1


@pytest.mark.parametrize("query", ["Mary Beard", "Who wrote SPQR?"])
def test_what_only_the_assistant_has_spoken_of_is_not_discounted(real_mind, query):
    messages = [
        ("user", "Can you recommend a book on Roman history?"),
        ("assistant", "SPQR by Mary Beard is the best start."),
        ("user", "I drive a 2014 Skoda Octavia and the brakes squeal."),
    ]
    real_mind.add_messages([{"role": role, "content": text} for role, text in messages], context="u", thread="t")
    assert "SPQR" in real_mind.recall(query, context="u")[0].content


def test_a_reply_lends_to_its_request_and_not_to_the_next(words_mind):
    messages = [("user", "Go on."), ("assistant", "Herons nest in trees."), ("user", "Now a poem.")]
    words_mind.remember_many({"content": text, "role": role, "thread": "t"} for role, text in messages)
    lent = {hit.content: hit.signals["neighbours"] for hit in words_mind.recall("herons")}
    assert lent["Go on."] > lent.get("Now a poem.", 0)


def test_a_long_memory_pays_for_its_many_passages(words_mind):
    filler = " ".join(f"Paragraph {number} is about nothing much." for number in range(200))
    long = f"{filler}\n\nThe heron saw a heron."
    say(words_mind, (NOW, long), (NOW, "A heron stood in the reeds."))
    assert (first(words_mind, "heron", length=0), first(words_mind, "heron", length=0, passages=0)) == (
        "A heron stood in the reeds.",
        long,
    )


def test_the_weights_of_the_released_update_guess_can_still_be_set(words_mind):
    words_mind.remember("I live in Oslo.")
    assert words_mind.set_profile("default", {"version_above": 2})["version_above"] == 2
    assert words_mind.recall("Oslo")[0].signals["version"] == 0


@pytest.mark.parametrize(
    ("weight", "query", "better", "worse"),
    [
        ("asking", "pottery class", "The pottery class ran late.", "The pottery class ran?"),
        ("about_listener", "pottery class", "My pottery class ran late.", "Your pottery class ran."),
        ("name", "pottery class", "The pottery class is at Kiln Lane.", "The pottery class is at noon."),
        ("tells_time", "When was the pottery class?", "The pottery class ran yesterday.", "The pottery class ran."),
        ("event", "pottery class", "The pottery class ran yesterday.", "The pottery class ran."),
        ("tells_number", "How many pottery classes?", "Pottery classes: six so far.", "Pottery classes."),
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
