import itertools

import psycopg
import pytest

from comind_pg import InvalidInputError, NotFoundError
from tests.support.helpers import at_once, contents, day, ids

TYPES = ["FACT", "DECISION", "CONSTRAINT", "QUESTION", "TASK", "INSIGHT", "SUMMARY"]


def state(mind, content, at, key="employer", **fields):
    source = mind.remember(f"Update: {content}", at=at, **fields)
    return mind.conclude("FACT", content, sources=[source.id], key=key)


def facts(mind, **filters):
    return [
        (fact.content, str(fact.at.date()), fact.valid_until and str(fact.valid_until.date()), len(fact.sources))
        for fact in mind.list_memories(types=["FACT"], **filters)
    ]


def test_each_type_is_stored_with_its_fields_and_found_by_meaning(real_mind):
    goal = real_mind.add_goal("Keep pets healthy")
    source = real_mind.remember("noted")
    for kind in TYPES:
        link = {"id": goal.id, "strength": 0.6, "rationale": "about the pet"}
        fields = {"title": "Vet", "confidence": 0.7, "tags": ["pets"]}
        made = real_mind.conclude(kind, "The puppy needs a vaccine", sources=[source.id], goals=[link], **fields)
        [hit] = real_mind.recall("dog shots", types=[kind])
        assert (hit.id, hit.type, hit.sources, hit.attribution) == (made.id, kind, [source.id], "inferred")
        assert {name: getattr(hit, name) for name in fields} == fields
        assert [goal.model_dump() for goal in hit.goals] == [link] and hit.signals["cosine"] > 0.3


def test_bad_conclusions_get_a_typed_error_and_change_nothing(db, mind):
    ann = mind.remember("of Ann", context="users/ann")
    bob = mind.remember("of Bob", context="users/bob")
    foreign = db.tenant("other").remember("not ours")
    bobs_goal = mind.add_goal("Bob's", context="users/bob")
    entries = mind.verify_audit().entries
    for arguments, error, cause in [
        ({"type": "RUMOUR"}, InvalidInputError, "type must be one of FACT"),
        ({"type": "OBSERVATION"}, InvalidInputError, "type must be one of"),
        ({"sources": []}, InvalidInputError, "at least one source"),
        ({"sources": [foreign.id]}, NotFoundError, "no memory"),
        ({"context": "users/bob"}, InvalidInputError, "cannot be seen"),
        ({"context": ""}, InvalidInputError, "cannot be seen"),
        ({"sources": [ann.id, bob.id]}, InvalidInputError, "cannot be seen"),
        ({"sources": [{"id": ann.id, "weight": 2}]}, InvalidInputError, "weight must be between"),
        ({"sources": [{"id": ann.id, "quote": "of Eve"}]}, InvalidInputError, "quote is not in the text"),
        ({"sources": [{"id": ann.id, "colour": "red"}]}, InvalidInputError, "must be one of"),
        ({"goals": [bobs_goal.id]}, InvalidInputError, "cannot be seen"),
        ({"confidence": -1}, InvalidInputError, "confidence"),
        ({"key": " "}, InvalidInputError, "key is empty"),
    ]:
        with pytest.raises(error, match=cause):
            mind.conclude(**{"type": "FACT", "content": "x", "sources": [ann.id]} | arguments)
    assert (mind.status().memories, mind.verify_audit().entries) == (2, entries)


def test_the_tables_themselves_refuse_a_conclusion_with_no_source(mind, admin):
    source = mind.remember("seen")
    mind.conclude("FACT", "so", sources=[source.id])
    with pytest.raises(psycopg.errors.CheckViolation):
        admin.execute("UPDATE comind_private.memories SET type = 'FACT' WHERE id = %s", [source.id])
    with pytest.raises(psycopg.errors.ForeignKeyViolation):
        admin.execute("DELETE FROM comind_private.memories WHERE id = %s", [source.id])


def test_a_conclusion_takes_its_deepest_sources_context_and_its_latest_time(mind):
    shared = mind.remember("shared", at="2024-03-01")
    own = mind.remember("own", context="users/ann", at="2024-01-01")
    fact = mind.conclude("FACT", "both", sources=[shared.id, own.id])
    assert (fact.context, fact.at) == ("users/ann", day("2024-03-01"))


