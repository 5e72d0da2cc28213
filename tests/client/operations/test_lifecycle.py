"""Use, decay and tiers."""

import math
from datetime import UTC, datetime, timedelta

import psycopg
import pytest

from comind_pg import Comind, InvalidInputError, NotFoundError
from tests.support.helpers import at_once, contents, day, ids

THEN = day("2024-01-01")


def in_days(days):
    return datetime.now(UTC) + timedelta(days=days)


def test_use_adds_to_two_capped_scores_of_which_one_fades(mind):
    memory = mind.remember("note")

    def scores(days=0):
        usage = mind.usage_of(memory.id, now=THEN + timedelta(days=days))
        return pytest.approx((usage.access, usage.consolidation))

    assert scores() == (0, 0.3)
    mind.reinforce([memory.id], at=THEN)
    assert scores() == (0.1, 0.35)
    mind.reinforce(memory.id, at=THEN, strength=0.5)
    assert scores(days=14) == (0.15 / math.e, 0.375)
    for _ in range(30):
        mind.reinforce([memory.id], at=THEN)
    assert (scores(), scores(days=14)) == ((1, 1), (1 / math.e, 1))


def test_each_use_fades_from_its_own_time_and_none_fades_before_the_last(mind):
    memory = mind.remember("note")
    for days in (14, 0):
        mind.reinforce(memory.id, at=THEN + timedelta(days=days))
    access = [mind.usage_of(memory.id, now=THEN + timedelta(days=days)).access for days in (7, 14, 28)]
    at_last_use = 0.1 + 0.1 / math.e
    assert access == pytest.approx([at_last_use, at_last_use, at_last_use / math.e])


def test_use_breaks_a_tie_but_does_not_beat_the_answer(words_mind):
    used, _, answer = words_mind.remember_many(
        {"content": text, "at": THEN} for text in ["red cup", "red pen", "red car"]
    )
    for _ in range(20):
        words_mind.reinforce([used.id])
    assert (words_mind.recall("red")[0].id, words_mind.recall("red car")[0].id) == (used.id, answer.id)


def test_recall_changes_nothing_and_reinforcing_waits_for_nobody(mind, url):
    memory = mind.remember("note")
    mind.recall("note")
    assert mind.usage_of(memory.id).last_used_at is None
    with psycopg.connect(url) as slow, psycopg.connect(url, options="-c lock_timeout=5s") as quick:
        mind.using(slow).update(memory.id, importance=0.9)
        for connection in (slow, quick):
            for _ in range(6):
                mind.using(connection).reinforce([memory.id])
    assert mind.usage_of(memory.id).consolidation == pytest.approx(0.9)


def test_no_concurrent_use_is_lost_to_folding(mind, admin):
    memory = mind.remember("note")
    at_once(8, lambda index: [mind.reinforce([memory.id], strength=0.1) for _ in range(10)])
    assert mind.usage_of(memory.id).consolidation == pytest.approx(0.7)
    assert admin.execute("SELECT count(*) FROM comind_private.uses").fetchone()[0] < 40


def test_half_lives_are_per_type_and_some_things_never_fade(mind):
    source = mind.remember("said", at=THEN)
    mind.set_tier(mind.remember("thing kept for good", at=THEN).id, "canonical")
    mind.remember("thing: build is at step 10", at=THEN)
    for kind, content in [("CONSTRAINT", "thing: peanut allergy"), ("FACT", "thing known"), ("TASK", "thing to do")]:
        mind.conclude(kind, content, sources=[source.id])
    hits = mind.recall("thing", now=THEN + timedelta(days=365), profile="words_only")
    assert {hit.content: hit.freshness for hit in hits} == pytest.approx(
        {
            "thing kept for good": 1,
            "thing: peanut allergy": 1,
            "thing known": 0.5,
            "thing: build is at step 10": 0.5 ** (365 / 180),
            "thing to do": 0.5 ** (365 / 60),
        }
    )


def test_the_classic_formulas_are_profiles(mind):
    memory = mind.remember("pack the boxes", at=THEN, importance=0.9)
    mind.add_goal("boxes", weight=0.4)
    mind.reinforce([memory.id], at=THEN)
    [blend], [six] = (
        mind.recall("boxes today", now="2024-01-10", profile=name) for name in ("blend_70_30", "six_signal")
    )
    assert blend.score == pytest.approx(0.7 * blend.relevance + 0.3 * blend.freshness)
    shares = {
        "cosine": 0.3,
        "intent": 0.25,
        "importance": 0.15,
        "access": 0.15,
        "freshness": 0.1,
        "consolidation": 0.05,
    }
    assert all(six.signals[name] > 0 for name in shares)
    assert six.score == pytest.approx(sum(share * six.signals[name] for name, share in shares.items()))


def test_only_legal_moves_are_made(mind):
    legal = {"warm": {"hot", "cold", "canonical"}, "hot": {"warm", "canonical"}}
    for start in ("hot", "warm", "cold", "canonical", "ephemeral"):
        for end in {"hot", "warm", "cold", "canonical", "ephemeral"} - {start}:
            memory = mind.remember("note", scratch="s" if start == "ephemeral" else None)
            mind.set_tier(memory.id, start)
            if end in legal.get(start, {"warm"}):
                assert mind.set_tier(memory.id, end).tier == end
            else:
                with pytest.raises(InvalidInputError, match=f"cannot move from {start} to {end}"):
                    mind.set_tier(memory.id, end)
                assert mind.get(memory.id).tier == start
    with pytest.raises(InvalidInputError, match="tier must be one of"):
        mind.set_tier(memory.id, "tepid")


