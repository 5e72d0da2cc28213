"""The generated set is repeatable, its labels are sound, and its judge can fail."""

import pytest

from benchmarks.generated.scoring import is_first, is_passed
from benchmarks.generated.worlds import IDENTIFIER, KINDS, NEWER, NOW, PAST, STANDING, Question, generate


def labelled(seed, *kinds):
    for world in generate(seed):
        memories = {memory["source_id"]: memory for memory in world.memories}
        assert len(memories) == len(world.memories)
        for question in world.questions:
            if question.kind in kinds:
                yield question, memories[question.wanted], [memories[id] for id in question.rivals]


def test_a_seed_decides_the_set():
    assert generate(2) == generate(2) != generate(4)


def test_odd_seeds_share_no_statement_or_question_with_even_ones():
    def texts(seed):
        return {text for q, wanted, _ in labelled(seed, NEWER, PAST, STANDING) for text in (q.text, wanted["content"])}

    assert texts(0) & texts(2)
    assert not texts(0) & texts(1)


@pytest.mark.parametrize("seed", [0, 1])
def test_labels_agree_with_the_memories(seed):
    cases = list(labelled(seed, *KINDS))
    assert {question.kind for question, _, _ in cases} == set(KINDS)
    for question, wanted, rivals in cases:
        assert rivals
        assert wanted["at"] < NOW
        assert "{" not in question.text + wanted["content"]
        assert all(rival["content"] != wanted["content"] for rival in rivals)
        if question.kind in (NEWER, PAST, STANDING):
            assert (wanted["at"] > rivals[0]["at"]) == (question.kind == NEWER)
        if question.kind == IDENTIFIER:
            [name] = [word.rstrip("?") for word in question.text.split() if any(map(str.isdigit, word))]
            holders = [m for m in (wanted, *rivals) if name in [word.rstrip(".,") for word in m["content"].split()]]
            assert holders == [wanted]


def test_an_update_arrives_before_its_statement_about_half_the_time():
    early = []
    for world in generate(0):
        arrivals = [memory["source_id"] for memory in world.memories]
        early += [arrivals.index(q.wanted) < arrivals.index(q.rivals[0]) for q in world.questions if q.kind == NEWER]
    assert 0.35 < sum(early) / len(early) < 0.65


@pytest.mark.parametrize(
    ("found", "passed", "first"),
    [(["x", "new", "old"], True, False), (["new"], True, True), (["old", "new"], False, False), ([], False, False)],
)
def test_the_wanted_memory_must_be_found_and_ahead(found, passed, first):
    question = Question(NEWER, "Where?", "new", ("old",))
    assert (is_passed(question, found), is_first(question, found)) == (passed, first)