def test_saying_it_again_adds_sources_within_one_context(mind):
    one, two = mind.remember_many([{"content": "tea!"}, {"content": "more tea"}])
    first = mind.conclude("FACT", "Ann likes tea", sources=[one.id], confidence=0.6)
    again = mind.conclude("FACT", "ann  likes TEA.", sources=[two.id], confidence=0.9)
    assert (again.id, again.outcome, again.sources, again.confidence) == (first.id, "updated", [one.id, two.id], 0.6)
    assert mind.conclude("FACT", "Ann likes tea", sources=[two.id]).outcome == "unchanged"
    assert mind.conclude("FACT", "Ann likes tea", sources=[two.id], context="other").outcome == "created"
    assert mind.conclude("INSIGHT", "Ann likes tea", sources=[two.id]).outcome == "created"


@pytest.mark.parametrize("key", [None, "ann/drink"])
def test_eight_connections_conclude_one_fact_with_all_the_sources(mind, key):
    sources = mind.remember_many({"content": f"tea {n}", "at": f"2024-01-0{n + 1}"} for n in range(8))
    at_once(8, lambda index: mind.conclude("FACT", "likes tea", sources=[sources[index].id], key=key))
    [fact] = mind.list_memories(types=["FACT"])
    assert (fact.status, fact.sources, fact.at) == ("active", ids(sources), day("2024-01-01"))


def test_racing_rivals_leave_the_latest_one_live(mind):
    at_once(8, lambda index: state(mind, f"Employer {index}", f"2024-01-0{index + 1}"))
    assert [fact[2] for fact in facts(mind)] == [*(f"2024-01-0{n}" for n in range(2, 9)), None]


@pytest.mark.parametrize("order", [1, -1])
def test_the_later_fact_wins_whichever_arrives_first(mind, order):
    for content, at in [("Ann's employer is Acme", "2024-01-10"), ("Ann's employer is Birch", "2024-06-10")][::order]:
        state(mind, content, at)
    now = mind.recall("Ann's employer")
    assert [(hit.content, hit.outdated) for hit in now] == [
        ("Ann's employer is Birch", False),
        ("Update: Ann's employer is Acme", True),
    ]
    [march] = mind.recall("Ann's employer", as_of="2024-03-01")
    assert (march.content, march.valid_until) == ("Ann's employer is Acme", day("2024-06-10"))
    assert march.superseded_at >= march.recorded_at > march.valid_until
    assert [(source.content, march.outdated) for source in march.collapsed] == [("Update: " + march.content, False)]
    assert mind.recall("Ann's employer", as_of="2023-01-01") == []


def test_what_holds_now_outranks_an_outdated_source_that_matches_better(words_mind):
    state(words_mind, "works at Acme", "2024-01-10")
    state(words_mind, "joined Birch", "2024-06-10")
    assert contents(words_mind.recall("Acme")) == ["joined Birch", "Update: works at Acme"]


def test_equal_facts_merge_only_within_one_interval_in_any_order(db):
    said = [("Oslo", "2024-01-01"), ("Oslo", "2024-02-01"), ("Bergen", "2024-03-01"), ("Oslo", "2024-04-01")]
    for number, order in enumerate(itertools.permutations(said)):
        mind = db.tenant(f"t{number}")
        for city, at in order:
            state(mind, city, at)
        assert facts(mind) == [
            ("Oslo", "2024-01-01", "2024-03-01", 2),
            ("Bergen", "2024-03-01", "2024-04-01", 1),
            ("Oslo", "2024-04-01", None, 1),
        ], order
        first, second, third = mind.list_memories(types=["FACT"])
        chain = {(edge.from_id, edge.to_id) for edge in mind.why(second.id).edges if edge.relation == "supersedes"}
        assert chain == {(third.id, second.id), (second.id, first.id)}, order
        assert ids(mind.recall("Oslo", types=["FACT"], profile="vector_only")) == [third.id]


