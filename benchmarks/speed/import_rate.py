"""How fast `comind-pg import` stores real conversations with the default embedder, against the released version."""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from benchmarks.retrieval.data import DataError, load
from benchmarks.scratch import drop_database, new_database, scratch_server
from benchmarks.speed.targets import Target, judge
from benchmarks.tables import print_table
from scripts import ROOT
from scripts.releases import releases, unpack

LEAST_SPEEDUP = 2.5
_BASELINE = "0.1.0"


class Run(NamedTuple):
    seconds: float
    # Of the command alone, without the database.
    cpu_seconds: float


def _messages(data: Path) -> Iterator[dict[str, object]]:
    for conversation in load(data).conversations:
        for memory in conversation.memories:
            yield memory | {"context": conversation.name}


def _command(package: Path, url: str, home: str, *arguments: str) -> str:
    """With default settings, whatever the developer's own are."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("COMIND_")}
    variables |= {"PYTHONPATH": str(package), "COMIND_DATABASE_URL": url, "COMIND_HOME": home}
    finished = subprocess.run(
        [sys.executable, "-m", "comind_pg", *arguments], cwd=home, env=variables, capture_output=True, text=True
    )
    if finished.returncode:
        sys.exit(f"`comind-pg {arguments[0]}` failed:\n{finished.stderr}")
    return finished.stdout.strip()


def _timed_import(package: Path, server_url: str, home: str, file: Path, rows: int, embed_later: bool) -> Run:
    """Into a new database, with that version's own schema."""
    url = new_database(server_url)
    _command(package, url, home, "migrate")
    # The model's download and Python's compiling are no part of an import.
    _command(package, url, home, "remember", "A first memory", "--tenant", "warm-up")
    started, before = time.perf_counter(), os.times()
    summary = _command(package, url, home, "import", str(file), *(["--embed", "later"] if embed_later else []))
    seconds, after = time.perf_counter() - started, os.times()
    drop_database(server_url, url)
    if not summary.startswith(f"{rows:,} created") or ("without a vector" in summary) != embed_later:
        sys.exit(f"The import of {rows:,} rows gave: {summary}")
    cpu_seconds = after.children_user + after.children_system - before.children_user - before.children_system
    return Run(seconds=seconds, cpu_seconds=cpu_seconds)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed.import_rate", description=__doc__)
    parser.add_argument("data", type=Path, help="conversations, in a format of the retrieval benchmark")
    parser.add_argument("--rows", type=int, default=2500, metavar="N", help="its first N messages (default: 2,500)")
    chosen = parser.parse_args()
    if chosen.rows < 1:
        parser.error("--rows must be at least 1")
    try:
        lines = [json.dumps(message, default=str) + "\n" for message in islice(_messages(chosen.data), chosen.rows)]
    except DataError as error:
        parser.error(str(error))

    with scratch_server() as (url, home):
        file = Path(home, "conversations.jsonl")
        file.write_text("".join(lines), encoding="utf-8")
        released = unpack(releases()[_BASELINE]["commit"], Path(home, "released"))
        # Today's goes first: it would make do with the full model, if the released version had just downloaded that.
        now = _timed_import(ROOT, url, home, file, len(lines), embed_later=False)
        later = _timed_import(ROOT, url, home, file, len(lines), embed_later=True)
        before = _timed_import(released, url, home, file, len(lines), embed_later=False)
    print_table(
        f"Importing {len(lines):,} messages",
        ["", "Seconds", "Messages a second", "The command's CPU seconds"],
        (
            [name, f"{run.seconds:.1f}", f"{len(lines) / run.seconds:.0f}", f"{run.cpu_seconds:.1f}"]
            for name, run in {f"Version {_BASELINE}": before, "Today": now, "Today, --embed later": later}.items()
        ),
    )
    speedup = before.seconds / now.seconds
    return judge([Target("importing real conversations, over the release", "", speedup, "at least", LEAST_SPEEDUP)])


if __name__ == "__main__":
    sys.exit(main())
