"""The fault benchmark: a short seeded run, and each verdict on a record that breaks it."""

import json
import os
import re
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import psycopg
import pytest

from benchmarks.faults.client import BLOCKED, Client, cause_of
from benchmarks.faults.command import benchmark, options, report
from benchmarks.faults.faults import BEFORE_ACK, CLIENT_KILL, FAULTS, IN_TRANSACTION, OUTAGE, SILENCE, Saboteur
from benchmarks.faults.intents import MIX
from benchmarks.faults.journal import Journal, Reader, of_kind
from benchmarks.faults.long_transaction import writers_behind
from benchmarks.faults.operations import give_first_memories
from benchmarks.faults.proxy import Proxy
from benchmarks.faults.server import loopback_server
from benchmarks.faults.stored import Stored, read_stored
from benchmarks.faults.supervisor import Supervisor
from benchmarks.faults.verdicts import Judge, never_happened, silences
from comind_pg import DatabaseError, EmbeddedServer
from comind_pg.store.failures import translate
from scripts import ROOT

SHORT_FORM = "--seed 8 --seconds 3 --clients 4 --tenants 12 --lease-seconds 1 --call-seconds 8"
RAM_DISK = Path("/dev/shm")
COUNT = re.compile(r"^\| (.+?) +\| (\d+) +\|$", re.MULTILINE)


def test_every_promise_holds_in_a_short_run():
    command = [sys.executable, "-m", "benchmarks.faults", *SHORT_FORM.split()]
    # Much of so short a run is waiting for the disk, which an immediate stop does not put to the test anyway.
    has_room = RAM_DISK.is_dir() and shutil.disk_usage(RAM_DISK).free > 2**30
    environment = os.environ | ({"TMPDIR": str(RAM_DISK)} if has_room else {})
    run = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    counts = dict(COUNT.findall(run.stdout))
    assert all(int(counts[kind]) > 0 for kind in (*MIX, *FAULTS)) and counts["audit chains checked"] == "12"


def test_a_failed_run_keeps_its_journals_and_its_database(monkeypatch, capsys):
    def store_and_stop(supervisor):
        give_first_memories(supervisor._server.url, supervisor._journal, 2)

    monkeypatch.setattr(Supervisor, "run", store_and_stop)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    with mock.patch.dict(os.environ):
        assert benchmark(options([])) == 1
    home = Path(re.search(r"kept in (.+)\. Delete", capsys.readouterr().out)[1])
    server = EmbeddedServer(home)
    try:
        assert list(json.loads((home / "breaches.json").read_text())) == ["kinds that never happened"]
        assert len(of_kind(Reader(home / "journals").events(), "ack")) == 2
        with psycopg.connect(server.start()) as admin:
            assert admin.execute("SELECT count(*) FROM comind_private.memories").fetchone() == (2,)
    finally:
        server.stop()
        shutil.rmtree(home)