def test_keys_and_outdated_marks_are_per_context(mind):
    shared = mind.remember("the office is in Oslo", at="2024-01-01")
    mind.conclude("FACT", "office: Oslo", sources=[shared.id], key="office", context="ann")
    state(mind, "office: Bergen", "2024-02-01", key="office", context="ann")
    state(mind, "office: Tromsø", "2024-03-01", key="office", context="bob")
    assert [fact[2] for fact in facts(mind, context="ann")] == ["2024-02-01", None]
    for context, is_outdated in [("ann", True), ("bob", False), ("", False)]:
        assert [hit.outdated for hit in mind.recall("Oslo", context=context) if hit.id == shared.id] == [is_outdated]


def test_a_supersession_can_be_undone(mind):
    acme, birch = state(mind, "at Acme", "2024-01-01"), state(mind, "at Birch", "2024-06-01")
    assert ids(mind.undo_supersession(birch.id)) == [acme.id]
    assert (mind.get(acme.id).status, mind.get(birch.id).status) == ("active", "retracted")
    for as_of in (None, "2024-07-01"):
        assert ids(mind.recall("Acme Birch", types=["FACT"], as_of=as_of)) == [acme.id]
    with pytest.raises(InvalidInputError, match="supersedes nothing"):
        mind.undo_supersession(birch.id)


def test_a_conclusion_with_no_key_is_superseded_by_a_link(mind):
    old, new = state(mind, "use MySQL", "2024-01-01", key=None), state(mind, "go Postgres", "2024-02-01", key=None)
    mind.link(new.id, "supersedes", old.id, rationale="licence")
    assert ids(mind.recall("MySQL", profile="words_only")) == [new.id, *old.sources]
    with pytest.raises(InvalidInputError, match="cycle"):
        mind.link(old.id, "supersedes", new.id)
    mind.undo_supersession(new.id)
    assert [mind.get(fact.id).status for fact in (old, new)] == ["active", "active"]


def test_a_closed_task_is_not_the_same_task_when_it_comes_up_again(mind):
    task = mind.conclude("TASK", "Renew the lease", sources=[mind.remember("lease ends").id])
    assert (mind.close(task.id).status, mind.reopen(task.id).status) == ("closed", "active")
    mind.close(task.id)
    assert mind.conclude("TASK", "Renew the lease", sources=[mind.remember("it ends again").id]).id != task.id
    with pytest.raises(InvalidInputError, match="only a TASK or a QUESTION"):
        mind.close(task.sources[0])


def test_sources_collapse_under_their_conclusion_and_their_places_are_refilled(mind):
    sources = mind.remember_many({"content": f"green tea {n}"} for n in range(250))
    fact = mind.conclude("FACT", "green tea", sources=ids(sources))
    mind.remember_many({"content": f"tea leaves were seen in shop number {n}"} for n in range(5))
    first, *rest = mind.recall("green tea", limit=4)
    assert (first.id, len(rest)) == (fact.id, 3) and not set(ids(rest)) & set(ids(sources))
    assert sorted(ids(first.collapsed)) == first.sources == ids(sources)


def test_a_source_stays_when_the_query_is_about_another_part_of_it(real_mind):
    source = real_mind.remember("I moved to Oslo, and by the way I am allergic to peanuts", speaker="Ann")
    fact = real_mind.conclude("FACT", "Ann lives in Oslo", sources=[source.id])
    real_mind.remember("The train is late")
    assert real_mind.recall("any peanut allergies?")[0].id == source.id
    best, *rest = real_mind.recall("where does Ann live?")
    assert (best.id, ids(best.collapsed)) == (fact.id, [source.id]) and source.id not in ids(rest)


def test_nothing_collapses_under_a_conclusion_of_another_context(mind):
    shared = mind.remember("the office is in Oslo")
    fact = mind.conclude("FACT", "office in Oslo", sources=[shared.id], context="ann")
    assert (ids(mind.recall("office", context="ann")), ids(mind.recall("office", context="bob"))) == (
        [fact.id],
        [shared.id],
    )


