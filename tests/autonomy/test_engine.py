"""The background engine: that it starts, shares the work, and stops."""

import asyncio
import os
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import psycopg
import pytest

from comind_pg import AsyncComind, Comind, ConfigurationError
from comind_pg.testing import HashEmbedder, ScriptedLLM
from tests.support.helpers import WatchedEmbedder, activity, contents, events, eventually, in_child, notes
from tests.support.stand_in import HANG, StandIn


@pytest.fixture(autouse=True)
def _default_settings(monkeypatch):
    monkeypatch.delenv("COMIND_AUTONOMY")
    monkeypatch.setenv("COMIND_POLL_SECONDS", "0.05")


def engine_threads():
    return [thread for thread in threading.enumerate() if thread.name == "comind-engine"]


def job_of(mind, name):
    return next((job for job in mind.status().jobs if job.job == name), None)


def start_worker(url, *arguments, **settings):
    settings = {"database_url": url, "embedder": "none"} | settings
    variables = os.environ | {f"COMIND_{name.upper()}": str(value) for name, value in settings.items()}
    command = [sys.executable, "-m", "comind_pg", "worker", *arguments]
    return subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def test_the_fiftieth_memory_leads_to_a_consolidation(url, admin, monkeypatch):
    monkeypatch.delenv("COMIND_POLL_SECONDS")
    with Comind(url, embedder=HashEmbedder()) as db:
        mind = db.tenant("acme")
        mind.remember_many(notes(49))
        eventually(lambda: mind.status().unsealed == 0)
        assert (mind.status().unconsolidated, events(admin, "consolidate")) == (49, [])
        mind.remember("the fiftieth")
        [(tenant, counts)] = eventually(lambda: events(admin, "consolidate"))
    assert (tenant, counts["memories"]) == ("acme", 50)


def test_so_does_a_day(client, clock, admin):
    mind = client().tenant("acme")
    clock.advance(hours=23)
    mind.remember("only one")
    eventually(lambda: mind.status().unsealed == 0)
    assert events(admin, "consolidate") == []
    clock.advance(hours=1)
    eventually(lambda: events(admin, "consolidate"))


def test_the_async_client_runs_it_too(url):
    async def main():
        async with AsyncComind(url, embedder="none") as db:
            mind = db.tenant("acme")
            await mind.remember_many(notes(50))
            await asyncio.to_thread(eventually, lambda: observer.tenant("acme").status().unconsolidated == 0)
            return await db.run_jobs()

    with Comind(url, embedder="none", autonomy=False) as observer:
        assert asyncio.run(main()).failed == {}
    assert engine_threads() == []


def test_it_stays_off_when_told_in_a_command_and_on_a_read_only_connection(client, url, cli, monkeypatch):
    mind = client(autonomy=False).tenant("acme")
    mind.remember_many(notes(50))
    assert engine_threads() == []
    monkeypatch.setattr("comind_pg.autonomy.engine.Engine.start", lambda _: pytest.fail("it started"))
    assert cli("status", "--tenant", "acme").exit_code == 0
    with Comind(url + "&options=-cdefault_transaction_read_only%3Don", embedder="none", autonomy=False) as reader:
        assert reader.run_jobs().done == {}
    assert mind.status().unconsolidated == 50


def test_a_job_is_queued_with_its_cause_or_not_at_all(client, url):
    db = client(autonomy=False)
    for ending, consolidations in (("rollback", 0), ("commit", 1)):
        with psycopg.connect(url) as connection:
            db.tenant("acme").using(connection).remember_many(notes(50))
            assert db.run_jobs().done == {}
            getattr(connection, ending)()
        assert db.run_jobs().done["consolidate"] == consolidations


