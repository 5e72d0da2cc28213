"""Ageing out: `forget(until=)`, retention policies and expiry. Every model here is scripted."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import psycopg
import pytest

from comind_pg import AsyncComind, Comind, DatabaseError, InvalidInputError, NotFoundError
from comind_pg.client.operations import lifecycle, retention
from comind_pg.testing import HashEmbedder
from comind_pg.tools import search_memory
from tests.support.helpers import columns_holding, contents, ids, notes
from tests.support.turn_helpers import call, critique, proposal

ANN = {"context": "users/ann"}


def in_days(days):
    return datetime.now(UTC) + timedelta(days=days)


def stored(mind):
    return set(ids(mind.list_memories(descendants=True, limit=10_000)))


def say(mind, message, reply="Good to know.", at=None):
    packet = mind.compile_context(message, thread="t", speaker="Ann", **ANN)
    return mind.record_turn(message, reply, packet=packet, at=at).trace


def test_forgetting_an_old_exchange_leaves_the_recent_ones(mind, admin):
    old = say(mind, "Plan a trip to Zanzibar. Never book a ferry.", "Zanzibar it is.", at=in_days(-100))
    recent = [say(mind, f"Is seat {number} free?", f"Seat {number} is free.") for number in range(19)]
    assert "Zanzibar" in recent[0].packet.prompt and "Zanzibar" in recent[-1].packet.anchor.goal

    plan = mind.forget(until=in_days(-90), dry_run=True, **ANN)
    assert columns_holding(admin, "Zanzibar")
    receipt = mind.forget(until=in_days(-90), **ANN)
    assert receipt.erased == [old.input_id, old.response_id] and receipt.id
    assert (plan.erased, plan.derived, plan.traces) == (receipt.erased, receipt.derived, receipt.traces)
    assert columns_holding(admin, "Zanzibar|ferry", regex=True) == set() and mind.verify_audit().ok
    for trace in recent:
        left = mind.trace(trace.id)
        assert (left.is_erased, left.message, left.response) == (False, trace.message, trace.response)
        for before, after in zip(trace.packet.prompt.splitlines(), left.packet.prompt.splitlines(), strict=True):
            assert after == before or "Zanzibar" in before or "ferry" in before


def test_a_newer_reply_stays_though_it_repeats_what_aged_out(mind):
    mind.remember("My locker code is QQ77", at=in_days(-100), thread="t", **ANN)
    reply = say(mind, "What was my locker code?", "It is QQ77.")
    assert mind.forget(until=in_days(-90), **ANN).derived == []
    assert mind.trace(reply.id).response == "It is QQ77."


def test_until_narrows_a_thread_a_context_or_everything(mind, monkeypatch):
    monkeypatch.setattr(lifecycle, "_ERASURE_BATCH", 2)
    places = [ANN | {"thread": "t"}, ANN, {"context": "users/ann/work"}, {"context": "users/ann-marie"}, {}]
    old = [mind.remember("Old", at="2020-01-01", **place).id for place in places]
    new = {mind.remember("New", at="2021-01-01", **place).id for place in places}
    goal = mind.add_goal("Move house", **ANN)
    mind.set_tier(old[1], "hot")
    assert mind.forget(thread="t", until="2021-01-01", **ANN).erased == old[:1]
    assert mind.forget(until="2021-01-01", **ANN).erased == old[1:3]
    assert mind.forget(everything=True, until="2021-01-01").erased == old[3:]
    assert stored(mind) == new and ids(mind.goals(**ANN)) == [goal.id]


@pytest.mark.parametrize(
    ("scope", "problem"),
    [
        ({}, "until narrows a context"),
        ({"context": ""}, "until narrows a context"),
        ({"ids": "00000000-0000-0000-0000-000000000000"}, "until narrows a context"),
        ({"identity": True, **ANN}, "until narrows a context"),
        ({"context": "users/"}, "empty part"),
        ({"reach": "shown", **ANN}, "takes nothing newer"),
    ],
)
def test_until_is_refused_without_a_plain_scope(mind, scope, problem):
    with pytest.raises(InvalidInputError, match=problem):
        mind.forget(until="2021-01-01", **scope)


def test_a_flag_is_not_a_length_of_time(mind):
    with pytest.raises(InvalidInputError, match=r"days.*must be a number, not True"):
        mind.set_retention(True)
    with pytest.raises(InvalidInputError, match=r"wait.*must be a number, not True"):
        mind.forget(wait=True, **ANN)
    assert mind.retention_policies() == []


def test_a_kept_conclusion_rests_on_a_stub_with_no_text(agent, admin):
    mind, _ = agent("Good to know.", critique=critique(proposal("Ann owns a cello", "I own a cello from Cremona")))
    trace = mind.run_agent("I own a cello from Cremona", thread="t", speaker="Ann", **ANN).trace
    [fact] = ids(trace.made)
    marked = {"title": "Cremona", "tags": ["Cremona"], "metadata": {"a": "Cremona"}, "source_uri": "Cremona"}
    note = mind.remember("Cremona, first", source_id="Cremona", **marked, **ANN)
    mind.update(note.id, "Cremona, again")
    mind.link(fact, "derived_from", note.id, quote="Cremona", rationale="It says Cremona")
    mind.link_goal(note.id, mind.add_goal("Play well", **ANN).id, rationale="Cremona")
    mind.set_retention(90, context="users")

    receipt = mind.apply_retention(now=in_days(91))
    assert receipt.stubs == [trace.input_id, note.id] and trace.response_id in receipt.erased
    assert columns_holding(admin, "Cremona") == set() and mind.verify_audit().ok
    assert contents(mind.why(fact).nodes) == ["Ann owns a cello", "", ""]
    assert stored(mind) == {fact} and mind.apply_retention(now=in_days(91)).erased == []
    [hit] = mind.recall("Ann cello", include_cold=True, **ANN)
    assert (hit.id, hit.outdated, hit.stale) == (fact, False, False)
    assert [shown.memory.id for shown in mind.compile_context("My cello?", thread="t", **ANN).shown] == [fact]
    with pytest.raises(InvalidInputError, match="aged out"):
        mind.update(note.id, "Back again")

    assert mind.forget(fact).sources == []
    assert admin.execute("SELECT count(*) FROM comind_private.memories").fetchone() == (0,)


def test_a_stub_is_never_sent_to_an_embedder(mind, url, admin):
    said = mind.remember("I own a cello", at="2020-01-01", **ANN)
    mind.conclude("FACT", "Ann owns a cello", sources=[said.id], at="2022-01-01")
    assert mind.forget(until="2021-01-01", **ANN).stubs == [said.id]
    with Comind(url, embedder=HashEmbedder(8), autonomy=False) as other:
        other.tenant(mind.tenant).reembed()
    assert admin.execute("SELECT count(*) FROM comind_private.vectors WHERE dimensions = 8").fetchone() == (1,)


def test_a_policy_keeps_what_it_is_told_to(mind):
    plain, hot, canonical, source = ids(mind.remember_many(notes(4, **ANN)))
    mind.set_tier(hot, "hot")
    mind.set_tier(canonical, "canonical")
    former = mind.conclude("FACT", "Ann lives in Ghent", sources=[source], key="home", at="2020-01-01").id
    fact = mind.conclude("FACT", "Ann lives in Oslo", sources=[source], key="home").id
    done = mind.close(mind.conclude("TASK", "Pack", sources=[plain]).id).id

    mind.set_retention(1, **ANN)
    assert set(mind.apply_retention(now=in_days(2)).erased) == {plain, source, former, done}
    assert stored(mind) == {hot, canonical, fact}
    mind.set_retention(1, keep=["hot"], **ANN)
    assert mind.maintain(now=in_days(2)).aged == 2 and stored(mind) == {hot}
    with pytest.raises(NotFoundError):
        mind.get(source)


def test_the_deepest_policy_wins_and_a_dry_run_changes_nothing(mind):
    places = ["", "users/ann", "users/bob", "users/bob/work", "users-2"]
    _, ann, bob, work, _ = (mind.remember("A note", context=place).id for place in places)
    mind.set_retention(0.5, context="users")
    mind.set_retention(365, context="users/bob")
    assert [(policy.context, policy.days) for policy in mind.retention_policies()] == [
        ("users", 0.5),
        ("users/bob", 365),
    ]

    trial = {"dry_run": True, "now": in_days(1)}
    assert mind.apply_retention(**trial).erased == [ann]
    assert mind.set_retention(None, context="users/bob", **trial).erased == [bob, work]
    assert mind.set_retention(0.1, context="users/bob/work", **trial).erased == [work]
    assert mind.set_retention(2, context="users", **trial).erased == []
    assert len(stored(mind)) == 5 and len(mind.retention_policies()) == 2

    mind.set_retention(None, context="users")
    assert mind.apply_retention(now=in_days(366)).erased == [bob, work]
    mind.forget(everything=True)
    assert mind.retention_policies() == []


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({"days": 0}, "above 0"),
        ({"days": -1}, "above 0"),
        ({"days": 1, "keep": ["warm"]}, "what to keep"),
        ({"days": 1, "context": "users/"}, "empty part"),
        ({"days": 1, "now": "2030-01-01"}, "for a dry run"),
    ],
)
def test_a_bad_policy_is_refused(mind, arguments, problem):
    with pytest.raises(InvalidInputError, match=problem):
        mind.set_retention(**arguments)


def test_a_fresh_import_gets_the_whole_period_and_then_stays_gone(mind):
    history = [{"content": f"Message {n}", "source_id": n, "at": "2019-01-01", **ANN} for n in "123"]
    first, _, _ = mind.remember_many(history)
    mind.conclude("FACT", "Ann wrote", sources=[first.id])
    ahead = mind.remember("A booking", at=in_days(30), **ANN)
    mind.set_retention(90)
    assert (mind.maintain(now=in_days(89)).aged, mind.maintain(now=in_days(91)).aged) == (0, 3)
    assert {memory.outcome for memory in mind.remember_many(history)} == {"erased"} and ahead.id in stored(mind)


def test_a_summary_goes_with_its_oldest_message_and_is_made_again(client, clock, admin):
    db = client(autonomy=False)
    mind = db.tenant("acme")
    old = mind.remember("We flew to Zanzibar", at="2020-01-01", thread="t", **ANN)
    newer = mind.remember_many(notes(9, thread="t", **ANN))
    summary = mind.conclude("SUMMARY", "We flew to Zanzibar, and took notes", sources=[old.id, *ids(newer)])
    receipt = mind.forget(until="2021-01-01", **ANN)
    assert (receipt.derived, receipt.requeued, receipt.stubs) == ([summary.id], [summary.id], [])
    db.run_jobs()
    [again] = mind.list_memories(types=["SUMMARY"], **ANN)
    assert set(again.sources) <= set(ids(newer)) and columns_holding(admin, "Zanzibar") == set()


def test_the_job_applies_a_policy_in_batches_past_what_it_keeps(client, clock, monkeypatch):
    monkeypatch.setattr(retention, "BATCH", 2)
    db = client(autonomy=False)
    mind = db.tenant("acme")
    for user in range(3):
        mind.remember_many(notes(3, context=f"users/{user}"))
    kept = ids(mind.remember_many(notes(60, at=in_days(-1), context="users/2")))
    for id in kept:
        mind.set_tier(id, "hot")
    mind.set_retention(90, context="users")
    clock.advance(days=89)
    db.run_jobs()
    assert len(stored(mind)) == 69
    clock.advance(days=2)
    db.run_jobs()
    assert stored(mind) == set(kept)
    assert len([event for event in mind.audit_log(limit=1000) if event.action == "age_out"]) >= 5


def test_retention_passes_over_what_an_open_transaction_holds(mind, url):
    held, free = ids(mind.remember_many(notes(2, at="2020-01-01", **ANN)))
    mind.set_retention(1, **ANN)
    with psycopg.connect(url) as connection:
        mind.using(connection).conclude("FACT", "Ann takes notes", sources=[{"id": held, "quote": "note"}])
        assert mind.apply_retention(now=in_days(2)).erased == [free]
        with pytest.raises(DatabaseError, match="open transaction"):
            mind.forget(until="2021-01-01", wait=0, **ANN)
    assert mind.apply_retention(now=in_days(2)).stubs == [held]


def test_an_open_batch_holds_up_no_writer_of_its_context(mind, url):
    mind.remember("An old note", **ANN)
    mind.set_retention(1, **ANN)
    with psycopg.connect(url) as connection:
        assert mind.using(connection).apply_retention(now=in_days(2)).erased
        new = mind.remember("A new note", **ANN)
        mind.conclude("FACT", "Ann takes notes", sources=[new.id])


@pytest.mark.parametrize("is_cited", [False, True])
def test_a_turn_keeps_its_reply_when_a_memory_that_it_was_shown_ages_out(mind, admin, is_cited):
    old = mind.remember("We flew to Zanzibar", at="2020-01-01", thread="t", **ANN)
    if is_cited:
        mind.conclude("FACT", "Ann travels", sources=[old.id], at="2022-01-01")
    packet = mind.compile_context("Hello", thread="t", **ANN)
    mind.forget(until="2021-01-01", **ANN)
    result = mind.record_turn("Hello", "Good morning.", packet=packet)
    assert mind.get(result.trace.response_id).content == "Good morning."
    assert "Zanzibar" in packet.prompt and columns_holding(admin, "Zanzibar") == set()


def test_what_a_running_turn_holds_waits_for_the_next_sweep(agent):
    mind, _ = agent([call("tidy"), "Done."])
    old = mind.remember("We flew to Zanzibar", thread="t", **ANN)
    mind.set_retention(1, **ANN)

    def tidy() -> str:
        """Tidy up."""
        return f"{mind.maintain(now=in_days(2)).aged} went"

    result = mind.run_agent("Tidy up", thread="t", tools=[tidy], **ANN)
    assert (result.status, result.trace.tool_calls[0].result) == ("completed", "0 went")
    assert old.id in mind.apply_retention(now=in_days(2)).erased


def test_an_expired_memory_is_hidden_at_once_and_then_removed(client, admin):
    db = client(autonomy=False)
    mind = db.tenant("acme")
    notice = mind.remember("The lift is broken", source_id="n", thread="t", expires_at=in_days(1), **ANN)
    fact = mind.conclude("FACT", "The lift does not work", sources=[notice.id], key="lift")
    assert mind.set_tier(notice.id, "hot").expires_at == notice.expires_at == fact.expires_at
    assert mind.recall("lift", **ANN) and mind.recall("lift", now=in_days(2), **ANN) == []

    mind.update(notice.id, expires_at=in_days(-1))
    assert mind.recall("lift", **ANN) == [] and stored(mind) == set() and mind.key_history("lift", **ANN) == []
    assert mind.find("n", thread="t", **ANN) is None
    assert mind.compile_context("Is the lift working?", thread="t", **ANN).shown == []
    db.run_jobs()
    assert columns_holding(admin, "lift") == set()
    [again] = mind.remember_many([{"content": "The lift is broken", "source_id": "n", "thread": "t", **ANN}])
    assert (again.outcome, again.expires_at) == ("created", None)


def test_a_conclusion_outlives_an_expiring_source_if_it_has_a_life_of_its_own(mind):
    notice = mind.remember("The lift is broken", expires_at=in_days(1))
    lasting = mind.remember("We have a lift")
    own = mind.conclude("TASK", "Call the engineer", sources=[notice.id], expires_at=in_days(9))
    fact = mind.conclude("FACT", "There is a lift", sources=[notice.id])
    again = mind.conclude("FACT", "There is a lift", sources=[lasting.id])
    assert (again.id, again.expires_at) == (fact.id, None)
    assert mind.maintain(now=in_days(2)).expired == 1
    assert stored(mind) == {lasting.id, own.id, fact.id} and mind.get(notice.id).content == ""


def test_an_expiry_can_be_lifted_but_not_that_of_a_scratch_memory(mind):
    notice = mind.remember("The lift is broken", expires_at=in_days(1))
    fact = mind.conclude("FACT", "The lift does not work", sources=[notice.id])
    assert mind.update(notice.id, expires_at=None).expires_at is mind.get(fact.id).expires_at is None
    with pytest.raises(InvalidInputError, match="must expire"):
        mind.update(mind.remember("A draft", scratch="try").id, expires_at=None)


def test_the_async_client_has_it_all(url):
    async def main():
        async with AsyncComind(url, embedder=HashEmbedder(), autonomy=False) as db:
            mind = db.tenant("acme")
            old, new = [await mind.remember("A note", at=at, **ANN) for at in ("2020-01-01", None)]
            assert (await mind.forget(until="2021-01-01", **ANN)).erased == [old.id]
            await mind.set_retention(1, **ANN)
            assert len(await mind.retention_policies()) == 1
            assert (await mind.apply_retention(now=in_days(2))).erased == [new.id]

    asyncio.run(main())


def test_the_commands(cli, monkeypatch):
    monkeypatch.setenv("COMIND_EMBEDDER", "none")
    place = ["--context", "users/ann"]
    old = cli("remember", "Old", "--at", "2020-01-01", *place).stdout.strip()
    new = cli("remember", "New", *place).stdout.strip()
    cli("remember", "A notice", "--expires-at", "2020-01-01")
    assert json.loads(cli("forget", "--until", "2021-01-01", "--json", *place).stdout)["erased"] == [old]
    assert "Expired: 1." in cli("maintain").stdout

    later = ["--now", in_days(2).isoformat()]
    assert "memories: 1" in cli("retention", "set", "1.5", "--dry-run", *later, *place).stdout
    assert "no retention policy" in cli("retention", "list").stdout
    assert json.loads(cli("retention", "set", "1.5", "--keep", "nothing", "--json", *place).stdout)["days"] == 1.5
    assert cli("retention", "list").stdout == "users/ann: 1.5 days, keeping nothing\n"
    assert json.loads(cli("retention", "apply", "--json", *later).stdout)["erased"] == [new]
    assert "Removed" in cli("retention", "remove", *place).stdout
    assert "no policy of its own" in cli("retention", "remove", *place).stderr


def test_a_stub_keeps_no_doubt(mind, admin):
    doubted = mind.conclude("FACT", "Ann flies", doubt="said at Zanzibar", at="2020-01-01", **ANN)
    mind.conclude("INSIGHT", "Ann travels", sources=doubted.id, at=in_days(0))
    assert doubted.id in mind.forget(until="2021-01-01", **ANN).stubs
    assert columns_holding(admin, "Zanzibar") == set()


def test_a_search_that_found_a_later_passage_loses_its_result(agent, admin):
    mind, _ = agent([call("search_memory", query="locker"), "I have found it."])
    filler = "The weather was mild all week, and nothing much happened.\n\n" * 40
    mind.remember(
        f"{filler}{'Rain fell on the old harbour. ' * 24}\n\nThe locker is ZX91 and it stands by the door.",
        at="2020-01-01",
        **ANN,
    )
    [search] = mind.run_agent("Hello!", tools=[search_memory], **ANN).trace.tool_calls
    assert "ZX91" in search.result
    mind.forget(until="2021-01-01", **ANN)
    assert columns_holding(admin, "ZX91") == set()


def test_a_trace_does_not_take_a_stub_for_a_merged_memory(mind):
    said = mind.remember("I keep bees", at="2020-01-01", **ANN)
    trace = say(mind, "Do I keep bees?")
    mind.conclude("INSIGHT", "Ann is brave", sources=said.id, at=in_days(0))
    mind.forget(until="2021-01-01", **ANN)
    assert mind.trace(trace.id).changes[said.id] == ["retracted"]
