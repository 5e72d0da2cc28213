"""What a write locks in the database, how long it waits there, and what it may not bring back."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import psycopg
import pytest

from comind_pg import Comind, DatabaseError, NotFoundError, TurnError, tool
from comind_pg.testing import ScriptedLLM
from tests.support.helpers import activity, columns_holding, contents, eventually, notes
from tests.support.turn_helpers import call

ANN = {"context": "users/ann", "thread": "t"}


@contextmanager
def open_write(mind, url, context="users/ann"):
    source = mind.remember("a note", context=context)
    with psycopg.connect(url) as connection:
        mind.using(connection).conclude("FACT", "The context is held", sources=[source.id])
        yield source


@contextmanager
def old_snapshot(mind, url):
    with psycopg.connect(url) as connection:
        connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        mind.using(connection).status()
        yield mind.using(connection)


def blocked(admin):
    query = f"SELECT count(*) FROM {activity(admin)} WHERE datname = current_database() AND wait_event_type = 'Lock'"
    return admin.execute(query).fetchone()[0]


def write_in(mind, context, number=0):
    source = mind.remember(f"note {number}", context=context)
    return mind.conclude("FACT", f"Fact {number}", sources=[source.id])


def test_an_open_write_an_erasure_and_nine_writers_hold_up_nobody_else(either_client, words_mind, url, admin):
    db = either_client(connect_timeout=60)
    mind = db.tenant("acme")
    doomed = mind.remember("code QQ77", context="users/ann")
    with ThreadPoolExecutor(10) as threads:
        with open_write(words_mind, url):
            with pytest.raises(DatabaseError, match=r"erased nothing.*an open transaction still held a context"):
                mind.forget(doomed.id, wait=0.2)
            erasure = threads.submit(mind.forget, doomed.id, wait=60)
            writes = [threads.submit(write_in, mind, "users/ann", number) for number in range(9)]
            eventually(lambda: blocked(admin) >= 6)

            db.tenant("other").remember("the heron")
            assert contents(db.tenant("other").recall("heron")) == ["the heron"]
            fact = write_in(mind, "users/bob")
            assert mind.record_turn("Hello", "Hi", context="users/bob", thread="t").status == "completed"
            assert mind.forget(fact.id).erased == [fact.id]
            assert not any(call.done() for call in [erasure, *writes])
        assert erasure.result().erased == [doomed.id]
        assert len({write.result().id for write in writes}) == 9


def test_an_erasure_that_gives_way_frees_the_contexts_that_it_had(words_mind, url, admin):
    doomed = [words_mind.remember("code QQ77", context=context).id for context in ("users/ann", "users/bob")]
    with ThreadPoolExecutor(1) as threads:
        with open_write(words_mind, url, "users/bob"):
            erasure = threads.submit(words_mind.forget, doomed, wait=60)
            eventually(lambda: blocked(admin))
            write_in(words_mind, "users/ann")
            assert not erasure.done()
        assert len(erasure.result().erased) == 2


def test_a_writer_gives_up_by_default_and_says_why(words_mind, url, admin):
    default = "comind_private.default_lock_timeout()"
    assert admin.execute(f"SELECT {default}").fetchone() == ("30s",)
    admin.execute(f"CREATE OR REPLACE FUNCTION {default} RETURNS text LANGUAGE sql RETURN '50ms'")
    with open_write(words_mind, url), pytest.raises(DatabaseError, match=r"open transaction that holds a context"):
        write_in(words_mind, "users/ann")
    with psycopg.connect(url) as connection:
        words_mind.using(connection).set_language("german")
        with pytest.raises(DatabaseError, match=r"50ms for an open transaction that holds all of tenant 'acme'"):
            words_mind.remember("a note")
    with open_write(words_mind, url), pytest.raises(DatabaseError, match=r"holds a write to tenant 'acme'"):
        words_mind.set_language("french")


def test_the_callers_lock_timeout_is_obeyed_and_left_as_it_was(words_mind, url):
    with psycopg.connect(url) as connection:
        words_mind.using(connection).remember("a note")
        assert connection.execute("SHOW lock_timeout").fetchone() == ("0",)
        connection.execute("SET LOCAL lock_timeout = '20ms'")
        with psycopg.connect(url) as other:
            other.execute("SELECT comind.set_language('other', 'german')")
            with Comind(url, embedder="none") as db, pytest.raises(DatabaseError, match="after waiting 20ms"):
                db.tenant("other").using(connection).remember("a note")
        words_mind.using(connection).remember("another note")
        assert connection.execute("SHOW lock_timeout").fetchone() == ("20ms",)


def test_writers_pass_a_call_that_waits_for_the_whole_tenant(words_mind, url, admin):
    with ThreadPoolExecutor(1) as threads:
        with open_write(words_mind, url):
            change = threads.submit(words_mind.set_language, "german")
            eventually(lambda: blocked(admin))
            write_in(words_mind, "users/bob")
            assert not change.done()
        change.result()


def test_the_same_idempotency_key_in_another_tenant_does_not_wait(db, mind, url):
    with psycopg.connect(url) as connection:
        mind.using(connection).record_turn("Hello", "Hi", idempotency_key="1", **ANN)
        assert db.tenant("other").record_turn("Hello", "Hi", idempotency_key="1", **ANN).status == "completed"


def test_the_contexts_that_a_transaction_holds_take_no_shared_memory(words_mind, url, admin):
    def slots_to_update(count):
        notes = [{"content": "old", "context": f"users/{n}", "source_id": str(count)} for n in range(count)]
        words_mind.remember_many(notes)
        with psycopg.connect(url) as connection:
            stored = words_mind.using(connection).remember_many([note | {"content": "new"} for note in notes])
            assert {memory.outcome for memory in stored} == {"updated"}
            held = "SELECT count(*) FROM pg_locks WHERE pid = %s AND locktype <> 'relation'"
            return admin.execute(held, [connection.info.backend_pid]).fetchone()[0]

    assert slots_to_update(200) == slots_to_update(2)


@pytest.mark.parametrize("erased", ["memory", "source", "context", "goal"])
def test_a_turn_in_an_old_snapshot_cannot_store_what_has_been_erased_since(agent, url, admin, erased):
    mind, _ = agent("It is QQ77.", options={"embedder": "none"})
    if erased == "goal":
        mind.add_goal("Guard locker QQ77", context="users/ann")
    else:
        said = mind.remember("My locker code is QQ77. I play the cello.", **ANN)
    if erased == "source":
        fact = mind.conclude("FACT", "Ann's locker code is QQ77", sources=[said.id], doubt="so it does not stand")
    # The fact is not shown, so only the loss of the message's words can stop the turn.
    request = "Any zebras nearby?"
    assert len(mind.compile_context(request, **ANN).shown) == (erased != "goal")
    with old_snapshot(mind, url) as late:
        if erased == "memory":
            mind.forget(said.id)
        elif erased == "source":
            assert mind.forget(fact.id, sources=True).redacted == [said.id]
        else:
            mind.forget(context="users/ann")
        with pytest.raises((DatabaseError, TurnError), match="erased since your transaction began"):
            late.run_agent(request, **ANN)
    assert columns_holding(admin, "qq77") == set()


@pytest.mark.parametrize("sources", [False, True])
def test_a_conclusion_in_an_old_snapshot_cannot_cite_what_has_been_erased_since(words_mind, url, admin, sources):
    said = words_mind.remember("My locker code is QQ77. I play the cello.")
    fact = words_mind.conclude("FACT", "The locker code is QQ77", sources=[said.id])
    with old_snapshot(words_mind, url) as late:
        words_mind.forget(fact.id if sources else said.id, sources=sources)
        with pytest.raises(DatabaseError, match="erased since your transaction began"):
            late.conclude("INSIGHT", "QQ77 is easy to guess", sources=[said.id])
    assert columns_holding(admin, "qq77") == set()


@pytest.mark.parametrize("write", ["resend", "link", "reinforce"])
def test_a_write_that_meets_an_erasure_under_way_brings_nothing_back(words_mind, url, admin, write):
    message = {"content": "My locker code is QQ77. I play the cello.", "source_id": "1"}
    [said] = words_mind.remember_many([message])
    fact = words_mind.conclude("FACT", "The locker code is QQ77", sources=[said.id])
    other = words_mind.remember("harmless", context="users/ann")
    writes = {
        "resend": lambda: words_mind.remember_many([message]),
        "link": lambda: words_mind.link(other.id, "related", fact.id, rationale="QQ77"),
        "reinforce": lambda: words_mind.reinforce([fact.id]),
    }
    with ThreadPoolExecutor(1) as threads:
        with psycopg.connect(url) as connection:
            words_mind.using(connection).forget(fact.id, sources=True)
            racing = threads.submit(writes[write])
            eventually(lambda: blocked(admin))
        with suppress(NotFoundError):
            racing.result()
    assert columns_holding(admin, "qq77") == set()
    assert admin.execute("SELECT count(*) FROM comind_private.uses").fetchone() == (0,)


@pytest.mark.parametrize(("job", "most"), [("cool", 10), ("expire", 20), ("learn", 1)])
def test_a_job_commits_a_little_at_a_time(client, clock, admin, job, most):
    @tool(effect="read")
    def look() -> str:
        """Looks."""
        return "fine"

    db = client(llm=ScriptedLLM([call("look"), "Done."] * 3))
    mind = db.tenant("acme")
    mind.remember_many(notes(30) + notes(30, scratch="draft"))
    for user in range(3):
        mind.run_agent("Look at the ledger", context=f"users/{user}", tools=[look])
    clock.advance(days=400)
    db.run_jobs()
    changes = {
        "cool": "SELECT count(*) FROM comind_private.memories WHERE tier = 'cold' GROUP BY xmin::text",
        "expire": "SELECT count(*) FROM comind_private.audit_events WHERE action = 'erase' GROUP BY xmin::text",
        "learn": "SELECT (payload::jsonb ->> 'turns')::int FROM comind_private.audit_events WHERE action = 'learn'",
    }
    assert max(admin.execute(changes[job]).fetchall()) == (most,)