class Record:
    """A run in which everything happened, and nothing went wrong."""

    def __init__(self):
        self.events, self.stored, self.acks = [], Stored(), {}
        self.add("limits", longest_call=20)
        self.add("ready", at=0)
        self.held = self.add("held", seconds=2, held_up=[], unended=[])
        for fault in FAULTS:
            self.add("fault", fault=fault, **({"began": 1, "at": 2} if fault == OUTAGE else {}))
        self.add("error", kind="write", cause="unavailable", began=0.5, at=1.5, message="down")
        self.add("effect", mark="mk1x1z")
        marks = {"turn": ["mk1x1z", "mk1x2z"], "bulk write": ["mk1x3z", "mk1x4z"], "transaction": ["mk1x5z"]}
        marks |= {"dated write": ["mk1x10z", "mk1x11z"], "write that expires": ["mk1x12z"]}
        erasures = {"erase a memory": ["mk1x6z"], "age out": ["mk1x10z"]}
        for kind in MIX:
            ids = {mark: f"id of {mark}" for mark in marks.get(kind, [])}
            erases = erasures.get(kind, [])
            names = {"id": kind, "kind": kind}
            stores = ["mk1x7z"] if kind == "transaction rolled back" else list(ids)
            self.add("intent", tenant="tenant-1", context=kind, marks=stores, erases=erases, **names)
            self.acks[kind] = self.add("ack", began=3, is_retry=True, ids=ids, saw=["tenant-1"], **names)
            self.stored.copies |= {mark: [id] for mark, id in ids.items()}
            self.stored.audited |= set(ids.values())
        self.acks["turn"] |= {"receipts": ["succeeded", "replayed"], "shown": ["mk1x6z"], "used": []}
        # This reply repeated what was erased, and went with it.
        turn = self.intend("turn", ["mk1x13z", "mk1x14z"])
        self.repeating = self.add("ack", id=turn["id"], kind="turn", began=3, is_retry=False, ids={"mk1x14z": "its id"})
        self.repeating |= {"shown": ["mk1x6z", "mk1x3z"], "used": ["mk1x6z"]}
        self.stored.audited.add("its id")
        del self.stored.copies["mk1x10z"]
        self.acks["erase a memory"]["erased"] = ["an erased id"]
        self.stored.orders.add("mk1x5z")

    def add(self, event, **fields):
        self.events.append({"event": event, "process": "client-0-1", "at": 4} | fields)
        return self.events[-1]

    def intend(self, kind, marks, **fields):
        names = {"id": f"another {kind}", "kind": kind, "tenant": "tenant-1"}
        return self.add("intent", marks=marks, erases=[], **names | fields)

    def write_before_the_erasure(self, mark, **place):
        """An acknowledged write, by default in the context that is erased, of which nothing is stored."""
        intent = self.intend("write", [mark], at=1, **{"context": "erase a context"} | place)
        self.add("ack", id=intent["id"], kind="write", began=1, at=2, is_retry=False, ids={mark: "its id"})
        self.stored.audited.add("its id")


def failed(events, stored):
    return [name for name, breaches in Judge(events, stored).verdicts().items() if breaches]


BREACHES = [
    ("writes lost", lambda r: r.stored.copies.pop("mk1x1z")),
    ("replies lost", lambda r: r.stored.copies.pop("mk1x2z")),
    ("replies lost", lambda r: r.repeating.update(used=["mk1x3z"])),
    ("aged out too soon", lambda r: r.stored.copies.pop("mk1x11z")),
    ("aged out too soon", lambda r: r.stored.copies.pop("mk1x12z")),
    ("erasures undone", lambda r: r.stored.mentions.append(("memories", "tenant-1", "mk1x10z"))),
    ("silent connection", lambda r: r.add("fault", fault=SILENCE, at=5)),
    (
        "silent connection",
        lambda r: (
            r.add("fault", fault=SILENCE, at=20),
            r.add("error", kind="write", cause="unavailable", began=19, at=41, message=""),
        ),
    ),
    ("long transaction", lambda r: r.held["held_up"].append("client-1-1")),
    ("long transaction", lambda r: r.held["unended"].append("the erasure of its context")),
    ("writes lost", lambda r: r.stored.copies.update(mk1x3z=["another id"])),
    ("writes lost", lambda r: r.write_before_the_erasure("mk2x1z", tenant="tenant-2")),
    ("writes doubled", lambda r: r.stored.copies["mk1x3z"].append("another id")),
    ("half done", lambda r: r.stored.orders.clear()),
    ("half done", lambda r: r.intend("bulk write", ["mk1x3z", "mk1x9z"])),
    ("after a rollback", lambda r: (r.stored.copies.update(mk1x7z=["an id"]), r.stored.orders.add("mk1x7z"))),
    ("erasures undone", lambda r: r.stored.mentions.append(("turn_texts", "tenant-1", "mk1x6z"))),
    (
        "erasures undone",
        lambda r: (r.write_before_the_erasure("mk1x8z"), r.stored.mentions.append(("memories", "tenant-1", "mk1x8z"))),
    ),
    ("erasures undone", lambda r: r.stored.ids.add("an erased id")),
    ("tool writes repeated", lambda r: r.add("effect", mark="mk1x1z")),
    ("crossed tenants", lambda r: r.stored.mentions.append(("memories", "tenant-2", "mk1x1z"))),
    ("crossed tenants", lambda r: r.acks["recall"]["saw"].append("tenant-2")),
    ("deadlocks", lambda r: r.add("error", kind="write", cause="deadlock", began=3, message="")),
    ("chains broken", lambda r: r.acks["audit checkpoint"].update(problem="entry 1 was edited")),
    ("chains broken", lambda r: r.stored.audited.clear()),
    ("to recover", lambda r: r.add("ready", process="client-1-1", at=0)),
    ("to recover", lambda r: r.add("stuck", victim="worker-0-1", problem="ended")),
    ("to recover", lambda r: r.add("error", kind="write", cause="unavailable", began=20, at=21, message="")),
    ("unexpected errors", lambda r: r.add("error", kind="write", cause="unexpected", began=3, message="")),
    ("never happened", lambda r: r.events.remove(r.acks["conclusion"])),
    ("never happened", lambda r: r.events.remove(next(e for e in r.events if e.get("fault") == "model hung"))),
]


