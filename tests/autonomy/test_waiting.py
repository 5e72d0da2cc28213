"""`add_messages` with `wait`. Every model is scripted."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from comind_pg import AsyncComind, ConfigurationError, ExtractionError, InvalidInputError, ModelUnavailableError
from comind_pg.testing import HashEmbedder, ScriptedLLM
from tests.autonomy.test_extraction import ANN, batches, facts, keeps
from tests.support.helpers import at_once, columns_holding, contents, eventually

BEES = [("user", "I keep bees")]


class Slow:
    """A critic that answers when it is let go."""

    def __init__(self):
        self.is_asked, self.may_answer = threading.Event(), threading.Event()
        self.llm = ScriptedLLM(critique=self._reply)

    def _reply(self, prompt):
        self.is_asked.set()
        assert self.may_answer.wait(60)
        return keeps(prompt)


@pytest.fixture
def slow():
    yield (made := Slow())
    made.may_answer.set()


def test_it_returns_what_was_learnt_with_no_engine_and_counts_the_cost(client, clock, admin):
    llm = ScriptedLLM(critique=keeps)
    mind = (db := client(llm=llm)).tenant("acme")
    mind.add_messages([("user", "I keep goats")], **ANN | {"context": "users/bob"})
    assert mind.add_messages([("user", "I keep hens")], **ANN | {"thread": "before"}).conclusions == []
    said = [("user", f"I keep bees{number}") for number in range(3)] + [("user", "ok")] * 20
    added = mind.within("users/ann").add_messages(said, thread="t1", speaker="Ann", wait=True)
    assert contents(added.conclusions) == [f"Ann keeps bees{number}" for number in range(3)]
    assert all(conclusion.embedded for conclusion in added.conclusions)
    assert [len(batch) for batch in batches(llm)] == [1, 20, 3] and mind.status().unextracted == 1
    assert mind.status().tokens_today == mind.stats(context="users/ann").background_tokens > 0
    assert set(admin.execute("SELECT origin FROM comind_analytics.model_calls")) == {("wait",)}
    clock.advance(days=2)
    db.run_jobs()
    assert batches(llm)[3:] == [["I keep goats"]]


def test_it_is_awaited_too(url):
    async def add():
        async with AsyncComind(url, embedder=HashEmbedder(), llm=ScriptedLLM(critique=keeps)) as db:
            return await db.tenant("acme").add_messages(BEES, **ANN, wait=True)

    assert contents(asyncio.run(add()).conclusions) == ["Ann keeps bees"]


def test_it_waits_for_a_worker_that_has_the_batch_and_no_longer_than_it_is_told(client, slow, admin):
    own = ScriptedLLM(critique=keeps)
    mind = client(llm=own).tenant("acme")
    mind.add_messages(BEES, **ANN)
    with ThreadPoolExecutor() as pool:
        pool.submit(client(llm=slow.llm).run_jobs)
        assert slow.is_asked.wait(60)
        with pytest.raises(ExtractionError, match="timeout"):
            mind.add_messages(BEES, **ANN, wait=True, timeout=0.2)
        waiting = pool.submit(mind.add_messages, [*BEES, ("user", "I keep hens")], **ANN, wait=True)
        eventually(lambda: mind.status().unextracted == 2)
        assert own.calls == []
        slow.may_answer.set()
    assert "Ann keeps hens" in contents(waiting.result().conclusions)
    assert sorted(batches(slow.llm) + batches(own)) == [["I keep bees"], ["I keep hens"]]


def test_a_worker_leaves_a_batch_that_a_caller_has_and_does_other_work(client, slow):
    other = ScriptedLLM(critique=keeps)
    mind = client(llm=slow.llm).tenant("acme")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(mind.add_messages, BEES, **ANN, wait=True)
        assert slow.is_asked.wait(60)
        mind.add_messages([("user", "I keep goats")], context="users/bob")
        client(llm=other).run_jobs()
        slow.may_answer.set()
    assert (contents(waiting.result().conclusions), batches(other)) == (["Ann keeps bees"], [["I keep goats"]])


def test_callers_and_an_engine_that_race_read_each_message_once(client):
    llm = ScriptedLLM(critique=keeps)
    mind = client(llm=llm, autonomy=True, poll_seconds=0.01).tenant("acme")

    def talk(user):
        place = {"context": f"users/{user % 3}", "thread": str(user), "speaker": "Ann"}
        for turn in range(4):
            added = mind.add_messages([("user", f"I keep pet{user}x{turn}")], **place, wait=True)
            assert contents(added.conclusions) == [f"Ann keeps pet{user}x{turn}"]

    at_once(6, talk)
    read = [text for batch in batches(llm) for text in batch]
    assert len(read) == len(set(read)) == 24


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({}, ConfigurationError, "needs a model"),
        ({"llm": ScriptedLLM(critique=ModelUnavailableError("it is down"))}, ExtractionError, "it is down"),
        ({"llm": ScriptedLLM(critique="no JSON")}, ExtractionError, "no usable reply"),
        ({"llm": ScriptedLLM(), "daily_tokens": 10}, ExtractionError, "spend cap"),
    ],
    ids=["no model", "outage", "bad reply", "cap"],
)
@pytest.mark.parametrize("then", ["worker", "again"])
def test_when_it_cannot_extract_it_says_why_and_loses_nothing(client, options, error, words, then):
    for _ in range(2):
        with pytest.raises(error, match=f"{words}.*The messages are stored"):
            client(**options).tenant("acme").add_messages(BEES, **ANN, wait=True)
    mind = (db := client(llm=ScriptedLLM(critique=keeps))).tenant("acme")
    if then == "worker":
        db.run_jobs()
    else:
        assert contents(mind.add_messages([], **ANN, wait=True).conclusions) == ["Ann keeps bees"]
    assert (facts(mind), mind.status().unextracted) == (["Ann keeps bees"], 0)


def test_a_model_that_hangs_is_given_up_and_its_batch_handed_back(client, slow):
    mind = client(llm=slow.llm).tenant("acme")
    with pytest.raises(InvalidInputError, match="timeout"):
        mind.add_messages(BEES, **ANN, wait=True, timeout=float("inf"))
    with pytest.raises(ExtractionError, match="timeout"):
        mind.add_messages(BEES, **ANN, wait=True, timeout=0.3)
    client(llm=ScriptedLLM(critique=keeps)).run_jobs()
    assert facts(mind) == ["Ann keeps bees"]


def test_an_erasure_while_it_waits_wins(client, admin):
    def erase(prompt):
        mind.forget(context="users/ann")
        return keeps(prompt)

    mind = client(llm=ScriptedLLM(critique=erase)).tenant("acme").within("users/ann")
    assert mind.add_messages(BEES, **ANN, wait=True).conclusions == []
    assert columns_holding(admin, "bees|users/ann", regex=True) == set()


def test_in_a_callers_transaction_it_holds_up_no_worker_and_rolls_back(client, url):
    mind = (db := client(llm=ScriptedLLM(critique=keeps))).tenant("acme")
    mind.add_messages([("user", "I keep goats")], **ANN | {"context": "users/bob"})
    with psycopg.connect(url) as connection:
        assert contents(mind.using(connection).add_messages(BEES, **ANN, wait=True).conclusions) == ["Ann keeps bees"]
        db.run_jobs()
        assert facts(mind) == ["Ann keeps goats"]
        connection.rollback()
    assert (facts(mind), mind.status().unextracted) == (["Ann keeps goats"], 0)


def test_the_command_waits(cli, tmp_path):
    (file := tmp_path / "said.json").write_text('[{"role": "user", "content": "I keep bees"}]')
    result = cli("add-messages", file, "--context", "users/ann", "--wait")
    assert result.exit_code != 0 and "wait needs a model" in result.stderr
