"""What a turn stores of its candidates, and that traces, analysts and erasure still find each of them."""

import gzip
import random

import psycopg
import pytest

from comind_pg import Comind
from scripts import ROOT
from scripts.schema import sample_export
from tests.support import whole_tenant
from tests.support.helpers import columns_holding, ids
from tests.support.turn_helpers import call

QUESTION = "Where are the garden tools kept?"
WORDS = ["spade", "rake", "hose", "shed", "cellar", "attic", "shelf", "hook", "crate", "barrow", "twine", "shears"]


def stock(mind, count=40):
    """Enough notes about QUESTION to fill a prompt."""
    generator = random.Random(0)
    return mind.remember_many(
        [{"content": f"Garden tools {number}: {' '.join(generator.sample(WORDS, 4))}"} for number in range(count)]
    )


def say(mind, message=QUESTION, reply="In the shed.", cited=(), **place):
    packet = mind.compile_context(message, **place)
    return packet, mind.record_turn(message, reply, packet=packet, cited=list(cited)).trace


def figures(packet):
    """A candidate's text is read from its memory, and is no part of what the turn stores."""
    return [
        candidate.model_dump(exclude={"memory": {"text"}, "original_text": True, "is_excerpt": True})
        for candidate in packet.candidates
    ]


def trace_bytes(admin):
    """Of the live rows that hang on turns, with a row's header."""
    of_turns = (
        "SELECT conrelid::regclass::text FROM pg_constraint WHERE contype = 'f'"
        " AND confrelid IN (to_regclass('comind_private.turns'), to_regclass('comind_private.turn_groups'))"
    )
    names = {name for [name] in admin.execute(of_turns)}
    return sum(admin.execute(f"SELECT coalesce(sum(pg_column_size(t)), 0) FROM {t} t").fetchone()[0] for t in names)


def packs_read(admin, mind, memory):
    """By its erasure."""
    read = (
        "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables"
        " WHERE relid = 'comind_private.candidate_packs'::regclass"
    )
    with admin.transaction():
        [before] = admin.execute(read).fetchone()
        mind.using(admin).forget(memory.id)
        return admin.execute(read).fetchone()[0] - before


def recalls(admin):
    return admin.execute("SELECT is_shown, r FROM comind_analytics.recalls r ORDER BY turn_id, place").fetchall()


@pytest.mark.parametrize("uses_a_tool", [False, True])
def test_a_turn_with_a_full_prompt_stores_little(agent, admin, office, uses_a_tool):
    def answer(prompt):
        return call("weather", city="Oslo") if uses_a_tool and "[s1]" not in prompt else "In the shed."

    mind, _ = agent(answer)
    stock(mind, 60)
    traces = [mind.run_agent(QUESTION, tools=[office.weather]).trace for _ in range(8)]

    assert min(len(trace.packet.shown) for trace in traces) >= 30
    assert {len(trace.tool_calls) for trace in traces} == {uses_a_tool}
    assert trace_bytes(admin) / len(traces) < 9000


def test_the_trace_and_the_view_give_back_each_candidate_exactly(mind, admin):
    notes = stock(mind)
    say(mind, thread="elsewhere")
    say(mind, "I was in the garden", thread="t")
    packet, trace = say(mind, thread="t", cited=[notes[3].id])

    assert {(c.section, c.label is None) for c in packet.candidates} >= {("recent", False), ("recalled", True)}
    assert figures(trace.packet) == figures(packet) and trace.packet.prompt == packet.prompt
    assert [each.original_text for each in trace.packet.shown] == [each.memory.text for each in packet.shown]
    query = (
        "SELECT memory_id::text, label, dropped, tokens, score, signal_cosine, is_cited FROM comind_analytics.recalls"
        " WHERE turn_id = %s ORDER BY place"
    )
    assert admin.execute(query, [trace.id]).fetchall() == [
        (m.id, c.label, c.dropped, c.tokens, m.score, m.signals.get("cosine"), m.id == notes[3].id)
        for c in packet.candidates
        for m in [c.memory]
    ]