@pytest.mark.parametrize(("verdict", "breach"), BREACHES)
def test_each_verdict_can_fail_the_run(verdict, breach):
    record = Record()
    assert report(record.events, record.stored, 0) == 0
    breach(record)
    [found] = failed(record.events, record.stored)
    assert verdict in found and report(record.events, record.stored, 0) == 1


def test_damage_to_a_real_database_is_found(url, admin, tmp_path):
    give_first_memories(url, Journal(tmp_path, "supervisor"), 3)
    with (tmp_path / "supervisor.jsonl").open("a") as journal:
        journal.write('{"event": "cut sho')
    events = Reader(tmp_path).events()
    admin.execute("CREATE TABLE public.orders (mark text)")
    assert failed(events, read_stored(url, events)) == ["kinds that never happened"]
    admin.execute("""
        UPDATE comind_private.memories SET content = replace(content, 'mk0', 'mk1') WHERE tenant = 'tenant-0';
        UPDATE comind_private.audit_events SET actor = 'somebody else' WHERE tenant = 'tenant-2'""")
    assert failed(events, read_stored(url, events))[:-1] == [
        "acknowledged writes lost",
        "writes doubled",
        "rows that crossed tenants",
        "audit chains broken",
    ]


class Killed(BaseException):
    pass


class Stage:
    """Real clients of one seat and one tenant, which take one step at a time."""

    def __init__(self, url, folder):
        self.url, self.folder = url, folder
        self.clients = []
        # By kind of fault: what happens to the next client that comes to its place.
        self.scripted = {}

    def next_client(self):
        self.clients.append(Client(self.url, self.folder, seed=1, tenants=1, slot=0, life=len(self.clients) + 1))
        return self.clients[-1]

    def kill_at(self, fault):
        def die():
            raise Killed

        self.scripted[fault] = die
        return pytest.raises(Killed)

    def events(self):
        return Reader(self.folder).events()

    def breaches(self):
        verdicts = Judge(self.events(), read_stored(self.url, self.events())).verdicts()
        return {name: found for name, found in verdicts.items() if found and name != "kinds that never happened"}


@pytest.fixture
def stage(url, admin, tmp_path, monkeypatch):
    admin.execute("CREATE TABLE public.orders (mark text)")
    stage = Stage(url, tmp_path)
    monkeypatch.setattr(Saboteur, "may_die", lambda _, fault: stage.scripted.pop(fault, lambda: None)())
    monkeypatch.setattr(Client, "_route", lambda _, url: url)
    monkeypatch.setattr(Saboteur, "may_fail", lambda _, provider: None)
    yield stage
    for client in stage.clients:
        client.close()


def bulk_write(client, context):
    return client.intents.next_of("bulk write") | {"context": context}