def test_it_embeds_cools_expires_and_folds_unasked(client, clock, admin):
    embedder = WatchedEmbedder()
    mind = client(embedder=embedder).tenant("acme")
    old = client(embedder="none", autonomy=False).tenant("acme").remember("stored by words alone")
    eventually(lambda: mind.get(old.id).embedded)
    mind.remember("passing", scratch="s")
    mind.branch()
    mind.reinforce(old.id)
    mind.reinforce(old.id)
    usage = mind.usage_of(old.id, now=(then := clock()))
    clock.advance(days=181)
    eventually(lambda: mind.get(old.id).tier == "cold" and mind.status().memories == 1)
    eventually(lambda: admin.execute("SELECT count(*) FROM comind_private.uses").fetchone() == (1,))
    assert mind.usage_of(old.id, now=then).access == pytest.approx(usage.access)
    assert [branch.status for branch in mind.branches()] == ["expired"]


def test_traces_are_archived_only_by_a_retention(client, clock):
    mind = client(llm=ScriptedLLM("Oslo is in Norway."), autonomy=False).tenant("acme")
    turn = mind.run_agent("Where is Oslo?").trace
    clock.advance(days=31)
    for days, has_prompt in ((None, True), (32, True), (30, False)):
        client(autonomy=False, trace_retention_days=days).run_jobs()
        assert bool(mind.trace(turn.id).model_calls[0].prompt) == has_prompt
    assert contents(mind.recall("Norway"))[0] == "Oslo is in Norway."


def test_only_a_fit_process_takes_a_job(client, caplog):
    embedder = WatchedEmbedder()
    owner = client(embedder=embedder, autonomy=False, audit_hmac_secret="ours")
    mind = owner.tenant("acme")
    mind.remember("first")
    mind.seal_audit()
    embedder.is_down = True
    mind.remember_many(notes(50))
    client(embedder=HashEmbedder(16), autonomy=False, audit_hmac_secret="another").run_jobs()
    status = mind.status()
    assert (status.unconsolidated, status.unembedded, status.is_degraded) == (0, 50, False)
    assert status.to_distil and status.unsealed and "left unsealed" in caplog.text
    assert not any(job.stalls for job in status.jobs)


def test_a_large_tenant_does_not_keep_a_small_one_waiting(client, admin):
    db = client(embedder="none", autonomy=False)
    db.tenant("large").remember_many(notes(600))
    db.tenant("small").remember_many(notes(50))
    db.run_jobs()
    assert [tenant for tenant, _ in events(admin, "consolidate")] == ["large", "small", "large", "large"]


def test_an_idle_tenant_is_not_visited(client, admin):
    db = client(autonomy=False)
    db.tenant("idle").remember("once")
    db.run_jobs()
    db.tenant("busy").remember("again")
    worker = '{"jobs": ["seal", "embed", "fold", "cool", "expire", "archive", "consolidate"]}'
    assert admin.execute("SELECT * FROM comind.due_tenants(%s)", [worker]).fetchall() == [("busy",)]


def test_a_hanging_model_holds_up_neither_recall_nor_sealing_nor_closing(client):
    is_asked, is_over = threading.Event(), threading.Event()
    db = client(llm=ScriptedLLM(critique=lambda _: (is_asked.set(), is_over.wait(), "{}")[-1]), pool_size=1)
    mind = db.tenant("acme")
    mind.remember_many(notes(50))
    assert is_asked.wait(60)
    mind.remember("the heron came back")
    assert contents(mind.recall("heron"))[0] == "the heron came back"
    eventually(lambda: mind.status().unsealed == 0)
    db.close()
    job = job_of(client(autonomy=False).tenant("acme"), "distil")
    assert (job.is_running, job.last_outcome, job.stalls, engine_threads()) == (False, "released", 0, [])
    is_over.set()


def test_a_forked_child_has_its_own_connections_and_engine(client, admin):
    mind = client().tenant("acme")
    mind.remember("before")
    sessions = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'comind-pg'"
    eventually(lambda: mind.status().unsealed == 0)
    before = set(admin.execute(sessions))

    def child():
        assert engine_threads() == []
        for number in range(20):
            assert mind.remember(f"child {number}").content == f"child {number}"
        assert len(engine_threads()) == 2

    process = in_child(child)
    for number in range(20):
        assert mind.remember(f"parent {number}").content == f"parent {number}"
    process.join()
    assert (process.exitcode, mind.status().memories) == (0, 41)
    assert before <= set(admin.execute(sessions))


