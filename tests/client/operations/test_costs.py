"""Every model call is counted and stays counted, and what the critic rejects is kept until it is erased."""

import io
import json

import pytest

from comind_pg import ModelUnavailableError, TurnError
from comind_pg.testing import ScriptedLLM
from tests.support.helpers import columns_holding, notes
from tests.support.turn_helpers import critique, proposal

ANN = {"context": "users/annabel", "thread": "confessions"}


def calls(admin):
    query = "SELECT origin, role, is_ok, tokens FROM comind_analytics.model_calls ORDER BY 1, 2, 3, 4"
    return admin.execute(query).fetchall()


def rejections(admin):
    return [content for [content] in admin.execute("SELECT content FROM comind_analytics.rejections ORDER BY 1")]


def test_background_calls_count_with_those_that_failed(client, clock, admin, cli):
    llm = ScriptedLLM(critique=[ModelUnavailableError("scripted"), "no JSON", "{}"], summary={"summary": "A note"})
    mind = (db := client(llm=llm)).tenant("acme")
    mind.remember_many(notes(10, **ANN))
    for _ in range(3):
        clock.advance(days=1)
        db.run_jobs()
    counted = calls(admin)
    assert [call[:3] for call in counted] == [
        ("distil", "critic", False),
        ("distil", "critic", False),
        ("distil", "critic", True),
        ("summarise", "summary", True),
    ]
    stats, tokens = mind.stats(context=ANN["context"]), sum(call[3] for call in counted)
    assert (stats.turns, stats.tokens, stats.background_tokens, len(llm.calls)) == (0, tokens, tokens, 4) and tokens
    assert sum(day.tokens for day in mind.daily_stats()) == tokens
    assert mind.stats(context="users/bob").tokens == mind.stats(since="2999-01-01").tokens == 0
    assert f"{tokens:,} ({tokens:,} outside turns)" in cli("stats", "--tenant", "acme").stdout


def test_a_call_for_a_compiled_context_counts(client, admin):
    helper = ScriptedLLM(classification={"task_class": "reasoning"})
    mind = client(llm=ScriptedLLM(), helper_llm=helper).tenant("acme")
    mind.within("users/ann").compile_context("The blue one, I suppose")
    assert [call[:2] for call in calls(admin)] == [("compile_context", "classify")]
    assert mind.stats(context="users/ann").tokens > 0


@pytest.mark.parametrize(
    ("scope", "gone", "still_in"),
    [
        (ANN, "confessions", "users/annabel"),
        ({"context": "users/annabel"}, "annabel", "users"),
        ({"context": "users", "until": "2999-01-01"}, "I keep bees", "users/annabel"),
        ({"everything": True}, "users", ""),
    ],
)
def test_the_counts_outlive_an_erasure_and_the_names_do_not(client, clock, admin, scope, gone, still_in):
    mind = (db := client(llm=ScriptedLLM("That sounds lovely."), trace_retention_days=1)).tenant("acme")
    mind.run_agent("I keep bees", **ANN)
    mind.remember("The hive is blue", **ANN)
    mind.remember("The shed is red", context=ANN["context"])
    before = mind.stats().tokens
    clock.advance(days=2)
    assert db.run_jobs().done["archive"]
    counted, stats = calls(admin), mind.stats()
    assert stats.tokens - stats.background_tokens == before and stats.background_tokens
    mind.forget(**scope)
    after = mind.stats(context=still_in)
    assert (calls(admin), after.tokens, after.background_tokens) == (counted, stats.tokens, stats.background_tokens)
    assert columns_holding(admin, gone) == set()


@pytest.mark.parametrize("origin", ["turn", "distil"])
def test_a_call_that_an_erasure_overtakes_counts_without_the_name(client, clock, admin, origin):
    def erase(_):
        mind.forget(context="users/annabel")
        return critique(proposal("Annabel owns a yacht", "I own a yacht"))

    llm = ScriptedLLM("That sounds lovely.", critique=erase)
    mind = (db := client(llm=llm)).tenant("acme")
    if origin == "turn":
        with pytest.raises(TurnError, match="erased while it ran"):
            mind.run_agent("I keep bees", **ANN)
    else:
        mind.remember("I keep bees", **ANN)
        clock.advance(days=1)
        db.run_jobs()
    assert [call[0] for call in calls(admin)] == [origin] * len(llm.calls)
    assert mind.stats().tokens > 0 and columns_holding(admin, "annabel") == set()