def test_a_fact_is_not_hidden_under_an_insight_that_matches_less(mind):
    fact = mind.conclude("FACT", "Ann lives in Bergen", sources=[mind.remember("We are in Bergen").id])
    insight = mind.conclude("INSIGHT", "Ann lives on a tight budget", sources=[fact.id])
    assert ids(mind.recall("Ann lives in Bergen")) == [fact.id, insight.id]
    assert ids(mind.recall("Ann's tight budget")) == [insight.id]


def test_a_summary_neither_collapses_nor_displaces_its_sources(mind):
    sources = mind.remember_many({"content": f"the budget was discussed on day {n}"} for n in range(3))
    summary = mind.conclude("SUMMARY", "budget", sources=ids(sources))
    assert sorted(ids(mind.recall("budget", limit=3))) == ids(sources)
    assert ids(mind.recall("budget", limit=4))[3] == summary.id


def test_a_summary_does_not_take_the_place_of_a_match_that_lends(mind):
    said = mind.remember_many({"content": text, "thread": "t"} for text in ("who set the budget this year", "Ann did"))
    mind.conclude("SUMMARY", "budget", sources=ids(said))
    mind.set_profile("default", {"neighbour_seeds": 1})
    assert next(hit for hit in mind.recall("budget") if hit.content == "Ann did").signals["neighbours"] > 0


def test_an_edit_marks_all_that_was_derived_from_it_stale(mind):
    source = mind.remember("rent is 900", source_id="1")
    fact = mind.conclude("FACT", "rent is 900", sources=[source.id])
    insight = mind.conclude("INSIGHT", "living here is cheap", sources=[fact.id])
    mind.remember("rent is 1900", source_id="1")
    assert mind.get(fact.id).stale and mind.get(insight.id).stale
    assert source.id in ids(mind.recall("rent"))
    assert not mind.update(fact.id, "rent is 1900").stale


def test_a_new_key_goes_to_the_equal_conclusion_that_had_none(mind):
    loose = state(mind, "likes tea", "2024-01-01", key=None)
    assert state(mind, "likes tea", "2024-02-01", key="drink").id == loose.id
    state(mind, "likes coffee", "2024-03-01", key="drink")
    assert contents(mind.list_memories(types=["FACT"], status="active")) == ["likes coffee"]


def test_what_was_derived_from_a_superseded_fact_is_outdated_too(words_mind):
    oslo = state(words_mind, "lives in Oslo", "2024-01-01")
    insight = words_mind.conclude("INSIGHT", "walks to the Oslo office", sources=oslo.id)
    bergen = state(words_mind, "lives in Bergen", "2024-06-01")
    first, *rest = words_mind.recall("Oslo office")
    assert first.id == bergen.id and insight.id in ids(rest) and all(hit.outdated for hit in rest)


def test_what_replaces_a_hot_fact_is_hot(mind):
    mind.set_tier(state(mind, "at Acme", "2024-01-01").id, "hot")
    state(mind, "at Birch", "2024-06-01")
    assert contents(mind.list_memories(tier="hot")) == ["at Birch"]


def test_a_fact_is_not_outdated_by_the_fall_of_an_insight_drawn_from_it(words_mind):
    fact = state(words_mind, "Vale has an alibi", "2024-01-01")
    words_mind.conclude("INSIGHT", "Moss did it", sources=fact.id, key="culprit")
    words_mind.conclude("INSIGHT", "Reed did it", sources=words_mind.remember("a confession").id, key="culprit")
    assert [(hit.id, hit.outdated) for hit in words_mind.recall("alibi")] == [(fact.id, False)]


def test_types_are_read_in_any_case_and_recall_refuses_a_status_that_it_never_finds(mind, admin):
    seen = mind.remember("I moved to Oslo")
    admin.execute("SELECT comind.conclude('acme', 'fact', 'Ann lives in Oslo', %s::uuid[])", [[seen.id]])
    assert [hit.type for hit in mind.recall("Oslo", types=["fact"])] == ["FACT"]
    for status in ("superseded", "retracted"):
        with pytest.raises(InvalidInputError, match="list_memories"):
            mind.recall("Oslo", status=status)
