"""What consolidation and learning make of memories and traces."""

import re
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from comind_pg import InvalidInputError, ToolError
from comind_pg.testing import ScriptedLLM
from tests.support.helpers import activity, columns_holding, contents, day, events, eventually, notes
from tests.support.turn_helpers import call, critique, prompts, proposal


def finds(*said):
    """A scripted critic that proposes each (claim, quote) whose quote is among the new lines."""

    def reply(prompt):
        found = [(claim, quote, re.search(rf"^\[(n\d+)\].*{quote}", prompt, re.MULTILINE)) for claim, quote in said]
        return critique(*(proposal(claim, quote, line[1]) for claim, quote, line in found if line))

    return reply


@pytest.fixture
def overnight(clock):
    def run(db):
        clock.advance(days=1)
        report = db.run_jobs()
        assert report.failed == {}
        return report

    return run


def of_type(mind, kind, **scope):
    return mind.list_memories(types=[kind], **scope).items


def state(mind, content, **fields):
    place = {name: fields.pop(name) for name in ("context", "thread", "at") if name in fields}
    return mind.conclude("FACT", content, sources=[mind.remember(f"I heard: {content}", **place).id], **fields)


def test_repeats_merge_with_their_sources_within_a_context_only(client, overnight):
    mind = (db := client()).tenant("acme")
    first, second = (
        state(mind, "Ann likes green tea", context="a"),
        state(mind, "Ann likes the green tea.", context="a"),
    )
    sibling = state(mind, "Ann likes the green tea.", context="b")
    overnight(db)
    assert [hit.id for hit in mind.recall("tea", context="a", types=["FACT"])] == [first.id]
    assert set(mind.get(first.id).sources) == {*first.sources, *second.sources}
    assert mind.get(sibling.id).status == "active"
    assert "consolidate" not in overnight(db).done


def test_a_writer_does_not_wait_while_conclusions_are_compared(client, clock, url, admin):
    admin.execute(f"ALTER DATABASE {admin.info.dbname} SET deadlock_timeout = '20s'")
    mind = (db := client(autonomy=False)).tenant("acme")
    kept, repeat = state(mind, "Ann has the key"), state(mind, "Ann has a key")
    db.run_jobs()
    clock.advance(days=1)
    waiting = f"SELECT FROM {activity(admin)} WHERE datname = current_database() AND wait_event = 'relation'"
    with ThreadPoolExecutor() as pool, psycopg.connect(url) as blocker, psycopg.connect(url, autocommit=True) as writer:
        # This holds the job at its search for like conclusions. On Citus a LOCK would not reach the shards.
        blocker.execute("ALTER TABLE comind_private.postings ADD held integer")
        job = pool.submit(db.run_jobs)
        eventually(lambda: admin.execute(waiting).rowcount)
        writer.execute("SET lock_timeout = '50ms'")
        mind.using(writer).update(repeat.id, importance=0.9)
        blocker.rollback()
    assert job.result().failed == {}
    assert (mind.get(repeat.id).status, mind.get(kept.id).importance) == ("retracted", 0.9)


def test_many_changes_are_made_a_few_at_a_time(client, overnight, admin):
    mind = (db := client(autonomy=False)).tenant("acme")
    seen, *_ = mind.remember_many(notes(10, thread="t"))
    for number in range(8):
        mind.conclude("FACT", f"The rent is ${number}", sources=[seen.id])
        for article in ("a", "the"):
            mind.conclude("FACT", f"Ann has {article} key {number}", sources=[seen.id])
    overnight(db)
    batches = [counts for _, counts in events(admin, "consolidate")]
    assert [sum(counts[name] for counts in batches) for name in ("merged", "contradictions")] == [8, 28]
    assert max(counts["merged"] + counts["contradictions"] for counts in batches) <= 5
    assert [len(summary.sources) for summary in of_type(mind, "SUMMARY")] == [10]


def test_merging_respects_time(client, overnight):
    mind = (db := client()).tenant("acme")
    said = {
        "2024-01-01": "Ann lives in Oslo",
        "2024-06-01": "Ann lives in Bergen",
        "2025-01-01": "Ann now lives in Oslo",
    }
    for date, content in said.items():
        state(mind, content, key="ann/home", at=day(date))
    overnight(db)
    for date, content in said.items():
        assert contents(mind.recall("lives", types=["FACT"], as_of=day(date))) == [content]