def test_erasing_a_context_takes_what_a_killed_client_wrote_there_and_nothing_else(stage, admin):
    first = stage.next_client()
    first.begin(elsewhere := bulk_write(first, "office/desk-10"))
    first.begin(bulk_write(first, "office/desk-1"))
    with stage.kill_at(BEFORE_ACK):
        first.begin(bulk_write(first, "office/desk-1"))
    # The successor learns of the context from the write that it retries, and knows nothing of the one before.
    successor = stage.next_client()
    successor.retry()
    successor.begin(successor.intents.next_of("erase a context"))
    assert len(of_kind(stage.events(), "ack")[-1]["erased"]) == 24
    assert stage.breaches() == {}

    successor.begin(afterwards := bulk_write(successor, "office/desk-1"))
    assert stage.breaches() == {}
    admin.execute("SELECT comind.forget('tenant-0', context => 'office')")
    lost = [breach.split()[0] for breach in stage.breaches()["acknowledged writes lost"]]
    assert lost == elsewhere["marks"] + afterwards["marks"]


def test_a_connection_lost_just_before_a_rollback_counts_as_an_outage(stage, admin):
    began = time.monotonic()
    stage.scripted[IN_TRANSACTION] = lambda: admin.execute("""
        SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity
        WHERE datname = current_database() AND state = 'idle in transaction'""")
    client = stage.next_client()
    client.begin(client.intents.next_of("transaction rolled back"))
    [error] = of_kind(stage.events(), "error")
    assert error["message"] == "Rollback(None)"
    # Only an outage excuses it.
    assert list(stage.breaches()) == ["failures to recover"]
    Journal(stage.folder, "supervisor").write("fault", fault=OUTAGE, began=began)
    assert stage.breaches() == {}


def test_a_silence_that_a_kill_cut_short_is_no_hang_and_must_happen_again():
    silence = {"event": "fault", "process": "client-1-1", "at": 1, "fault": SILENCE}
    kill = {"event": "fault", "process": "supervisor", "at": 1.1, "fault": CLIENT_KILL, "victim": "client-1-1"}
    assert silences([silence]) == [("client-1-1", None)] and SILENCE not in never_happened([silence])
    assert silences([silence, kill]) == [] and SILENCE in never_happened([silence, kill])


def test_a_write_on_a_silent_connection_commits_and_is_never_answered():
    with tempfile.TemporaryDirectory(prefix="comind-test-") as home, loopback_server(Path(home)) as server:
        proxy = Proxy(server.admin_url, goes_silent=lambda request: b"INSERT" in request)
        with psycopg.connect(proxy.url, autocommit=True) as silent, psycopg.connect(proxy.url) as other:
            silent.pgconn.send_query(b"INSERT INTO public.orders VALUES ('a mark')")
            while not other.execute("SELECT FROM public.orders").rowcount:
                time.sleep(0.01)
            assert select.select([silent.fileno()], [], [], 0.2)[0] == []
            silent.close()


def test_a_write_that_waits_behind_a_transaction_is_seen(url, mind):
    mind.remember("The depot opens at nine")
    with ThreadPoolExecutor() as threads, psycopg.connect(url) as holder:
        holder.execute("LOCK comind_private.memories IN SHARE MODE")
        assert writers_behind(holder) == set()
        write = threads.submit(mind.remember, "The depot closes at five")
        while not (behind := writers_behind(holder)) and not write.done():
            time.sleep(0.01)
        assert behind == {"comind-pg"}


def test_an_erasure_that_times_out_must_say_why():
    erasure = {"kind": "erase a context"}
    assert cause_of(DatabaseError("an open transaction holds the context"), erasure, False) == BLOCKED
    assert cause_of(DatabaseError("canceling statement due to lock timeout"), erasure, False) == "unexpected"


def test_a_deadlock_is_not_taken_for_an_outage():
    error = psycopg.errors.DeadlockDetected("deadlock detected")
    assert {cause_of(each, {"kind": "write"}, False) for each in (error, translate(error))} == {"deadlock"}
    assert cause_of(KeyError("id"), {"kind": "write"}, False) == "unexpected"
