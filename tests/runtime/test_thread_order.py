"""A message stands in its thread at its own time, but no later than it arrived."""

import random
from datetime import UTC, datetime, timedelta

from tests.support.helpers import ids

ANN = {"context": "users/ann", "thread": "t"}


def standing(admin):
    return admin.execute("SELECT comind.standing('acme', 'users/ann', 't')").fetchone()[0]


def test_turns_dated_tomorrow_neither_hide_a_real_one_nor_stop_compaction(words_mind):
    tomorrow = datetime.now(UTC) + timedelta(days=1)
    for number in range(25):
        words_mind.record_turn(f"Misdated remark {number} on sailing", "I see.", at=tomorrow, **ANN)
    real = words_mind.record_turn("The heron has landed", "Good.", **ANN).trace
    packet = words_mind.compile_context("What comes next?", **ANN)
    assert real.input_id in [shown.memory.id for shown in packet.shown if shown.section == "recent"]

    for number in range(25):
        words_mind.record_turn(f"Real remark {number} on baking", "I see.", **ANN)
    summaries = words_mind.list_memories(context="users/ann", types=["SUMMARY"]).items
    summarised = [source for summary in summaries for source in summary.sources]
    assert real.input_id in summarised
    # Ids are in order of arrival, so no message has been skipped or summarised twice.
    messages = words_mind.list_memories(types=["OBSERVATION"], limit=200, **ANN).items
    assert sorted(summarised) == sorted(ids(messages))[: len(summarised)]


def test_both_ends_of_a_thread_are_in_order_whatever_the_dates(words_mind, admin):
    chance, said = random.Random(7), []
    for _ in range(8):
        now = datetime.now(UTC)
        shifts = chance.choices([0, 0, 0, 0, 0, 60, 86400, 10**9, -86400], k=20)
        said += words_mind.remember_many(
            [{"content": "a remark", "at": now + timedelta(seconds=shift)} | ANN for shift in shifts]
        )
        order = [str(id) for id in ids(sorted(said, key=lambda m: (min(m.at, m.recorded_at), m.id)))]
        found = standing(admin)
        assert [note["id"] for note in found["recent"]] == order[::-1][:40]
        assert [note["id"] for note in found["unsummarised"]] == order[:40]


def test_compaction_that_the_release_left_at_a_wrong_date_goes_on(words_mind, admin):
    misdated = words_mind.remember("misdated", at=datetime.now(UTC) + timedelta(days=1), **ANN)
    words_mind.remember("real", **ANN)
    admin.execute(
        "INSERT INTO comind_private.compactions (tenant, context, thread, through_at, through_id)"
        " VALUES ('acme', 'users/ann', 't', %s, %s)",
        [misdated.at, misdated.id],
    )
    assert [note["text"] for note in standing(admin)["unsummarised"]] == ["real"]
