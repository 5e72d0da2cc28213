"""Nobody waits for a stranger, and every wait ends."""

import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import anyio
import psycopg
import pytest

from comind_pg import AsyncComind, Comind, DatabaseError, DatabaseUnavailableError
from comind_pg.client import driver
from comind_pg.store import deadlines
from comind_pg.store.calls import NO_LANE
from comind_pg.testing import ScriptedLLM
from tests.support.helpers import at_once, contents, eventually
from tests.support.relay import relay_to


@pytest.fixture
def relay(url):
    with relay_to(url) as relay:
        yield relay


@contextmanager
def contexts_locked(mind, url, *contexts):
    with psycopg.connect(url) as connection:
        for context in contexts:
            source = mind.remember("a note", context=context)
            mind.using(connection).conclude("FACT", "The context is held", sources=[source.id], context=context)
        yield


def blocked(admin):
    query = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
    return admin.execute(query).fetchone()[0]


def conclude(mind, context, number=0):
    source = mind.remember(f"note {number}", context=context, source_id=str(number))
    return lambda: mind.conclude("FACT", f"Fact {number}", sources=[source.id], context=context)


def test_writers_that_wait_for_one_context_hold_up_no_other_user_or_tenant(either_client, words_mind, url, admin):
    db = either_client(connect_timeout=60, llm=ScriptedLLM("Hello!"))
    acme, other = db.tenant("acme"), db.tenant("other")
    writes = [conclude(acme, "users/ann", number) for number in range(12)]
    doomed = acme.remember("forget this", context="users/ann")
    with ThreadPoolExecutor(13) as threads:
        with contexts_locked(words_mind, url, "users/ann"):
            waiting = [threads.submit(write) for write in writes]
            eventually(lambda: blocked(admin) == 6)
            conclude(acme, "users/bob")()
            assert acme.run_agent("Hello", context="users/bob").status == "completed"
            assert contents(acme.recall("forget", context="users/ann")) == ["forget this"]

            erasure = threads.submit(acme.forget, doomed.id)
            eventually(lambda: blocked(admin) == 7 or erasure.done())
            assert contents(acme.recall("Fact", context="users/bob")) == ["Fact 0"]
            other.remember("the heron")
            assert at_once(4, lambda _: contents(other.recall("heron"))) == [["the heron"]] * 4
            assert not any(write.done() for write in waiting)
        assert len({write.result().id for write in waiting}) == 12


def test_a_call_that_gets_no_connection_names_the_limit(either_client, words_mind, url, admin):
    db = either_client(pool_size=3, connect_timeout=2)
    acme, other = db.tenant("acme"), db.tenant("other")
    ann, bob, stranger = conclude(acme, "ann"), conclude(acme, "bob"), conclude(other, "eve")
    with (
        ThreadPoolExecutor(3) as threads,
        Comind(url, embedder="none") as holder,
        contexts_locked(words_mind, url, "ann", "bob"),
        contexts_locked(holder.tenant("other"), url, "eve"),
    ):
        steps = [
            (ann, ann, r"one context's share of the pool \(1 of 3"),
            (bob, acme.status, r"tenant 'acme' has its share of the pool \(2 of 3"),
            (stranger, db.tenant("third").status, "all 3 of the pool's connections are busy"),
        ]
        for count, (write, refused, limit) in enumerate(steps, 1):
            threads.submit(write)
            eventually(lambda count=count: blocked(admin) == count)
            with pytest.raises(DatabaseUnavailableError, match=f"{limit}.*pool_size.*connect_timeout"):
                refused()
    assert acme.status().memories


def test_a_lone_tenant_can_use_most_of_the_pool(either_client, words_mind, url, admin):
    acme, contexts = either_client(connect_timeout=60).tenant("acme"), [f"users/{n}" for n in range(12)]
    writes = [conclude(acme, context) for context in contexts]
    with ThreadPoolExecutor(12) as threads, contexts_locked(words_mind, url, *contexts):
        waiting = [threads.submit(write) for write in writes]
        eventually(lambda: blocked(admin) == 8)
    assert all(write.result() for write in waiting)


def test_an_overdue_call_is_cancelled_on_the_server_and_its_connection_is_dropped(
    either_client, words_mind, url, admin
):
    acme = either_client(call_timeout=2, pool_size=1).tenant("acme")
    write = conclude(acme, "ann")
    with ThreadPoolExecutor(1) as threads, contexts_locked(words_mind, url, "ann"):
        overdue = threads.submit(write)
        waiter = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
        pid = eventually(lambda: admin.execute(waiter).fetchone())
        with pytest.raises(DatabaseError, match=r"timed out after 2 seconds.*did not commit.*call_timeout"):
            overdue.result()
        eventually(lambda: not admin.execute("SELECT FROM pg_stat_activity WHERE pid = %s", pid).rowcount)
    assert "Fact 0" not in contents(acme.recall("Fact", context="ann"))


def test_a_silent_server_ends_a_call_and_the_engines_too(either_client, relay):
    db = either_client(relay.url, call_timeout=2)
    acme = db.tenant("acme")
    acme.remember("first note")
    for function, call in [(b"remember_many", lambda: acme.remember("second note")), (b"due_tenants", db.run_jobs)]:
        relay.silent_after = function
        with pytest.raises(DatabaseUnavailableError, match=r"within 2 seconds.*may have committed.*call_timeout"):
            call()
        relay.is_answering.set()
    assert sorted(contents(acme.recall("note"))) == ["first note", "second note"]
    assert db.run_jobs().done


