"""Starts the processes, deals the faults, and replaces what it has killed."""

import logging
import multiprocessing
import os
import random
import signal
import sys
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from pathlib import Path

import psycopg

from benchmarks.faults.client import OVERTAKEN, STOP, Client
from benchmarks.faults.cluster import Cluster
from benchmarks.faults.faults import (
    AFTER_TOOL,
    CLIENT_KILL,
    FAULTS,
    LATE_SECONDS,
    LONG_TRANSACTION,
    OUTAGE,
    QUICK_FAULTS,
    SLOW_FAULTS,
    WORKER_KILL,
    arm,
)
from benchmarks.faults.journal import Journal, Reader, of_kind
from benchmarks.faults.long_transaction import LongTransaction
from benchmarks.faults.operations import give_first_memories
from benchmarks.faults.server import Server
from benchmarks.faults.verdicts import RECOVERED, RESUMED, happened, never_happened, recoveries, silences
from comind_pg.cli import main

_WORKERS = 2
_ROUND_SECONDS = 10
_ROUNDS_TO_A_SLOW_FAULT = 3
_TICK_SECONDS = 0.1
_DOWN_SECONDS = 0.3
# For recovering, and again for finishing what is in doubt. A healthy run takes much less.
_GRACE_SECONDS = 45
# Connections whose engine has asked for work.
_AT_WORK = "SELECT application_name FROM pg_stat_activity WHERE query <> '' AND query !~ 'schema_version'"


def plan(seconds: float, chance: random.Random) -> list[tuple[float, str]]:
    """Every quick kind of fault once a round, and the slow kinds less often, at seeded times."""
    rounds = max(round(seconds / _ROUND_SECONDS), 1)
    faults = []
    for number in range(rounds):
        kinds = [*QUICK_FAULTS, CLIENT_KILL]
        if number % _ROUNDS_TO_A_SLOW_FAULT == 0:
            kinds += SLOW_FAULTS
        faults += [((number + chance.uniform(0.2, 0.7)) * seconds / rounds, kind) for kind in kinds]
    return sorted(faults)


