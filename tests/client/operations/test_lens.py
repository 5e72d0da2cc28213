import pytest

from comind_pg import Comind, InvalidInputError
from comind_pg.testing import HashEmbedder
from tests.support.helpers import WatchedEmbedder, contents, ids

NOTES = [
    "The movers arrive on Saturday with boxes",
    "My sourdough starter needs feeding twice a day",
    "See you next week",
    "The wifi password is on the router",
    "Long runs should stay at an easy pace before the race",
    "The dentist is on Harbour Street",
]


@pytest.fixture
def notes(real_mind):
    return real_mind.remember_many({"content": note, "at": "2024-01-01"} for note in NOTES)


def test_a_vague_query_follows_the_goal_and_completing_it_changes_the_ranking(real_mind, notes):
    move = real_mind.add_goal("Organise moving house", weight=0.9)
    real_mind.add_goal("Train for the marathon", weight=0.4)
    for query in ("what next?", "What should I focus on today?"):
        assert ids(real_mind.recall(query, limit=2)) == [notes[0].id, notes[4].id]
    real_mind.update_goal(move.id, status="completed")
    assert real_mind.recall("what next?")[0].id == notes[4].id


def test_a_precise_question_still_gets_its_answer_first(real_mind, notes):
    real_mind.add_goal("Book the movers and their boxes", weight=1)
    for query, answer in [("What is the wifi password?", 3), ("where do I get my teeth checked?", 5), ("bread", 1)]:
        assert real_mind.recall(query)[0].id == notes[answer].id, query


def test_the_lens_breaks_a_tie_between_equal_answers(words_mind):
    served = words_mind.remember("call the plumber", at="2024-01-01")
    words_mind.remember("call the florist", at="2024-01-02")
    words_mind.set_identity(watch_words=["plumbers"])
    assert words_mind.recall("call")[0].id == served.id


def test_the_lens_brings_in_what_the_query_would_never_reach(real_mind, notes):
    real_mind.remember_many({"content": f"What comes next is item {n}"} for n in range(150))
    assert notes[0].id not in ids(real_mind.recall("what next?", limit=100))
    real_mind.add_goal("Organise moving house")
    assert real_mind.recall("what next?")[0].id == notes[0].id


def test_each_part_of_the_lens_has_its_pull(words_mind):
    words_mind.remember_many(
        {"content": word} for word in ["gardens", "budgets", "honesty", "leaks", "sailing", "other"]
    )
    words_mind.add_goal("gardening", weight=0.8)
    words_mind.set_identity(directives=["budgeting"], values=["honesty"], watch_words=["leak"], intent="sail")
    assert [(hit.content, round(hit.signals["intent"], 6)) for hit in words_mind.recall("what now?")] == [
        ("gardens", 1.2),
        ("budgets", 0.9),
        ("honesty", 0.7),
        ("leaks", 0.6),
        ("sailing", 0.5),
    ]


def test_a_goal_link_serves_the_goal_whatever_the_words(words_mind):
    goal = words_mind.add_goal("Plan the move", weight=1)
    memory = words_mind.remember("Ask Uncle Tor")
    words_mind.link_goal(memory.id, goal.id, strength=0.5, rationale="he has a van")
    assert [hit.signals["intent"] for hit in words_mind.recall("what next?")] == [0.75]


def test_a_goal_steers_its_context_and_below_while_it_and_its_parents_are_active(words_mind):
    words_mind.remember_many([{"content": "boxes"}, {"content": "piano"}])
    parent = words_mind.add_goal("relocate", context="ann")
    child = words_mind.add_goal("pack boxes", context="ann", parent=parent.id)

    def found(context):
        return contents(words_mind.recall("what next?", context=context))

    assert (found("ann/home"), found("bob"), found("")) == (["boxes"], [], [])
    words_mind.update_goal(parent.id, status="paused")
    assert (found("ann"), [goal.steering for goal in words_mind.goals("ann", status="active")]) == ([], [False])
    words_mind.update_goal(child.id, detach=True, text="tune the piano")
    assert found("ann") == ["piano"]


