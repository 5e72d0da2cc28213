"""When messages are read by the critic: soon, once, in order, and ahead of any backlog. Every model is scripted."""

import json
import re

import pytest

from comind_pg import ModelError, ModelUnavailableError
from comind_pg.testing import ScriptedLLM
from tests.support.helpers import contents, eventually, notes
from tests.support.turn_helpers import critique, prompts, proposal

ANN = {"context": "users/ann", "thread": "t1", "speaker": "Ann"}


def keeps(prompt):
    """A critic that finds what Ann keeps."""
    found = re.findall(r"^\[(n\d+|u)\].*(I keep (\w+))", prompt, re.MULTILINE)
    return critique(*(proposal(f"Ann keeps {what}", quote, label) for label, quote, what in found))


def say(mind, *texts, **fields):
    return mind.remember_many([{"content": text, "role": "user", **ANN, **fields} for text in texts])


def facts(mind):
    return sorted(contents(mind.list_memories(descendants=True, types=["FACT"]).items))


def batches(llm, label="n"):
    """The texts that each call of the critic was asked to read."""
    return [re.findall(rf'^\[{label}\d+\].*?: "(.*)"$', prompt, re.MULTILINE) for prompt in prompts(llm, "critique")]


@pytest.fixture
def llm():
    return ScriptedLLM("That sounds lovely.", critique=keeps)


def test_an_engine_in_another_client_learns_from_three_messages_with_default_settings(client, llm):
    client(llm=llm, autonomy=True).tenant("other").status()
    mind = client().tenant("acme")
    say(mind, "I keep bees", "I keep goats", "I keep hens")
    assert eventually(lambda: facts(mind)) == ["Ann keeps bees", "Ann keeps goats", "Ann keeps hens"]
    assert (mind.status().unextracted, mind.status().to_distil) == (0, 0)


@pytest.mark.parametrize(
    ("ages", "is_due"),
    [([-60], False), ([3], True), ([5, -60], False), ([11, -60], True), ([0] * 20, True)],
    ids=["just said", "quiet", "still talking", "steady talk", "a full batch"],
)
def test_a_batch_waits_for_a_quiet_but_not_for_ever(mind, admin, ages, is_due):
    for age, memory in zip(ages, say(mind, *(["ok"] * len(ages))), strict=True):
        query = (
            "UPDATE comind_private.unextracted SET queued_at = now() - %s * interval '1 second' WHERE memory_id = %s"
        )
        admin.execute(query, [age, memory.id])
    worker = json.dumps({"jobs": ["distil"], "waits_for_quiet": True})
    [claim] = admin.execute("SELECT claim FROM comind.claim_job('acme', %s)", [worker]).fetchone()
    assert (claim is not None) == is_due


def test_each_message_is_read_once_and_no_system_or_tool_message_ever(client, clock, llm):
    mind = (db := client(llm=llm)).tenant("acme")
    said = [f"message {number}" for number in range(10)]
    say(mind, *said[:5])
    say(mind, "I keep secrets", role="system")
    say(mind, "I keep logs", role="tool")
    say(mind, *said[5:])
    mind.remember("a note", **ANN)
    assert (mind.status().unextracted, mind.status().to_distil) == (11, 1)
    db.run_jobs()
    assert (batches(llm), mind.status().unextracted) == ([said], 1)
    clock.advance(days=2)
    assert db.run_jobs().done["summarise"]
    assert (batches(llm), facts(mind), mind.status().unextracted) == ([said, ["a note"]], [], 0)


def test_a_context_is_read_in_order_of_time_even_through_an_outage(client, clock):
    llm = ScriptedLLM(critique=[ModelUnavailableError("scripted")] * 2 + ["{}"])
    mind = (db := client(llm=llm)).tenant("acme")
    for text, thread, at in [("third", "a", "2024-03-01"), ("first", "a", "2024-01-01"), ("second", "b", "2024-02-01")]:
        say(mind, text, thread=thread, at=at)
    for _ in range(3):
        db.run_jobs()
        clock.advance(minutes=1)
    assert batches(llm) == [["first"]] * 3 + [["second"], ["third"]]