@pytest.fixture
def rejected(client, clock):
    """Two messages, and a proposal from each that is rejected for its made-up name."""
    proposals = critique(
        proposal("Zebulon keeps bees", "I keep bees", "n1"), proposal("Quentin has locker ZX91", "a locker", "n2")
    )
    mind = (db := client(llm=ScriptedLLM(critique=proposals))).tenant("acme")
    said = mind.remember_many(
        [{"content": text, "speaker": "Ann", **ANN} for text in ("I keep bees", "I got a locker")]
    )
    clock.advance(days=1)
    db.run_jobs()
    return mind, said


def test_rejections_of_jobs_are_in_the_view_and_the_export(rejected, admin):
    mind, said = rejected
    mind.export_context("users/annabel", file := io.StringIO())
    exported = json.loads(file.getvalue())["rejections"]
    assert [(item["content"], item["source_ids"]) for item in exported] == [
        ("Zebulon keeps bees", [said[0].id]),
        ("Quentin has locker ZX91", [said[1].id]),
    ]
    reasons = admin.execute("SELECT reason FROM comind_analytics.rejections ORDER BY id").fetchall()
    assert [(item["reason"],) for item in exported] == reasons and all(reason for [reason] in reasons)
    assert mind.export_context("users/bob", io.StringIO()).items["rejections"] == 0


def test_a_rejection_goes_with_what_it_cites_or_repeats(rejected, admin):
    mind, said = rejected
    mind.forget(said[0].id, dry_run=True)
    mind.forget(mind.remember("Ann has a blue hive", context="users/annabel").id)
    mind.forget(mind.remember("My code is ZX91", context="users/bob").id)
    assert len(rejections(admin)) == 2
    mind.forget(said[0].id)
    assert (rejections(admin), columns_holding(admin, "Zebulon")) == (["Quentin has locker ZX91"], set())
    mind.forget(mind.remember("My code is ZX91", context="users/annabel").id)
    assert columns_holding(admin, "ZX91|Quentin", regex=True) == set()


@pytest.mark.parametrize("scope", [ANN, {"context": "users"}, {"context": "users", "until": "2999-01-01"}])
def test_a_rejection_goes_with_its_thread_or_context(rejected, admin, scope):
    rejected[0].forget(**scope)
    assert columns_holding(admin, "Zebulon|Quentin", regex=True) == set()


def test_a_turns_rejection_with_no_source_goes_with_its_message(agent, admin):
    mind, _ = agent(critique=critique(proposal("Zebulon owns a yacht", "I own a yacht")))
    trace = mind.run_agent("I keep bees", **ANN).trace
    query = "SELECT turn_id::text, outcome, content, reason FROM comind_analytics.rejections"
    assert admin.execute(query).fetchall() == [
        (trace.id, "rejected", "Zebulon owns a yacht", trace.artifacts[0].rejected)
    ]
    mind.forget(trace.input_id)
    assert columns_holding(admin, "Zebulon") == set()


def test_a_doubtful_conclusion_is_in_the_view(mind, admin):
    said = mind.remember("I may keep bees")
    admin.execute("SELECT comind.conclude('acme', 'FACT', 'Ann keeps bees', %s, doubt => 'it is hedged')", [[said.id]])
    query = "SELECT outcome, content, reason, source_ids::text[] FROM comind_analytics.rejections"
    assert admin.execute(query).fetchall() == [("doubtful", "Ann keeps bees", "it is hedged", [said.id])]


def test_rejections_and_doubts_are_listed_for_a_context_in_pages(rejected):
    mind, said = rejected
    doubted = mind.conclude("FACT", "Ann sells honey", sources=said[0].id, doubt="it is a guess")
    mind.conclude("FACT", "Bob sells wax", context="users/annabelle", doubt="it is a guess")
    first = mind.rejections(context="users/annabel", limit=2)
    rest = mind.rejections(context="users/annabel", before=first[-1].id)
    assert [(each.outcome, each.content) for each in first + rest] == [
        ("doubtful", "Ann sells honey"),
        ("rejected", "Quentin has locker ZX91"),
        ("rejected", "Zebulon keeps bees"),
    ]
    assert (first[0].id, first[0].reason, first[0].source_ids) == (doubted.id, "it is a guess", [said[0].id])
    assert len(mind.rejections()) == 4 and len(mind.within("users/annabelle").rejections()) == 1
