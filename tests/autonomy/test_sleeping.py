"""An idle client lets its database sleep, and one that the program drops leaves nothing behind."""

import asyncio
import gc
import threading
from datetime import timedelta

import pytest

from comind_pg import AsyncComind, Comind, doctor
from comind_pg.autonomy import background
from comind_pg.autonomy.engine import Engine
from tests.support.helpers import Clock, contents, eventually

pytestmark = pytest.mark.new_database

OURS = "FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'comind-pg'"


@pytest.fixture(autouse=True)
def _quick_engine(monkeypatch):
    monkeypatch.delenv("COMIND_AUTONOMY")
    monkeypatch.setenv("COMIND_POLL_SECONDS", "0.01")
    monkeypatch.setenv("COMIND_EMBEDDER", "none")


class WatchedClock(Clock):
    """A resting engine reads its clock once for each cycle that it leaves out, which gives tests a count to wait on."""

    readings = 0

    def __call__(self):
        self.readings += 1
        return super().__call__()


@pytest.fixture
def clock():
    return WatchedClock()


@pytest.fixture
def is_resting(clock, monkeypatch):
    """Whether the engine leaves out many cycles in a row."""
    effects, perform = [], Engine._perform
    monkeypatch.setattr(Engine, "_perform", lambda *arguments: (effects.append(1), perform(*arguments))[-1])

    def check():
        done, readings = len(effects), clock.readings
        eventually(lambda: clock.readings > readings + 50)
        return len(effects) == done

    return check


@pytest.fixture
def asleep(admin, is_resting):
    return lambda: eventually(lambda: is_resting() and not connections(admin))


@pytest.fixture
def new_threads():
    before = set(threading.enumerate())
    return lambda: set(threading.enumerate()) - before


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


def connections(admin):
    return admin.execute(f"SELECT {OURS}").rowcount


def unsealed(admin):
    return admin.execute("SELECT FROM comind_private.audit_unsealed").rowcount


def test_a_quiet_client_polls_less_often_before_it_sleeps(client, admin, is_resting):
    client(embedder="none", idle_seconds=3600).tenant("acme").remember("The heron came back")
    eventually(is_resting)
    assert connections(admin) and not unsealed(admin)


def test_an_idle_client_sleeps_in_good_health_and_wakes_for_its_own_writes(client, url, admin, asleep):
    mind = client(embedder="none", idle_seconds=0.1).tenant("acme")
    for writer in (mind, mind, mind.using(admin)):
        writer.remember("The heron came back")
        eventually(lambda: not unsealed(admin))
        asleep()
    findings = doctor(url, tenants=["acme"]).findings
    assert {each.level for each in findings if each.check in ("queue", "sealing")} == {"ok"}
    assert len(mind.recall("heron")) == 3


def test_it_wakes_for_its_next_job_and_hourly_for_other_processes(client, admin, clock, asleep):
    other = client(embedder="none", autonomy=False, idle_seconds=0.1).tenant("acme")
    mind = client(embedder="none", idle_seconds=0.1).tenant("acme")
    mind.remember("Gone soon", expires_at=clock() + timedelta(minutes=20))
    asleep()
    clock.advance(minutes=21)
    eventually(lambda: not admin.execute("SELECT FROM comind_private.memories").rowcount)

    asleep()
    other.remember("From a process with no engine")
    asleep()
    assert unsealed(admin)
    clock.advance(hours=1)
    eventually(lambda: not unsealed(admin))


def test_the_async_client_sleeps_and_wakes_too(url, admin, clock, asleep):
    async def main():
        async with AsyncComind(url, idle_seconds=0.1, clock=clock) as db:
            await db.tenant("acme").remember("The heron came back")
            await asyncio.to_thread(asleep)
            return await db.tenant("acme").recall("heron")

    assert contents(asyncio.run(main())) == ["The heron came back"]


def test_it_works_at_once_after_the_database_has_dropped_its_connections(client, admin):
    mind = client(embedder="none").tenant("acme")
    for _ in range(2):
        mind.remember("The heron came back")
        eventually(lambda: not unsealed(admin))
        assert admin.execute(f"SELECT pg_terminate_backend(pid, 10000) {OURS}").rowcount
    assert len(mind.recall("heron")) == 2


def test_the_worker_backs_off_only_when_asked(cli, monkeypatch):
    def start(engine):
        idle_seconds.append(engine._worker.settings.idle_seconds)
        raise KeyboardInterrupt

    idle_seconds = []
    monkeypatch.setattr(Engine, "start", start)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    assert [cli("worker", *flags).exit_code for flags in ([], ["--back-off"])] == [0, 0]
    assert idle_seconds == [0, 60]


def test_a_dropped_client_seals_and_closes_but_not_while_a_mind_is_in_use(url, admin, new_threads, no_collector):
    mind = Comind(url, poll_seconds=3600).tenant("acme").within("users/ann")
    mind.remember("The heron came back")
    assert unsealed(admin) and len(mind.recall("heron")) == 1
    del mind
    eventually(lambda: not (new_threads() or connections(admin)))
    assert not unsealed(admin)


@pytest.mark.parametrize("has_one_loop", [True, False])
def test_so_does_an_async_one(url, admin, new_threads, no_collector, has_one_loop):
    async def request():
        await AsyncComind(url, poll_seconds=3600).tenant("acme").remember("The heron came back")

    async def serve():
        await request()
        await asyncio.to_thread(eventually, lambda: not connections(admin))

    asyncio.run(serve() if has_one_loop else request())
    eventually(lambda: not (new_threads() or connections(admin)))
    assert not unsealed(admin)


def test_old_clients_make_room_if_only_garbage_or_a_list_holds_them(url, admin, new_threads, no_collector, monkeypatch):
    monkeypatch.setattr(background, "_MOST_AWAKE", 2)
    request = {"db": Comind(url)}
    request["itself"] = request
    threads = new_threads()
    del request
    kept = []
    for _ in range(6):
        kept.append(Comind(url, autonomy=False))
        kept[-1].tenant("acme").contexts()
        eventually(lambda: connections(admin) <= 3)
    eventually(lambda: not threads & new_threads())
    assert kept[0].tenant("acme").contexts() == []
    for db in kept:
        db.close()