class Supervisor:
    """It has no threads, and holds no connection between its steps, so it can fork."""

    def __init__(self, server: Server | Cluster, folder: Path, chosen: Namespace) -> None:
        self._server, self._folder, self._chosen = server, folder, chosen
        self._journal, self._reader = Journal(folder, "supervisor"), Reader(folder)
        self._chance = random.Random(chosen.seed)
        self._processes: dict[str, BaseProcess] = {}
        self._lives: Counter[str] = Counter()
        self._longest_call = chosen.call_seconds + LATE_SECONDS

    def run(self) -> None:
        self._journal.write("limits", longest_call=self._longest_call)
        give_first_memories(self._server.url, self._journal, self._chosen.tenants)
        try:
            for slot in range(self._chosen.clients):
                self._start(f"client-{slot}")
            for slot in range(_WORKERS):
                self._start(f"worker-{slot}")
            self._deal_faults()
            self._wind_down()
        finally:
            for process in self._processes.values():
                process.kill()
                process.join()

    def _deal_faults(self) -> None:
        began = time.monotonic()
        waiting = plan(self._chosen.seconds, self._chance)

        def is_done() -> bool:
            elapsed = time.monotonic() - began
            waiting[:] = [(due, fault) for due, fault in waiting if due > elapsed or not self._strike(fault)]
            if elapsed < self._chosen.seconds:
                return False
            # On a slow machine, faults that are overdue are given up, but never the first of their kind.
            missing = never_happened(events := self._reader.events())
            waiting[:] = [(due, fault) for due, fault in waiting if fault in missing]
            # An erasure can overtake a turn that waits to be resumed.
            overtaken = sum(error["cause"] == OVERTAKEN for error in of_kind(events, "error"))
            if RESUMED in missing and overtaken > happened(events)[AFTER_TOOL]:
                arm(self._folder, AFTER_TOOL)
            # And kills can take every client that lived through an outage.
            if missing == [RECOVERED]:
                self._strike(OUTAGE)
            return not missing and self._have_all_recovered()

        if not self._supervise(is_done, self._chosen.seconds + _GRACE_SECONDS):
            for worker in self._named("worker") - self._at_work():
                self._journal.write("stuck", victim=worker, problem="did not come back to work")

    def _wind_down(self) -> None:
        for fault in FAULTS:
            (self._folder / fault).unlink(missing_ok=True)
        (self._folder / STOP).touch()
        self._supervise(lambda: not self._callers(), _GRACE_SECONDS)
        for client in self._callers():
            self._journal.write("stuck", victim=client, problem="did not finish its work")

    def _supervise(self, is_done: Callable[[], bool], seconds: float) -> bool:
        """False if the time ran out."""
        deadline = time.monotonic() + seconds
        while not is_done():
            if time.monotonic() > deadline:
                return False
            time.sleep(_TICK_SECONDS)
            for name in [name for name, process in self._processes.items() if not process.is_alive()]:
                code, events = self._processes.pop(name).exitcode, self._reader.events()
                if code == -signal.SIGKILL and any(fault.get("victim") == name for fault in of_kind(events, "fault")):
                    self._start(name.rpartition("-")[0])
                elif not any(closed["process"] == name for closed in of_kind(events, "closed")):
                    output = (self._folder / f"{name}.log").read_text()[-500:]
                    self._journal.write("stuck", victim=name, problem=f"ended with status {code}: {output}")
        return True

    def _strike(self, fault: str) -> bool:
        """False if it must wait: neither a kill nor the next outage may hide a failure to recover."""
        if fault == OUTAGE:
            if self._named("holder") or not self._have_all_recovered():
                return False
            began = time.monotonic()
            if not self._server.stop_immediately():
                raise RuntimeError("the scratch server did not stop")
            time.sleep(_DOWN_SECONDS)
            self._server.start()
            self._journal.write("fault", fault=fault, began=began)
        elif fault == LONG_TRANSACTION:
            if self._named("holder"):
                return False
            self._start("holder-0")
        elif fault in (CLIENT_KILL, WORKER_KILL):
            if fault == WORKER_KILL:
                victims = self._named("worker") & self._at_work()
            else:
                ready = {event["process"] for event in of_kind(self._reader.events(), "ready")}
                silenced = {client for client, seconds in silences(self._reader.events()) if seconds is None}
                victims = self._named("client") & ready - self._recovering() - silenced
            if not (alive := sorted(name for name in victims if self._processes[name].is_alive())):
                return False
            victim = self._chance.choice(alive)
            self._journal.write("fault", fault=fault, victim=victim)
            self._processes[victim].kill()
            self._processes[victim].join()
        else:
            arm(self._folder, fault)
        return True

    def _named(self, kind: str) -> set[str]:
        return {name for name in self._processes if name.startswith(kind)}

    def _callers(self) -> set[str]:
        return self._named("client") | self._named("holder")

    def _recovering(self) -> set[str]:
        return {client for client, seconds in recoveries(self._reader.events()) if seconds is None}

    def _have_all_recovered(self) -> bool:
        return not self._recovering() and self._named("worker") <= self._at_work()

    def _at_work(self) -> set[str]:
        with psycopg.connect(self._server.admin_url) as admin:
            return {name for [name] in admin.execute(_AT_WORK)}

    def _start(self, seat: str) -> None:
        self._lives[seat] += 1
        name = f"{seat}-{self._lives[seat]}"
        self._processes[name] = multiprocessing.get_context("fork").Process(target=self._live, args=[name], daemon=True)
        self._processes[name].start()

    def _live(self, name: str) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        with (self._folder / f"{name}.log").open("w") as log:
            os.dup2(log.fileno(), sys.stderr.fileno())
        logging.basicConfig()
        kind, slot, life = name.split("-")
        url = f"{self._server.url}?application_name={name}"
        if kind == "worker":
            # The command cannot be given the hash embedder or a scripted model: the clients' engines do those jobs.
            os.environ |= {"COMIND_DATABASE_URL": url, "COMIND_EMBEDDER": "none"}
            main(["worker"])
        elif kind == "holder":
            journal = Journal(self._folder, name)
            LongTransaction(url, journal, self._chosen.tenants, int(life), self._longest_call).run()
        else:
            Client(url, self._folder, self._chosen.seed, self._chosen.tenants, int(slot), int(life)).run()
