"""Latency, throughput, writes, storage and memory, on a generated corpus. Exits with 1 if a target is missed."""

import argparse
from collections.abc import Sequence
from dataclasses import asdict, replace

from benchmarks.rivals import require_rivals
from benchmarks.speed import (
    crowd,
    growth,
    huge,
    importing,
    inspector,
    large,
    server,
    small,
    storage,
    throughput,
    turn,
    users,
    writes,
)
from benchmarks.speed.lab import FULL, QUICK, Lab
from benchmarks.speed.targets import judge

SECTIONS = {
    "small": small.measure,
    "large": large.measure,
    "huge": huge.measure,
    "crowd": crowd.measure,
    "users": users.measure,
    "writes": writes.measure,
    "turn": turn.measure,
    "storage": storage.measure,
    "growth": growth.measure,
    "import": importing.measure,
    "inspector": inspector.measure,
    "http": server.measure,
    "throughput": throughput.measure,
}
_WITH_RIVALS = {"small", "writes", "throughput"}


def options(arguments: Sequence[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("--full", action="store_true", help="use the sizes that the targets name")
    parser.add_argument("--only", default=",".join(SECTIONS), metavar="A,B", help=f"of {', '.join(SECTIONS)}")
    parser.add_argument("--no-rivals", action="store_true", help="skip LangGraph and mem0")
    for name, quick in asdict(QUICK).items():
        parser.add_argument(f"--{name}", type=int, metavar="N", help=f"{quick:,}, or {getattr(FULL, name):,} in full")
    chosen = parser.parse_args(arguments)
    chosen.only = [name.strip() for name in chosen.only.split(",")]
    if unknown := [name for name in chosen.only if name not in SECTIONS]:
        parser.error(f"there is no section {unknown[0]!r}: choose from {', '.join(SECTIONS)}")
    given = {name: size for name in asdict(QUICK) if (size := getattr(chosen, name)) is not None}
    if too_small := [name for name, size in given.items() if size < 1]:
        parser.error(f"--{too_small[0]} must be at least 1")
    chosen.sizes = replace(FULL if chosen.full else QUICK, **given)
    if not chosen.no_rivals and _WITH_RIVALS.intersection(chosen.only):
        require_rivals()
    return chosen


def benchmark(url: str, home: str, chosen: argparse.Namespace) -> int:
    lab = Lab(url, home, chosen.sizes, with_rivals=not chosen.no_rivals)
    code = judge([target for name, measure in SECTIONS.items() if name in chosen.only for target in measure(lab)])
    if skipped := [name for name in SECTIONS if name not in chosen.only]:
        print(f"Not run: {', '.join(skipped)}.")
    return code