@pytest.mark.parametrize("has_released_rows", [False, True])
def test_archiving_prunes_the_candidates_that_were_not_shown(url, admin, has_released_rows):
    with Comind(url, trace_retention_days=0, **whole_tenant.OPTIONS) as db:
        mind = db.tenant("acme")
        if has_released_rows:
            with gzip.open(ROOT / sample_export.FOLDER / "0001.jsonl.gz") as file:
                mind.import_tenant(file)
            # The sample's turns showed all that they found.
            admin.execute(
                "UPDATE comind_private.turn_candidates SET label = NULL, reinforced_by = NULL"
                " WHERE place = 1 AND NOT is_cited"
            )
        else:
            stock(mind)
            for _ in range(2):
                say(mind, cited=["m2"])
        # An earlier erasure has taken the text of some of the released turns, and one is paused.
        archived = [trace for trace in mind.traces(limit=100) if not trace.is_erased and trace.status != "paused"]
        before, stats = recalls(admin), mind.stats()
        assert any(trace.packet.shown != trace.packet.candidates for trace in archived)

        assert db.run_jobs().done["archive"]

        for trace in archived:
            now = mind.trace(trace.id)
            assert now.reinforcements == trace.reinforcements
            assert ids(c.memory for c in now.packet.candidates) == ids(c.memory for c in trace.packet.shown)
        assert [row for row in recalls(admin) if row[0]] == [row for row in before if row[0]]
        # Other jobs have run too, and made memories.
        of_memories = {"memories", "tiers"}
        assert mind.stats().model_dump(exclude=of_memories) == stats.model_dump(exclude=of_memories)


def test_erasure_finds_each_turn_that_showed_a_memory_and_no_other(mind, admin):
    secret = mind.remember("The safe opens with ZX91")
    showing, others = [], []
    for number in range(36):
        if number % 7 == 0:
            showing.append(say(mind, f"What opens the safe, try {number}?", "Try ZX91.", context="ann")[1])
        else:
            others.append(say(mind, "Hello!", "Hello.", context="ann")[1])
    assert all(secret.id in ids(c.memory for c in trace.packet.shown) for trace in showing)

    mind.forget(secret.id)

    assert columns_holding(admin, "ZX91") == set()
    assert not any(mind.trace(trace.id).response for trace in showing)
    assert [mind.trace(trace.id) for trace in others] == others
    # The id stays as a figure, and in the record of the erasure.
    assert not any(column.startswith(("group_", "turn_memories")) for column in columns_holding(admin, secret.id))


def test_a_forgotten_context_leaves_no_row_that_names_it_or_its_turns(mind, admin):
    stock(mind)
    _, kept = say(mind, context="users/bob")
    gone = [say(mind, context="users/annika", thread=thread)[1] for thread in "ab"]

    mind.forget(context="users/annika", thread="a")
    assert len(mind.forget(gone[1].packet.shown[0].memory.id, reach="shown", dry_run=True).traces) == 2
    mind.forget(context="users/annika")

    assert columns_holding(admin, "annika") <= {"audit_events.payload"}
    groups = "SELECT count(DISTINCT group_id) FROM comind_private.group_memories"
    assert admin.execute(groups).fetchone() == (1,) and mind.trace(kept.id) == kept


@pytest.mark.new_database
def test_erasure_does_not_read_the_turns_that_never_showed_the_memory(words_mind, admin):
    mind, costs = words_mind, []
    stock(mind, 10)
    for round_number, turns in enumerate((10, 100)):
        for number in range(turns):
            say(mind, context=f"users/{number % 3}")
        admin.execute("ANALYZE")
        secret = mind.remember("The safe opens with ZX91", context=f"safe/{round_number}")
        say(mind, "What opens the safe?", context=f"safe/{round_number}")
        costs.append(packs_read(admin, mind, secret))
    assert 0 < costs[1] <= costs[0] * 1.5


@pytest.mark.parametrize("isolation", [psycopg.IsolationLevel.READ_COMMITTED, psycopg.IsolationLevel.REPEATABLE_READ])
def test_a_turn_does_not_wait_for_another_in_its_context(url, words_mind, isolation):
    mind = words_mind
    note = mind.remember("The garden tools are kept in the shed")
    traces = [say(mind)[1]]
    with psycopg.connect(url) as first, psycopg.connect(url) as second:
        second.isolation_level = isolation
        second.execute("SET lock_timeout = '5s'")
        first.execute("SELECT")
        traces += [say(mind.using(connection))[1] for connection in (first, second)]

    assert set(mind.forget(note.id, reach="shown", dry_run=True).traces) == set(ids(traces))


def test_a_resumed_turn_still_holds_what_only_its_first_run_showed(agent, admin, office):
    mind, _ = agent([call("delete_order", number=7), "Order 7 is deleted."])
    note = mind.remember("Order 7 was placed by Quillfeather")
    paused = mind.run_agent("Delete order 7", tools=office.tools)
    mind.update(note.id, content="Nothing to see")
    mind.set_tier(note.id, "cold")
    mind.approve(paused.approval.id)

    trace = mind.resume_turn(paused.trace.id, tools=office.tools).trace

    assert note.id not in ids(candidate.memory for candidate in trace.packet.candidates)
    assert "Quillfeather" in trace.model_calls[0].prompt[1].content
    assert mind.forget(note.id).traces == [trace.id]
    assert columns_holding(admin, "Quillfeather") == set()