def test_contradictions_are_flagged_and_only_the_undisputed_is_promoted(client, overnight):
    mind = (db := client()).tenant("acme")
    for thread in "abc":
        tea, oslo = state(mind, "Ann likes tea", thread=thread), state(mind, "Ann lives in Oslo", thread=thread)
    once, bergen = state(mind, "Ann likes chess"), state(mind, "Ann lives in Bergen")
    overnight(db)
    assert [mind.get(fact.id).tier for fact in (tea, oslo, once)] == ["canonical", "warm", "warm"]
    [edge] = [edge for edge in mind.why(oslo.id).edges if edge.relation == "contradicts"]
    assert {edge.from_id, edge.to_id} == {oslo.id, bergen.id}
    state(mind, "Ann does not like tea")
    overnight(db)
    assert mind.get(tea.id).tier == "warm"


def test_with_no_model_it_summarises_and_leaves_the_rest_for_one(client, overnight):
    mind = (db := client()).tenant("acme")
    said = mind.remember_many([{"content": "I keep bees", "thread": "t", "speaker": "Ann"}, *notes(9, thread="t")])
    overnight(db)
    [summary] = of_type(mind, "SUMMARY")
    assert set(summary.sources) == {memory.id for memory in said} and "I keep bees" in summary.content
    assert summary.embedded and mind.recall("bees")[0].id == said[0].id
    assert mind.status().to_distil == 1
    llm = ScriptedLLM(critique=finds(("Ann keeps bees", "I keep bees"), ("Ann owns a yacht", "I keep bees")))
    client(llm=llm).run_jobs()
    assert [(fact.content, fact.sources) for fact in of_type(mind, "FACT")] == [("Ann keeps bees", [said[0].id])]
    overnight(client(llm=llm))
    assert (len(llm.calls), len(of_type(mind, "SUMMARY"))) == (1, 1)


def test_a_summary_does_not_make_messages_look_brief(client, overnight):
    mind = (db := client()).tenant("acme")
    mind.remember_many([{"content": "Bees", "thread": "t"}, *notes(9, thread="t")])

    def length():
        return next(hit.signals["length"] for hit in mind.recall("bees") if hit.content == "Bees")

    before = length()
    overnight(db)
    assert of_type(mind, "SUMMARY") and length() == before < 1


def test_a_model_never_sees_two_siblings_together(client, overnight):
    llm = ScriptedLLM(critique=finds(("Ann keeps bees", "I keep bees")))
    mind = (db := client(llm=llm)).tenant("acme")
    mind.remember("I keep bees", context="users/ann", speaker="Ann")
    mind.remember("I keep goats", context="users/bob", speaker="Bob")
    overnight(db)
    assert sorted(("bees" in seen, "goats" in seen) for seen in prompts(llm, "critique")) == [
        (False, True),
        (True, False),
    ]
    assert [fact.context for fact in of_type(mind, "FACT", context="users/ann")] == ["users/ann"]


def test_a_forgotten_fact_stays_gone(client, overnight):
    """Case 15."""
    mind = (db := client(llm=ScriptedLLM(critique=finds(("Ann is keeping bees", "I keep bees"))))).tenant("acme")
    said = mind.remember("I keep bees", speaker="Ann")
    mind.forget(mind.conclude("FACT", "Ann keeps bees", sources=[said.id]).id)
    overnight(db)
    assert (of_type(mind, "FACT"), mind.status().to_distil) == ([], 0)


def test_what_an_erasure_took_is_derived_again_from_what_is_left(client, overnight, admin):
    mind = (db := client()).tenant("acme")
    secret, *others = mind.remember_many([{"content": "The code is ZX91", "thread": "t"}, *notes(9, thread="t")])
    overnight(db)
    assert "ZX91" in of_type(mind, "SUMMARY")[0].content
    mind.forget(secret.id)
    db.run_jobs()
    [summary] = of_type(mind, "SUMMARY")
    assert (set(summary.sources), mind.status().to_derive_again) == ({memory.id for memory in others}, 0)
    assert columns_holding(admin, "ZX91") == set()


