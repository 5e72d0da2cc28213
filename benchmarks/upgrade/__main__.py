"""Times the migration of the last release's database, and its client's longest pause. Exits with 1 past the limit."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psycopg

import comind_pg
from benchmarks.phases import BEFORE, client
from benchmarks.scratch import new_database, scratch_server, tidy
from benchmarks.speed.corpus import NOW, CorpusEmbedder
from benchmarks.tables import print_table
from benchmarks.upgrade.traffic import TENANT
from scripts import ROOT
from scripts.releases import releases, unpack

_LONGEST_PAUSE_SECONDS = 3
_SETTLING_SECONDS = 10
_LONGEST_PACKING_SECONDS = 1800
_IS_PACKED = "SELECT FROM comind_private.index_sweeps WHERE next_bucket IS NULL"


def _released(folder: str, *arguments: object, **options: object) -> subprocess.Popen:
    command = [sys.executable, "-P", "-m", "benchmarks.upgrade.traffic", *map(str, arguments)]
    return subprocess.Popen(command, env=os.environ | {"PYTHONPATH": f"{folder}{os.pathsep}{ROOT}"}, **options)


def _use_until_packed(url: str, home: str) -> None:
    """Today's client joins in. The released client's own background jobs pack the old word index."""
    deadline = time.monotonic() + _LONGEST_PACKING_SECONDS
    with client(url, home, CorpusEmbedder(), BEFORE) as db, psycopg.connect(url, autocommit=True) as admin:
        while admin.execute(_IS_PACKED).fetchone() is None:
            if time.monotonic() > deadline:
                sys.exit("The word index was not packed, so the figures would mean nothing.")
            written = db.tenant(TENANT).remember("The new client is here.")
            db.tenant(TENANT).recall(written.content, now=NOW)
            time.sleep(1)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.upgrade", description=__doc__)
    parser.add_argument("--memories", type=int, default=100_000)
    size = parser.parse_args().memories
    *_, release = releases().values()
    with scratch_server() as (server_url, home), tempfile.TemporaryDirectory() as folder:
        unpack(release["commit"], Path(folder))
        url = new_database(server_url)
        print(f"Storing {size:,} memories with the released version", file=sys.stderr)
        if _released(folder, "fill", url, home, size).wait():
            sys.exit("The released version failed.")
        tidy(url)
        with _released(folder, "use", url, home, size, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as traffic:
            traffic.stdout.readline()
            marks = [time.time()]
            time.sleep(_SETTLING_SECONDS)
            marks.append(time.time())
            comind_pg.migrate(url)
            marks.append(time.time())
            _use_until_packed(url, home)
            marks.append(time.time())
            calls = json.loads(traffic.communicate()[0])

    rows = []
    for stage, start, end in zip(("before", "migration", "packing"), marks, marks[1:], strict=False):
        for kind in ("recall", "write"):
            own = [
                (ended - began, error)
                for name, began, ended, error in calls
                if name == kind and began < end and ended > start
            ]
            longest, failed = max(seconds for seconds, _ in own), sum(error is not None for _, error in own)
            rows.append([stage, f"{end - start:.1f}", kind, f"{len(own):,}", f"{longest:.2f}", str(failed)])
    print_table(
        f"The released client, with {size:,} memories",
        ["Stage", "Seconds", "Call", "Calls", "Longest, s", "Failed"],
        rows,
    )
    errors = {error for *_, error in calls if error}
    for error in errors:
        print(error)
    return int(bool(errors) or max(ended - began for _, began, ended, _ in calls) > _LONGEST_PAUSE_SECONDS)


sys.exit(main())
