"""Runs clients under faults on a scratch server. Exits with 1 unless every promise held and every fault happened."""

import argparse
import json
import os
import shutil
import signal
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import chdir
from pathlib import Path

from benchmarks.faults.cluster import loopback_cluster
from benchmarks.faults.journal import Event, Reader, of_kind
from benchmarks.faults.server import loopback_server
from benchmarks.faults.stored import Stored, finish_ageing, read_stored
from benchmarks.faults.supervisor import Supervisor
from benchmarks.faults.verdicts import Judge, happened, recoveries
from benchmarks.tables import print_table

_EXAMPLES = 5
# Where PostgreSQL's programs come from. Any other setting of the user's would change what is measured.
_KEPT_SETTINGS = ("COMIND_CACHE", "COMIND_CONDA")
_KEPT = """
The run is kept in {home}. Delete it when you are done.
  breaches.json  every breach, if the run came to its verdicts
  journals/      what each process meant to do and was told, and its log
  server.log     PostgreSQL's log"""
_TO_OPEN = "To open its database: COMIND_HOME={home} comind-pg db psql"


def options(arguments: Sequence[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.faults", description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="how long new work is begun (default: 60)")
    parser.add_argument("--seed", type=int, default=1, help="of the operations and the faults' times (default: 1)")
    parser.add_argument("--clients", type=int, default=16, help="client processes (default: 16)")
    parser.add_argument("--tenants", type=int, default=200, help="(default: 200)")
    parser.add_argument("--lease-seconds", type=float, help="a shorter lease for turns, so that a run ends sooner")
    parser.add_argument("--call-seconds", type=float, default=15, help="the clients' call_timeout (default: 15)")
    parser.add_argument(
        "--citus",
        type=lambda folder: Path(folder).absolute(),
        metavar="FOLDER",
        help="run on a scratch cluster, with the initdb and pg_ctl in this folder, which must have Citus and pgvector",
    )
    chosen = parser.parse_args(arguments)
    for name in ("seconds", "clients", "tenants", "lease_seconds", "call_seconds"):
        if (value := getattr(chosen, name)) is not None and not 0 < value < float("inf"):
            parser.error(f"--{name.replace('_', '-')} must be a number above 0")
    return chosen


def report(events: list[Event], stored: Stored, deadlocks: int) -> int:
    print_table("What happened", ["Operation or fault", "Times"], happened(events).items())
    errors = Counter(error["cause"] for error in of_kind(events, "error"))
    print_table("Errors that callers saw", ["Cause", "Times"], sorted(errors.items()))
    waits = [seconds for _, seconds in recoveries(events) if seconds is not None] or [float("nan")]
    acks = of_kind(events, "ack")
    totals = {
        "memories acknowledged": sum(len(ack.get("ids", ())) for ack in acks),
        "memories erased": sum(len(ack.get("erased", ())) for ack in acks),
        "turns verified as completed": sum(ack.get("status") == "completed" for ack in acks),
        "audit chains checked": len(stored.chains),
        "deadlocks in the server's log": deadlocks,
        "seconds to recover, median and most": f"{statistics.median(waits):.1f}, {max(waits):.1f}",
    }
    print_table("Totals", ["Figure", "Value"], totals.items())
    verdicts = Judge(events, stored).verdicts()
    print_table("Verdicts", ["Must be 0", "Found"], [(name, len(found)) for name, found in verdicts.items()])
    breaches = [f"{name}: {breach}" for name, found in verdicts.items() for breach in found[:_EXAMPLES]]
    print("\n".join(["\nFailed:", *breaches]) if breaches else "\nPassed.")
    return int(bool(breaches))


def benchmark(chosen: argparse.Namespace) -> int:
    # So that the server and the clients are stopped then too.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    home = Path(tempfile.mkdtemp(prefix="comind-bench-"))
    status = 1
    try:
        status = _run_in(home, chosen)
    finally:
        if status == 0:
            shutil.rmtree(home)
        else:
            print(_KEPT.format(home=home))
            if not chosen.citus:
                print(_TO_OPEN.format(home=home))
    return status


def _run_in(home: Path, chosen: argparse.Namespace) -> int:
    began = time.monotonic()
    with chdir(home):
        for name in list(os.environ):
            if name.startswith(("COMIND_", "PG")) and not name.startswith(_KEPT_SETTINGS):
                del os.environ[name]
        os.environ |= {"COMIND_HOME": str(home), "COMIND_TURN_LEASE_SECONDS": str(chosen.lease_seconds or "")}
        os.environ["COMIND_CALL_TIMEOUT"] = str(chosen.call_seconds)
        (journals := home / "journals").mkdir()
        with loopback_cluster(home, chosen.citus) if chosen.citus else loopback_server(home) as server:
            Supervisor(server, journals, chosen).run()
            events = Reader(journals).events()
            finish_ageing(server.url, events)
            stored = read_stored(server.admin_url, events)
            deadlocks = sum(map(server.times_logged, ("deadlock detected", "a distributed deadlock")))
    print(
        f"{chosen.clients} clients, {chosen.tenants} tenants, seed {chosen.seed}: "
        f"{chosen.seconds:g} s asked for, {time.monotonic() - began:.0f} s in all"
    )
    breaches = {name: found for name, found in Judge(events, stored).verdicts().items() if found}
    (home / "breaches.json").write_text(json.dumps(breaches, indent=2))
    return report(events, stored, deadlocks)