def test_by_default_bulk_work_outlasts_an_ordinary_call(either_client, url, admin, monkeypatch, tmp_path):
    acme = either_client().tenant("acme")
    acme.remember("first note")
    monkeypatch.setattr(deadlines, "_ORDINARY_SECONDS", 0.5)
    bulk = [
        lambda: acme.export_tenant(tmp_path / "export"),
        lambda: acme.remember_many({"content": f"note {n}", "metadata": {"pad": "x" * 2000}} for n in range(60)),
        lambda: acme.set_language("dutch"),
        lambda: acme.forget(context="nobody"),
    ]
    for work in bulk:
        with ThreadPoolExecutor(1) as threads:
            with psycopg.connect(url) as holder:
                holder.execute("LOCK comind_private.memories")
                slow = threads.submit(work)
                eventually(lambda: blocked(admin))
                with pytest.raises(DatabaseError, match="timed out"):
                    acme.recall("note")
            slow.result()


def test_a_callers_connection_has_no_deadline_and_stays_open(words_mind, url, admin):
    with Comind(url, embedder="none", call_timeout=1) as db, psycopg.connect(url) as own, ThreadPoolExecutor() as pool:
        ours, theirs = conclude(db.tenant("acme"), "ann", 1), conclude(db.tenant("acme").using(own), "ann", 2)
        with contexts_locked(words_mind, url, "ann"):
            waiting = pool.submit(theirs)
            eventually(lambda: blocked(admin))
            with pytest.raises(DatabaseError, match="timed out"):
                ours()
        assert waiting.result().content == "Fact 2"


def test_a_call_is_one_round_trip(either_client, relay):
    acme = either_client(relay.url, pool_size=1).tenant("acme")
    acme.remember("a note")
    relay.sent.clear()
    acme.status()
    assert len(relay.sent) == 1


@pytest.mark.skipif(not hasattr(socket, "TCP_KEEPIDLE"), reason="this system does not show the keepalive's period")
@pytest.mark.parametrize(
    ("options", "in_url", "expected"),
    [({}, "", 30), ({"keepalive_seconds": 7}, "", 7), ({}, " keepalives_idle=9", 9), ({"keepalive_seconds": 0}, "", 0)],
)
def test_connections_have_keepalives(relay, options, in_url, expected):
    with (
        Comind(relay.url + in_url, embedder="none", **options) as db,
        db._pool.connection(NO_LANE, is_bulk=False) as connection,
        socket.fromfd(connection.fileno(), socket.AF_INET, socket.SOCK_STREAM) as ours,
    ):
        is_on = ours.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        assert (is_on and ours.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE)) == expected


def with_turns(url, scenario):
    async def main():
        async with AsyncComind(url, embedder="none", llm=ScriptedLLM("Hello!"), turn_wait_seconds=0) as db:
            await scenario(db.tenant("acme"))

    asyncio.run(main())


async def until(check):
    await asyncio.to_thread(eventually, check)


@pytest.mark.parametrize("cancellations", [1, 2, 50])
def test_a_turn_cancelled_while_it_begins_is_failed(relay, admin, cancellations, monkeypatch):
    monkeypatch.setattr(driver, "_SHIELD_SECONDS", 60)

    async def scenario(mind):
        relay.silent_after = b"begin_turn"
        turn = asyncio.create_task(mind.run_agent("Hello", thread="t"))
        await until(lambda: admin.execute("SELECT FROM comind_private.turns").rowcount)
        turn.cancel()
        relay.is_answering.set()
        for _ in range(cancellations - 1):
            await asyncio.sleep(0.001)
            turn.cancel()
        await asyncio.wait([turn])
        assert turn.cancelled() and [trace.status for trace in await mind.traces(thread="t")] == ["failed"]
        assert (await mind.run_agent("Hello again", thread="t")).status == "completed"

    with_turns(relay.url, scenario)


def test_a_turn_cancelled_at_any_moment_frees_its_thread(url):
    async def scenario(mind):
        await mind.run_agent("Hello")
        for milliseconds in range(0, 60, 2):
            # This kind of cancellation comes again at every await.
            with anyio.move_on_after(milliseconds / 1000):
                await mind.run_agent("Hello", thread="t")
        statuses = {trace.status for trace in await mind.traces(thread="t", limit=100)}
        assert "failed" in statuses and "running" not in statuses

    with_turns(url, scenario)


def test_a_turn_that_waits_to_begin_can_still_be_cancelled(url, admin, monkeypatch):
    monkeypatch.setattr(driver, "_SHIELD_SECONDS", 0.1)

    async def scenario(mind):
        with psycopg.connect(url) as holder:
            holder.execute("LOCK comind_private.turns")
            turn = asyncio.create_task(mind.run_agent("Hello", thread="t"))
            await until(lambda: blocked(admin))
            turn.cancel()
            await asyncio.wait([turn])
            assert turn.cancelled() and not blocked(admin)
        assert await mind.traces(thread="t") == []

    with_turns(url, scenario)