def test_disuse_counts_from_storing_or_use_and_spares_what_must_stay(mind):
    history = mind.remember("imported history", at="1999-01-01")
    used, hot = mind.remember_many([{"content": "used"}, {"content": "hot"}])
    mind.set_tier(hot.id, "hot")
    mind.reinforce([used.id], at=in_days(100))
    for kind, content, key in [
        ("CONSTRAINT", "constraint", None),
        ("FACT", "old fact", "k"),
        ("FACT", "live fact", "k"),
        ("FACT", "loose fact", None),
        ("TASK", "open task", None),
    ]:
        pinned = mind.conclude(kind, content, sources=[history.id], key=key)
    done = mind.close(mind.conclude("TASK", "done task", sources=[history.id]).id)

    assert mind.maintain(now=in_days(179)).cooled == 0
    mind.maintain(now=in_days(181))
    assert set(contents(mind.list_memories(tier="cold"))) == {"imported history", "old fact", "loose fact", "done task"}
    with pytest.raises(InvalidInputError, match="never go cold"):
        mind.set_tier(pinned.id, "cold")
    assert mind.reopen(done.id).tier == "warm"


def test_the_time_to_go_cold_is_a_setting(url):
    with Comind(url, embedder="none", cold_after_days=7) as db:
        db.tenant("t").remember("note")
        assert db.tenant("t").maintain(now=in_days(8)).cooled == 1


def test_cold_is_found_on_request_or_when_nothing_warm_is_relevant(real_mind):
    texts = ["The locker code is 4417", "The spare bicycle is in the shed", "My bicycle has a flat tyre"]
    locker, spare, warm = real_mind.remember_many({"content": text} for text in texts)
    for memory in (locker, spare):
        real_mind.set_tier(memory.id, "cold")
    assert ids(real_mind.recall("bicycle")) == [warm.id]
    assert spare.id in ids(real_mind.recall("bicycle", include_cold=True))
    best = real_mind.recall("what is the locker code?")[0]
    assert (best.id, best.tier) == (locker.id, "cold")
    real_mind.reinforce([spare.id])
    assert set(ids(real_mind.recall("bicycle"))) == {spare.id, warm.id}


def test_an_ephemeral_memory_is_seen_only_in_its_scope_and_expires(mind):
    lasting = mind.remember("plan one", source_id="1")
    draft = mind.remember("plan two", scratch="try", source_id="1")
    guess = mind.conclude("INSIGHT", "a guess", sources=[draft.id])
    assert (draft.tier, guess.scratch, guess.expires_at) == ("ephemeral", "try", draft.expires_at)
    for scratch in (None, "other"):
        assert ids(mind.recall("plan", scratch=scratch)) == ids(mind.list_memories(scratch=scratch)) == [lasting.id]
    assert draft.id in ids(mind.recall("plan", scratch="try"))
    assert ids(mind.recall("plan", scratch="try", now=in_days(2))) == [lasting.id]
    with pytest.raises(InvalidInputError, match="source_id exists"):
        mind.set_tier(draft.id, "warm")

    kept = mind.set_tier(mind.remember("plan three", scratch="try").id, "warm")
    assert mind.maintain(now=in_days(2)).expired == 2
    assert set(ids(mind.recall("plan"))) == {lasting.id, kept.id}
    with pytest.raises(NotFoundError):
        mind.get(draft.id)


def test_saying_an_expired_memory_again_renews_it(mind, admin):
    draft = mind.remember("plan two", scratch="try", source_id="1")
    admin.execute("UPDATE comind_private.memories SET expires_at = '2020-01-01'")
    assert mind.find("1", scratch="try") is None
    mind.remember("plan two", scratch="try", source_id="1")
    assert (mind.maintain().expired, ids(mind.recall("plan", scratch="try"))) == (0, [draft.id])


def test_a_scratch_fact_does_not_supersede_the_real_one(mind):
    source = mind.remember("note")
    real = mind.conclude("FACT", "home is Oslo", sources=[source.id], key="home")
    mind.conclude("FACT", "home is Bergen", sources=[source.id], key="home", scratch="what-if")
    assert ids(mind.recall("home", types=["FACT"])) == [real.id]


def test_one_shared_word_in_the_warm_tier_does_not_hide_a_cold_answer(real_mind):
    texts = ["My passport number is N1234567", "My phone number changed", "I like green tea"]
    passport, *_ = real_mind.remember_many({"content": text, "speaker": "Ann"} for text in texts)
    real_mind.set_tier(passport.id, "cold")
    assert real_mind.recall("What is Ann's passport number?")[0].id == passport.id


def test_a_cold_memory_that_matches_no_better_than_a_warm_one_stays_out(words_mind):
    cold, warm = words_mind.remember_many([{"content": "red bicycle"}, {"content": "blue bicycle"}])
    words_mind.set_tier(cold.id, "cold")
    assert ids(words_mind.recall("bicycle repair shop")) == [warm.id]