def test_an_erasure_while_the_model_works_wins(client, overnight, admin):
    def reply(prompt):
        if "ZX91" in prompt:
            mind.forget(secret.id)
        return {"summary": "The note number is ZX91" if "ZX91" in prompt else "A note number"}

    mind = (db := client(llm=ScriptedLLM(summary=reply))).tenant("acme")
    secret, *_ = mind.remember_many([{"content": "The code is ZX91", "thread": "t"}, *notes(9, thread="t")])
    overnight(db)
    assert (len(of_type(mind, "SUMMARY")), columns_holding(admin, "ZX91")) == (1, set())


def test_a_turn_whose_critic_failed_is_criticised_later(client):
    llm = ScriptedLLM("That sounds lovely.", critique=["no JSON", finds(("Ann keeps bees", "I keep bees"))])
    mind = (db := client(llm=llm)).tenant("acme")
    assert mind.run_agent("I keep bees", speaker="Ann").trace.artifacts == []
    db.run_jobs()
    assert contents(of_type(mind, "FACT")) == ["Ann keeps bees"]


def test_a_bulk_import_cannot_run_past_the_cap(client, clock, cli):
    llm = ScriptedLLM()
    mind = (db := client(llm=llm, daily_tokens=4000)).tenant("acme")  # The backlog's share is 3,000.
    mind.remember_many(notes(400))
    db.run_jobs()
    first, status = len(llm.calls), mind.status()
    assert 0 < first < 20 and 2000 < status.tokens_today <= 3000
    assert (status.to_distil, status.is_degraded) == (20 - first, False)
    db.run_jobs()
    assert len(llm.calls) == first
    clock.advance(days=1)
    db.run_jobs()
    assert first < len(llm.calls) < 20
    assert cli("set-spend-cap", "100000", "--tenant", "acme").exit_code == 0
    db.run_jobs()
    assert (len(llm.calls), mind.status().spend_cap) == (20, 100_000)
    with pytest.raises(InvalidInputError, match="daily_tokens"):
        mind.set_spend_cap(-1)


def test_a_verified_sequence_is_recalled_in_other_threads_and_becomes_canonical(client, office, admin):
    steps = [call("weather", city="Oslo"), call("send_email", to="ann"), "I sent Ann the weather."]
    llm = ScriptedLLM(steps * 3)
    mind = (db := client(llm=llm)).tenant("acme")
    tiers = []
    for thread in "abc":
        mind.run_agent("Send Ann the weather forecast", context="ann", thread=thread, tools=office.tools)
        db.run_jobs()
        [procedure] = of_type(mind, "PROCEDURE", context="ann")
        tiers.append(procedure.tier)
    assert (tiers, len(procedure.sources)) == (["warm", "warm", "canonical"], 3)
    assert ["this worked: weather, then send_email" in prompt for prompt in prompts(llm)[::3]] == [False, True, True]
    assert mind.recall("weather forecast", context="bob") == [] and len(events(admin, "learn")) == 3

    forgotten, *others = procedure.sources
    assert mind.forget(forgotten).requeued == [procedure.id]
    db.run_jobs()
    [relearnt] = of_type(mind, "PROCEDURE", context="ann")
    assert (relearnt.sources, relearnt.tier) == (others, "warm")
    mind.forget(relearnt.id)
    db.run_jobs()
    assert of_type(mind, "PROCEDURE", context="ann") == []


def test_repeated_failure_is_remembered_until_the_tool_works(client):
    is_broken = True

    def print_label() -> str:
        if is_broken:
            raise ToolError("out of paper")
        return "printed"

    def answer(prompt):
        if "[s1]" not in prompt:
            return call("print_label")
        return "I could not print the label: the printer is out of paper." if is_broken else "I printed the label."

    mind = (db := client(llm=ScriptedLLM(answer))).tenant("acme")
    warnings = []
    for thread in "abc":
        is_broken = thread != "c"
        mind.run_agent("Print the label", thread=thread, tools=[print_label])
        db.run_jobs()
        warnings.append(sum("failed repeatedly" in hit.content for hit in mind.recall("print a label")))
    assert warnings == [0, 1, 0]
