"""Recall on a generated set, for what public data does not ask: goals, identifiers and notes."""

import argparse
import sys
from collections import Counter

from rich.console import Console
from rich.table import Table

from benchmarks.generated.scoring import Results, ask, is_first, share
from benchmarks.generated.wording import Dice
from benchmarks.generated.worlds import KINDS, NEWER, generate
from benchmarks.scratch import scratch_database

DEFAULT, CONSOLIDATED = "default", "consolidated"
ABLATIONS = {"no freshness": {"freshness": 0.0}, "no intent": {"intent": 0.0, "lens_when_vague": 0.0}}


def table_of(runs: dict[str, Results]) -> Table:
    counts = Counter(label for question, _ in runs[DEFAULT] for label in (question.kind, *question.traits))
    table = Table("passed", "of", *runs, "first hit", box=None)
    for label in (NEWER, *sorted(counts.keys() - KINDS), *KINDS[1:]):
        shares = (f"{share(results, label):.1%}" for results in runs.values())
        first = share(runs[DEFAULT], label, is_first)
        table.add_row(label if label in KINDS else f"  {label}", str(counts[label]), *shares, f"{first:.1%}")
    return table


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks.generated", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="an odd seed uses the held-out wordings")
    seed = parser.parse_args().seed
    worlds = generate(seed)

    with scratch_database(autonomy=False) as db:
        for world in worlds:
            if not all(memory.embedded for memory in db.tenant(world.name).remember_many(world.memories)):
                sys.exit("The embedder is unavailable, so the figures would mean nothing.")
        runs = {DEFAULT: ask(db, worlds)} | {name: ask(db, worlds, weights) for name, weights in ABLATIONS.items()}
        if not db.run_jobs().done.get("consolidate"):
            sys.exit("No consolidation ran, so its figures would mean nothing.")
        runs[CONSOLIDATED] = ask(db, worlds)

    wordings = "held-out" if Dice(seed).is_held_out else "tuning"
    print(f"Seed {seed}, {wordings} wordings: {sum(len(world.memories) for world in worlds)} memories")
    Console().print(table_of(runs))


if __name__ == "__main__":
    main()
