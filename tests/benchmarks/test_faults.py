"""The fault benchmark: a short seeded run, and each verdict on a record that breaks it."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest

from benchmarks.faults.client import cause_of
from benchmarks.faults.command import report
from benchmarks.faults.faults import FAULTS, OUTAGE
from benchmarks.faults.intents import MIX
from benchmarks.faults.journal import Journal, Reader
from benchmarks.faults.operations import give_first_memories
from benchmarks.faults.stored import Stored, read_stored
from benchmarks.faults.verdicts import Judge
from comind_pg.store.failures import translate
from scripts.freeze_schema import ROOT

SHORT_FORM = "--seed 8 --seconds 3 --clients 4 --tenants 12 --lease-seconds 1"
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


class Record:
    """A run in which everything happened, and nothing went wrong."""

    def __init__(self):
        self.events, self.stored, self.acks = [], Stored(), {}
        self.add("ready", at=0)
        for fault in FAULTS:
            self.add("fault", fault=fault, **({"began": 1, "at": 2} if fault == OUTAGE else {}))
        self.add("error", kind="write", cause="unavailable", began=0.5, at=1.5, message="down")
        self.add("effect", mark="mk1x1z")
        marks = {"turn": ["mk1x1z", "mk1x2z"], "bulk write": ["mk1x3z", "mk1x4z"], "transaction": ["mk1x5z"]}
        for kind in MIX:
            ids = {mark: f"id of {mark}" for mark in marks.get(kind, [])}
            erases = ["mk1x6z"] if kind == "erase a memory" else []
            names = {"id": kind, "kind": kind}
            stores = ["mk1x7z"] if kind == "transaction rolled back" else list(ids)
            self.add("intent", tenant="tenant-1", marks=stores, erases=erases, **names)
            self.acks[kind] = self.add("ack", began=3, is_retry=True, ids=ids, saw=["tenant-1"], **names)
            self.stored.copies |= {mark: [id] for mark, id in ids.items()}
            self.stored.audited |= set(ids.values())
        self.acks["turn"] |= {"turn": "the turn", "receipts": ["succeeded", "replayed"]}
        self.acks["erase a memory"]["erased"] = ["an erased id"]
        self.stored.orders.add("mk1x5z")

    def add(self, event, **fields):
        self.events.append({"event": event, "process": "client-0-1", "at": 4} | fields)
        return self.events[-1]


def failed(events, stored):
    return [name for name, breaches in Judge(events, stored).verdicts().items() if breaches]


BREACHES = [
    ("writes lost", lambda r: r.stored.copies.pop("mk1x1z")),
    ("writes lost", lambda r: r.stored.copies.pop("mk1x2z")),
    ("writes lost", lambda r: r.stored.copies.update(mk1x3z=["another id"])),
    ("writes doubled", lambda r: r.stored.copies["mk1x3z"].append("another id")),
    ("half done", lambda r: r.stored.orders.clear()),
    ("half done", lambda r: r.add("intent", id="cut off", kind="bulk write", marks=["mk1x3z", "mk1x9z"], erases=[])),
    ("after a rollback", lambda r: (r.stored.copies.update(mk1x7z=["an id"]), r.stored.orders.add("mk1x7z"))),
    ("erasures undone", lambda r: r.stored.mentions.append(("turn_texts", "tenant-1", "mk1x6z"))),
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


def test_a_deadlock_is_not_taken_for_an_outage():
    error = psycopg.errors.DeadlockDetected("deadlock detected")
    assert {cause_of(each, {"kind": "write"}, False) for each in (error, translate(error))} == {"deadlock"}
    assert cause_of(KeyError("id"), {"kind": "write"}, False) == "unexpected"