def test_saying_a_fact_again_keeps_the_details_of_its_goal_link(mind):
    goal, seen = mind.add_goal("Move"), mind.remember("We sold the house")
    fact = mind.conclude("FACT", "The house is sold", sources=[seen.id])
    linked = mind.link_goal(fact.id, goal.id, strength=0.3, rationale="It pays for the move")
    again = mind.conclude("FACT", "The house is sold", sources=[seen.id], goals=[goal.id])
    assert (again.outcome, again.goals, linked.goals[0].strength) == ("unchanged", linked.goals, 0.3)


def test_bad_goals_are_refused(mind):
    parent = mind.add_goal("parent", context="ann")
    child = mind.add_goal("child", context="ann", parent=parent.id)
    for attempt, cause in [
        (lambda: mind.add_goal("x", weight=1.5), "weight must be between 0 and 1"),
        (lambda: mind.add_goal(" "), "goal is empty"),
        (lambda: mind.add_goal("x", context="bob", parent=parent.id), "cannot be seen"),
        (lambda: mind.update_goal(parent.id, status="done"), "status must be one of active"),
        (lambda: mind.update_goal(parent.id, parent=child.id), "cycle"),
        (lambda: mind.update_goal(child.id, parent=parent.id, detach=True), "not both"),
    ]:
        with pytest.raises(InvalidInputError, match=cause):
            attempt()
    assert mind.goals("ann") == [parent, child]


def test_an_identity_is_inherited_versioned_and_audited(mind):
    mind.set_identity(intent="Help", description="A helper", values=["honesty"], constraints=["No refunds"])
    mind.set_identity(context="ann", intent="Help Ann", values=["brevity", "honesty"], assumptions=["In Norway"])
    mind.set_identity(context="ann", assumptions=[])
    mind.set_identity(context="ann", assumptions=[])
    deep = mind.identity("ann/work")
    assert (deep.intent, deep.description, deep.values) == ("Help Ann", "A helper", ["honesty", "brevity"])
    assert (deep.constraints, deep.assumptions, mind.identity("bob").values) == (["No refunds"], [], ["honesty"])
    assert [(old.version, old.assumptions) for old in mind.identity_history("ann")] == [(1, ["In Norway"]), (2, [])]
    mind.seal_audit()
    assert [entry.action for entry in mind.audit_log()].count("set_identity") == 3


def test_a_removed_or_replaced_part_stops_pulling(words_mind):
    words_mind.remember_many([{"content": "leak"}, {"content": "sail"}, {"content": "row"}])
    words_mind.set_identity(watch_words=["leak"], intent="sail")
    words_mind.set_identity(watch_words=[])
    words_mind.set_identity(context="ann", intent="row")
    assert contents(words_mind.recall("what next?", context="ann")) == ["row"]


def test_the_lens_is_embedded_after_an_outage_and_moves_with_the_model(url, admin):
    embedder = WatchedEmbedder()
    with Comind(url, embedder=embedder) as db:
        embedder.is_down = True
        db.tenant("t").add_goal("Plan the move")
        embedder.is_down = False
        db.tenant("t").remember("hello")
        db.run_jobs()
    sizes = "SELECT dimensions FROM comind_private.cue_vectors"
    assert admin.execute(sizes).fetchall() == [(384,)]
    with Comind(url, embedder=HashEmbedder(64)) as db:
        assert db.tenant("t").reembed() == 2
    assert admin.execute(sizes).fetchall() == [(64,)]


def test_a_closed_task_serves_no_goal(words_mind):
    goal = words_mind.add_goal("Move house")
    task = words_mind.conclude("TASK", "Book the van", sources=words_mind.remember("hm").id, goals=goal.id)
    assert words_mind.recall("what next?")[0].signals["intent"] > 0
    words_mind.close(task.id)
    assert all(hit.signals["intent"] == 0 for hit in words_mind.recall("what next?"))


def test_a_query_that_matches_nothing_is_vague_in_any_language(words_mind):
    served = words_mind.remember("pakk eskene")
    words_mind.add_goal("eskene")
    [hit] = words_mind.recall("hva skjer?")
    assert (hit.id, hit.signals["vagueness"]) == (served.id, 1)


def test_a_weak_match_is_only_partly_vague(words_mind):
    words_mind.remember("the boiler", speaker="Ann")
    words_mind.add_goal("boiler")
    [hit] = words_mind.recall("Ann's violin teacher")
    assert 0 < hit.signals["vagueness"] < 1