def test_four_workers_apply_each_effect_once_to_a_hundred_tenants(client, url, admin):
    db = client(embedder="none", autonomy=False)
    tenants = [f"t{number}" for number in range(100)]
    for tenant in tenants:
        db.tenant(tenant).remember_many(notes(8, thread="chat"))
    admin.execute("UPDATE comind_private.unconsolidated SET at = date_subtract(at, '25 hours', 'UTC')")
    workers = [start_worker(url, "--once") for _ in range(4)]
    reports = [worker.communicate()[0] for worker in workers]
    assert [worker.returncode for worker in workers] == [0] * 4, reports
    assert sum("consolidate" in report for report in reports) > 1
    for action in ("consolidate", "summarise", "conclude"):
        assert Counter(tenant for tenant, _ in events(admin, action)) == Counter(tenants)
    assert all(db.tenant(tenant).verify_audit().ok for tenant in tenants[::10])


def test_a_worker_stops_cleanly_on_sigterm_and_another_resumes_a_killed_ones_job(client, url, monkeypatch):
    """Case 26."""
    monkeypatch.setenv("COMIND_AUDIT_HMAC_SECRET", "so that the worker has nothing to warn of")
    mind = client(embedder="none", autonomy=False).tenant("acme")
    mind.remember_many(notes(50))
    with StandIn(HANG) as server:
        model = {"llm": "openai:any", "llm_url": server.url, "job_lease_seconds": 1}
        for asked, (stop, exit_code) in enumerate([(signal.SIGTERM, 0), (signal.SIGKILL, -9)]):
            worker = start_worker(url, **model)
            try:
                eventually(lambda asked=asked: len(server.requests) > asked)
                worker.send_signal(stop)
                assert (worker.communicate(timeout=60)[0], worker.returncode) == ("The worker is running.\n", exit_code)
            finally:
                worker.kill()
            assert job_of(mind, "distil").last_outcome == "released"
    llm = ScriptedLLM()
    client(embedder="none", llm=llm)
    eventually(lambda: mind.status().to_distil == 0 and not job_of(mind, "distil").is_running)
    assert (len(llm.calls), job_of(mind, "distil").stalls) == (3, 0)


@pytest.mark.parametrize("hook", [{"on_degraded": "x"}, {"clock": datetime.now}, {"clock": time.time}, {"clock": 5}])
def test_a_hook_that_cannot_work_is_refused_at_once(hook):
    with pytest.raises(ConfigurationError, match=f"{next(iter(hook))} must"):
        AsyncComind(embedder="none", **hook)


@pytest.mark.parametrize("step", ["conclude", "forget"])
def test_a_job_gives_way_to_a_transaction_that_would_deadlock_with_it(client, clock, url, admin, step):
    # The job's patience is a share of this, and so lasts until the caller has made its move.
    admin.execute(f"ALTER DATABASE {admin.info.dbname} SET deadlock_timeout = '5s'")
    mind = (db := client(autonomy=False)).tenant("acme")
    first, second, spare = mind.remember_many(notes(3))
    mind.conclude("FACT", "Ann keeps bees", sources=[first.id])
    clock.advance(days=1)
    waiting = f"SELECT FROM {activity(admin)} WHERE datname = current_database() AND wait_event_type = 'Lock'"
    with ThreadPoolExecutor() as pool, psycopg.connect(url) as connection:
        # Were the two to wait for each other, the caller would be the first to be examined.
        connection.execute(f"SET deadlock_timeout = '{'10ms' if step == 'conclude' else '1s'}'")
        own = mind.using(connection)
        own.conclude("FACT", "Bob keeps goats", sources=[first.id])
        jobs = pool.submit(db.run_jobs)
        eventually(lambda: admin.execute(waiting).rowcount or jobs.done())
        own.conclude("FACT", "Ann keeps bees", sources=[second.id]) if step == "conclude" else own.forget(spare.id)
    assert jobs.result().failed == {}
    clock.advance(days=1)
    db.run_jobs()
    assert mind.status().unconsolidated == 0