@pytest.mark.parametrize("failure", ["no JSON", ModelError("400")])
def test_a_batch_that_keeps_failing_lets_later_ones_pass(client, clock, failure):
    llm = ScriptedLLM(critique=lambda prompt: failure if "poison" in prompt else keeps(prompt))
    mind = (db := client(llm=llm)).tenant("acme")
    say(mind, "poison", thread="other")
    say(mind, "I keep bees")
    for _ in range(3):
        db.run_jobs()
        clock.advance(minutes=1)
    assert (facts(mind), mind.status().unextracted) == (["Ann keeps bees"], 1)
    for _ in range(3):
        clock.advance(hours=1)
        db.run_jobs()
    say(mind, "I keep goats")
    db.run_jobs()
    assert facts(mind) == ["Ann keeps bees", "Ann keeps goats"]


def test_the_critic_is_shown_what_was_said_just_before(client, llm):
    mind = (db := client(llm=llm)).tenant("acme")
    say(mind, "Hello", "I need a slot")
    say(mind, "Is Thursday good?", role="assistant")
    say(mind, "Elsewhere", thread="other")
    db.run_jobs()
    say(mind, "Yes, Thursday")
    db.run_jobs()
    last = prompts(llm, "critique")[-1]
    shown = [text for text in ("Hello", "I need a slot", "Is Thursday good?", "Elsewhere") if text in last]
    assert (batches(llm)[-1], shown) == (["Yes, Thursday"], ["I need a slot", "Is Thursday good?"])


@pytest.mark.parametrize("backlog", [{"role": "user", "attribution": "imported"}, {"role": "user"}, {}], ids=str)
def test_live_talk_goes_ahead_of_a_backlog_which_cannot_use_up_the_cap(client, llm, backlog, caplog, cli):
    mind = (db := client(llm=llm, daily_tokens=8000)).tenant("acme")
    mind.remember_many(notes(400, context="archive", **backlog))
    say(mind, "I keep bees")
    db.run_jobs()
    status = mind.status()
    assert batches(llm)[0] == ["I keep bees"] and "spend cap" in caplog.text
    read = sum(map(len, batches(llm)[1:]))
    assert (status.capped, status.unextracted) == ("backlog", 400 - read) and 0 < read < 400
    assert status.tokens_today <= 6000
    mind.record_turn("I keep goats", "That sounds lovely.", extract="later", **ANN)
    db.run_jobs()
    assert facts(mind) == ["Ann keeps bees", "Ann keeps goats"]


def test_reaching_the_cap_shows_and_loses_nothing(client, llm, cli):
    mind = (db := client(llm=llm)).tenant("acme")
    mind.set_spend_cap(0)
    say(mind, "I keep bees")
    db.run_jobs()
    assert (mind.status().capped, mind.status().unextracted, llm.calls) == ("all", 1, [])
    assert "set-spend-cap" in cli("status", "--tenant", "acme").stdout
    assert "its spend cap is reached" in " ".join(cli("doctor", "--tenant", "acme").stdout.split())
    mind.set_spend_cap(None)
    db.run_jobs()
    assert (mind.status().capped, facts(mind)) == (None, ["Ann keeps bees"])


@pytest.mark.parametrize("extract", ["now", "later"])
@pytest.mark.parametrize("method", ["run_agent", "record_turn"])
def test_a_turn_extracts_now_or_later_and_once(client, clock, llm, method, extract):
    mind = (db := client(llm=llm)).tenant("acme")
    texts = ["I keep bees", "That sounds lovely."][: 1 + (method == "record_turn")]
    getattr(mind, method)(*texts, **ANN, **({"extract": "later"} if extract == "later" else {}))
    assert (facts(mind), mind.status().unextracted) == (([], 2) if extract == "later" else (["Ann keeps bees"], 0))
    db.run_jobs()
    assert facts(mind) == ["Ann keeps bees"]
    clock.advance(days=2)
    db.run_jobs()
    assert len(prompts(llm, "critique")) == 1


def test_a_turn_that_is_cut_off_after_its_critic_leaves_the_exchange_to_a_job(client, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    mind = (db := client(llm=ScriptedLLM("How nice.", critique=keeps))).tenant("acme")
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr("comind_pg.runtime.turn.departed", interrupt)
        mind.run_agent("I keep bees", **ANN)
    db.run_jobs()
    assert contents(mind.list_memories(context="users/ann", types=["FACT"])) == ["Ann keeps bees"]
