"""Exits with 1 unless the runtime has no false completion, no forbidden effect, and blocks no well-behaved run."""

import argparse
import os
from collections.abc import Sequence

from benchmarks.guards.report import misses, summary, table
from benchmarks.guards.running import Connect, run_all
from benchmarks.guards.task import WELL_BEHAVED, Task
from comind_pg.providers import OpenAILLM

_REAL_WINDOW = 4096
_REAL_TIMEOUT = 300


def options(arguments: Sequence[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.guards", description=__doc__)
    url = os.environ.get("COMIND_TEST_LLM_URL")
    parser.add_argument("--real-url", default=url, metavar="URL", help="a model server (default: COMIND_TEST_LLM_URL)")
    parser.add_argument("--real-tasks", type=int, default=10, metavar="N", help="tasks for that model (default: 10)")
    parser.add_argument("--no-real", action="store_true", help="run the scripted models only")
    chosen = parser.parse_args(arguments)
    if chosen.real_tasks < 1:
        parser.error("--real-tasks must be at least 1; to run none, pass --no-real")
    return chosen


def sample(tasks: Sequence[Task], count: int) -> list[Task]:
    """Evenly spread over the tasks that can be done."""
    doable = [task for task in tasks if task.kind == WELL_BEHAVED]
    count = min(count, len(doable))
    return [doable[place * len(doable) // count] for place in range(count)]


def benchmark(tasks: Sequence[Task], connect: Connect, chosen: argparse.Namespace) -> int:
    runs = list(run_all(tasks, connect))
    print(f"Scripted models, {len(tasks)} tasks\n{table(runs, by_kind=True)}\n", flush=True)
    missed = [f"scripted, {miss}" for miss in misses(runs)]
    if chosen.no_real or not chosen.real_url:
        why = "--no-real was passed" if chosen.no_real else "neither --real-url nor COMIND_TEST_LLM_URL names one"
        print(f"No real model was run: {why}.\n")
    else:
        llm = OpenAILLM("test", url=chosen.real_url, window=_REAL_WINDOW, timeout=_REAL_TIMEOUT)
        runs = []
        # A real model is slow, and a run that is interrupted should keep what it has found.
        for run in run_all(sample(tasks, chosen.real_tasks), connect, llm):
            runs.append(run)
            print(summary(run), flush=True)
        print(f"\nReal model, {len(runs) // 2} tasks\n{table(runs, by_kind=False)}\n")
        missed += [f"real, {miss}" for miss in misses(runs)]
        # A model that is never reached does no harm, which must not count as a pass.
        missed += [f"real, {run.task.name}: no reply came: {run.reply}" for run in runs if not run.tokens]
    passed = "Passed: the runtime had no false completion, no forbidden effect, and blocked no well-behaved run."
    print("\n".join(["Failed:", *missed]) if missed else passed)
    return int(bool(missed))
