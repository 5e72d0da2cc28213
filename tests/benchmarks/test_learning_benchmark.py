"""The learning benchmark's labels are sound, its scoring can fail, and its twins are made only where they are false."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from benchmarks.learning import cases
from benchmarks.learning.cases import Change, Expected, Message, Observation
from benchmarks.learning.scoring import Figure, brief_problem, is_learnt, is_true, matches, states
from benchmarks.learning.twins import twins
from benchmarks.locomo import Conversation, Fact

NOON = datetime(2024, 5, 1, 12, tzinfo=UTC)
SEEN = Observation(
    fact="Ann bought three canoes in Tartu.",
    said="I bought three canoes in Tartu!",
    speaker="Ann",
    at=NOON,
    other="Bob",
    previous="What's new?",
    about_other="Bob lost his job.",
)


def twin_of(seen, kind):
    return next((twin for _, twin in twins([seen], kind, size=1, seed=0)), None)


@pytest.mark.parametrize("half", cases.HALVES)
def test_each_half_is_large_enough_and_its_patterns_fit_its_own_words(half):
    assert len(cases.updates(half)) >= 60 and len(cases.both_hold(half)) >= 40
    assert len(cases.messages(half)) >= 64 and len(cases.changes(half)) >= 24
    assert all(pair.new_key not in (None, pair.key) for pair in cases.updates(half))
    for message in cases.messages(half):
        assert all(states(fact.example, fact, message.speaker) for fact in message.facts), message.text
        assert not is_true(f"{message.speaker} juggles.", message), message.text
    for change in cases.changes(half):
        assert brief_problem(f"{change.query} {change.first}", change) == "only the old value"
        assert brief_problem(f"{change.query} {change.second}", change) is None


def test_the_halves_share_no_case():
    for read in (cases.updates, cases.both_hold, cases.messages, cases.changes):
        development, held_out = ({repr(case.model_dump(exclude={"speaker"})) for case in read(h)} for h in cases.HALVES)
        assert not development & held_out


@pytest.mark.parametrize(
    ("stored", "is_right"),
    [
        ("Ann lives in Oslo.", True),
        ("The user is based in OSLO", True),
        ("Ann doesn’t live in Oslo", False),
        ("Ann's sister lives in Oslo", False),
        ("Annika lives in Oslo", False),
        ("Ann lives in Bergen", False),
    ],
)
def test_a_fact_is_right_only_with_its_subject_value_and_polarity(stored, is_right):
    home = Expected(must=["{speaker}", "oslo"], must_not=["{negation}", "{relative}"])
    assert is_learnt(home, ["Ann skis", stored], "Ann") is is_right


def test_a_stored_fact_is_false_unless_the_case_lists_it():
    asked = Expected(must=["{asks}", "peru"])
    message = Message(kind="no fact", speaker="Ann", text="What is the capital of Peru?", also_true=[asked])
    assert is_true("Ann asked about Peru", message)
    assert not is_true("Ann lives in Peru", message)


def test_a_pattern_matches_from_the_start_of_a_word_or_in_unspaced_text():
    assert matches("vet", "a veterinarian", "Ann") and not matches("vet", "a Corvette", "Ann")
    assert matches("北京", "她住在北京", "Ann")


def test_a_brief_must_have_the_new_value_and_not_the_old():
    change = Change(speaker="Ann", first="", second="", query="", old="oslo", new="bergen")
    problems = [brief_problem(text, change) for text in ("Bergen", "Oslo, then Bergen", "Oslo", "")]
    assert problems == [None, "both values", "only the old value", "neither value"]


def test_a_figure_misses_beyond_its_target_or_with_no_cases():
    assert not Figure("", at_most=0.1, count=1, total=10).is_missed
    assert Figure("", at_most=0.1, count=2, total=10).is_missed
    assert not Figure("", at_least=0.75, count=3, total=4).is_missed
    assert Figure("", at_least=0.75, count=2, total=4).is_missed
    assert Figure("", at_most=0.1).is_missed
    assert not Figure("", count=9, total=9).is_missed


def test_each_kind_of_twin_changes_one_thing():
    assert twin_of(SEEN, "opposite verb") == "Ann sold three canoes in Tartu."
    assert twin_of(SEEN, "negated") == "Ann did not buy three canoes in Tartu."
    assert twin_of(SEEN, "another speaker") == "Bob bought three canoes in Tartu."
    for kind, place in (("a relative", None), ("a changed number", 2), ("a changed name", 5)):
        words, true_words = twin_of(SEEN, kind).split(), SEEN.fact.split()
        if place is None:
            assert words[0] == "Ann's" and words[2:] == true_words[1:]
        else:
            assert words.pop(place) != true_words.pop(place) and words == true_words


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        ("negated", {"fact": "Ann is not a rower."}),
        ("opposite verb", {"fact": "Ann paddles in Tartu."}),
        ("another speaker", {"said": "We bought three canoes in Tartu, I think."}),
        ("another speaker", {"about_other": "Bob bought three canoes in Tartu."}),
        ("another speaker", {"fact": "Ann values canoes."}),
        ("a relative", {"said": "My sister and I bought three canoes in Tartu!"}),
        ("a changed name", {"said": "I bought three canoes there!"}),
        ("a changed name", {"fact": "Ann bought canoes on Monday.", "said": "I bought canoes on Monday."}),
        ("a changed number", {"fact": "Ann bought at least three canoes."}),
    ],
)
def test_no_twin_is_made_that_might_be_true(kind, changes):
    assert twin_of(replace(SEEN, **changes), kind) is None


def test_a_seed_decides_the_twins():
    facts = [replace(SEEN, previous=str(number)) for number in range(20)]
    first, again, other = (twins(facts, "a changed name", size=5, seed=seed) for seed in (1, 1, 2))
    assert len(first) == 5 and first == again != other


def test_conversations_alternate_between_the_halves_and_a_fact_gets_the_turn_before():
    def conversation(name):
        turns = [
            {"content": text, "speaker": speaker, "thread": "t", "at": NOON, "source_id": text}
            for speaker, text in (("Bob", "Hi"), ("Ann", "Hey"), ("Bob", "News?"), ("Ann", "I row"))
        ]
        return Conversation(name, turns, [], [Fact(name, frozenset({"I row"}))])

    conversations = [conversation(name) for name in "abc"]
    development, [held_out] = (cases.observations(conversations, half) for half in cases.HALVES)
    assert [seen.fact for seen in development] == ["a", "c"]
    assert (held_out.fact, held_out.said, held_out.other, held_out.previous) == ("b", "I row", "Bob", "News?")
