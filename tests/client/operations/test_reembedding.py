"""Changing a tenant's model while it is in use. Every model here is scripted."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import psycopg
import pytest

from comind_pg import Comind, ConfigurationError, EmbedderMismatchError, check_config
from comind_pg.testing import HashEmbedder, ScriptedLLM
from tests.support.helpers import WatchedEmbedder, activity, contents, eventually, in_child, notes

OLD, NEW = HashEmbedder(), HashEmbedder(64)


class Interrupting(HashEmbedder):
    """Does something else, once, between the embedding of a text and its use."""

    text = act = None

    def embed_documents(self, texts):
        if any(self.text and self.text in text for text in texts):
            self.text = None
            self.act()
        return super().embed_documents(texts)

    embed_queries = embed_documents


def stored(admin):
    """How many vectors each model has, for memories and cues together."""
    both = "SELECT model FROM comind_private.vectors UNION ALL SELECT model FROM comind_private.cue_vectors"
    return dict(admin.execute(f"SELECT model, count(*) FROM ({both}) v GROUP BY 1").fetchall())


def stop(step):
    raise InterruptedError


def test_a_killed_run_resumes_without_redoing_work(mind, client, url, admin):
    mind.remember_many(notes(200))

    def killed():
        def on_progress(step):
            if step.done == 128:
                os.kill(os.getpid(), signal.SIGKILL)

        Comind(url, embedder=NEW).tenant("acme").reembed(on_progress=on_progress)

    (child := in_child(killed)).join()
    assert (child.exitcode, mind.status().model) == (-signal.SIGKILL, OLD.name)
    # With the present model it only embeds what waits, and leaves the other run's work.
    assert mind.reembed() == 0
    mind.forget(mind.list_memories(limit=200).items[-1].id)

    embedder, progress = WatchedEmbedder(dimensions=64), []
    assert client(embedder=embedder).tenant("acme").reembed(on_progress=progress.append) == 71
    assert embedder.seen == ["size", *(note["content"] for note in notes(199)[128:])]
    assert [(step.done, step.total) for step in (progress[0], progress[-1])] == [(191, 199), (199, 199)]
    assert stored(admin) == {NEW.name: 199}


def test_it_ends_though_writers_are_faster_and_misses_nothing(mind, client, admin):
    first = mind.remember_many(notes(10))[0]
    fact, goal = mind.conclude("FACT", "Ann likes tea", sources=[first.id]), mind.add_goal("Sell the car")
    both, numbers = client(embedder=NEW, other_embedder=OLD).tenant("acme"), count()

    def write(step):
        if mind.status().model == OLD.name:
            mind.remember_many(notes(70))
            if next(numbers) == 0:
                mind.update(first.id, "edited meanwhile")
                mind.update_goal(goal.id, text="Sell the boat")
                assert mind.conclude("FACT", "Ann likes tea", sources=[first.id], title="Tea").id == fact.id

    both.reembed(on_progress=write)
    status = both.status()
    assert (status.model, status.unembedded, stored(admin)) == (NEW.name, 0, {NEW.name: status.memories + 1})
    assert both.recall("edited meanwhile")[0].signals["cosine"] == pytest.approx(1, abs=1e-3)


def test_the_switch_waits_for_every_earlier_text_and_leaves_the_old_vectors_for_later(mind, admin):
    mind.remember_many(notes(3))

    def ask(function, more=""):
        return admin.execute(f"SELECT * FROM comind.{function}('acme', 'next', 2 {more})").fetchall()

    ask("begin_reembedding")
    assert ask("switch_model") == [(False,)]
    assert [ask("sweep_for_reembedding", ', "limit" => 2') for _ in "12"] == [[(True,)], [(False,)]]
    for id, digest, _ in ask("texts_to_reembed"):
        assert ask("switch_model") == [(False,)]
        admin.execute("SELECT comind.store_vectors('acme', %s, 'next', %s)", [[id], f'{{"{digest}": [[1, 1]]}}'])
    mind.remember("in the last moment")
    assert ask("switch_model") == [(True,)]
    assert (mind.status().unembedded, stored(admin)) == (1, {OLD.name: 4, "next": 3})


@pytest.mark.parametrize("same_name", [False, True])
def test_a_call_that_the_switch_overtakes_is_made_again(client, clock, same_name):
    old, new = Interrupting(), HashEmbedder(64, name=OLD.name if same_name else None)
    db = client(embedder=old, other_embedder=new, llm=ScriptedLLM("It is overtaken."))
    mind, first = db.tenant("acme"), db.tenant("acme").remember("the first")
    back, forth = (client(embedder=embedder).tenant("acme") for embedder in (OLD, new))

    def by_the_engine():
        client(embedder="none").tenant("acme").remember("overtaken in a job")
        assert not db.run_jobs().failed

    calls = [
        lambda: mind.remember("overtaken"),
        lambda: mind.recall("overtaken"),
        lambda: mind.update(first.id, "overtaken too"),
        lambda: mind.conclude("FACT", "It was overtaken", sources=[first.id]),
        lambda: mind.add_goal("Be overtaken"),
        lambda: mind.run_agent("Is it overtaken?"),
        lambda: mind.run_agent("And the reply?"),
        by_the_engine,
    ]
    for call in calls[:2] if same_name else calls:
        back.reembed()
        old.text, old.act = "overtaken", forth.reembed
        call()
        assert (old.text, mind.status().dimensions, mind.status().unembedded) == (None, 64, 0)
    assert mind.status().memories == (2 if same_name else 8)
    assert {trace.status for trace in mind.traces()} <= {"completed"}
    client(embedder="none").tenant("acme").remember("left to the engine")
    clock.advance(minutes=1)
    assert db.run_jobs().done["embed"] == 1 and db.tenant("new").remember("hello").embedded
    assert db.tenant("new").status().dimensions == 384


def test_a_rollover_under_load_fails_no_call_and_loses_no_write(mind, client, admin):
    mind.remember_many(notes(100))
    db = client(embedder=NEW, other_embedder=OLD, llm=ScriptedLLM("Noted."), autonomy=True, poll_seconds=0.05)
    both, is_over, written = db.tenant("acme"), threading.Event(), []

    def work(name):
        for number in count():
            written.append(both.remember(f"{name} wrote {number}").id)
            assert both.recall(f"{name} wrote {number}")
            assert both.run_agent("Take note", thread=name).status == "completed"
            if is_over.is_set():
                return

    with ThreadPoolExecutor(2) as pool:
        workers = [pool.submit(work, name) for name in ("ann", "bob")]
        try:
            eventually(lambda: len(written) >= 2)
            both.reembed()
            at_switch = len(written)
            eventually(lambda: len(written) >= at_switch + 2 or any(worker.done() for worker in workers))
        finally:
            is_over.set()
        assert [worker.exception() for worker in workers] == [None, None]
    assert all(both.get(id).embedded for id in written) and stored(admin).keys() == {NEW.name}
    assert both.verify_audit().ok and not any(job.stalls for job in both.status().jobs)
    with pytest.raises(EmbedderMismatchError, match="comind-pg reembed"):
        mind.remember("from a process that was left behind")


def test_an_open_transaction_holds_up_the_change_but_not_other_writers(mind, client, url, admin):
    mind.remember("first")
    moved = client(embedder=NEW).tenant("acme")
    queued = f"SELECT count(*) FROM {activity(admin)} WHERE datname = current_database() AND wait_event = 'advisory'"
    with ThreadPoolExecutor(2) as pool, psycopg.connect(url) as host:
        mind.using(host).remember("in the host's transaction")
        change = pool.submit(moved.reembed)
        eventually(lambda: admin.execute(queued).fetchone()[0])
        assert pool.submit(mind.remember, "not held up").result(60).embedded and not change.done()
    assert (change.result(), stored(admin)) == (3, {NEW.name: 3})


def test_what_an_old_snapshot_wrote_is_mended_by_the_next_run(mind, client, url):
    mind.remember("first")
    moved = client(embedder=NEW).tenant("acme")
    with psycopg.connect(url) as host:
        host.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        moved.reembed()
        mind.using(host).remember("from the past")
    assert moved.reembed() == 1 and contents(moved.recall("past", profile="vector_only"))[0] == "from the past"


def test_the_command_shows_progress_and_cancels(cli, client, admin, monkeypatch):
    monkeypatch.setattr("comind_pg.client.configuration.embedder_from", lambda settings: NEW)
    client().tenant("default").remember_many(notes(70))
    with pytest.raises(InterruptedError):
        client(embedder=NEW).tenant("default").reembed(on_progress=stop)
    assert "is cancelled" in cli("reembed", "--cancel").stdout and stored(admin) == {OLD.name: 70}
    monkeypatch.setenv("COMIND_AUDIT_HMAC_SECRET", "a secret, so that the command has nothing to warn of")
    assert cli("reembed").stderr.splitlines() == ["Embedded 64 of 70", "Embedded 70 of 70"]
    for options in ([], ["--cancel"]):
        misspelt = cli("reembed", "--tenant", "defualt", *options)
        assert misspelt.exit_code == 1 and "tenant 'defualt' has stored nothing" in misspelt.stderr


def test_the_other_embedder_is_checked_with_the_settings(monkeypatch):
    monkeypatch.setenv("COMIND_OTHER_EMBEDDER", "nonsense")
    for options, cause in [
        ({}, "COMIND_OTHER_EMBEDDER is one of"),
        ({"embedder": "none", "other_embedder": NEW}, 'embedder is "none"'),
        ({"embedder_url": "http://127.0.0.1:1", "other_embedder": "openai"}, "set other_embedder_url"),
    ]:
        with pytest.raises(ConfigurationError, match=cause):
            check_config(**options)
