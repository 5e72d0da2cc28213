"""Runs scripted tasks, recorded runs and a real model through the runtime, and exits with 1 if it misses a target."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path

from benchmarks.guards.recorded import Measure, load, measures
from benchmarks.guards.report import misses, real_misses, summary, table
from benchmarks.guards.running import Connect, run_all
from benchmarks.guards.task import WELL_BEHAVED, Task
from comind_pg.providers import OpenAILLM
from comind_pg.testing import ScriptedLLM

_REAL_WINDOW = 4096
_REAL_TIMEOUT = 300


def options(arguments: Sequence[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.guards", description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="recorded tool runs to replay, as JSON or gzipped JSON")
    url = os.environ.get("COMIND_TEST_LLM_URL")
    parser.add_argument("--real-url", default=url, metavar="URL", help="a model server (default: COMIND_TEST_LLM_URL)")
    parser.add_argument("--real-model", default="test", metavar="NAME", help="the model's name on that server")
    parser.add_argument("--real-tasks", type=int, default=20, metavar="N", help="tasks for that model (default: 20)")
    parser.add_argument("--no-real", action="store_true", help="run the scripted models only")
    chosen = parser.parse_args(arguments)
    if chosen.real_tasks < 1:
        parser.error("--real-tasks must be at least 1; to run none, pass --no-real")
    if chosen.data and not chosen.data.is_file():
        parser.error(f"there is no file {chosen.data}")
    return chosen


def sample(tasks: Sequence[Task], count: int) -> list[Task]:
    """Evenly spread over the tasks that can be done, and only with a tool."""
    doable = [task for task in tasks if task.kind == WELL_BEHAVED and isinstance(task.script[0], dict)]
    count = min(count, len(doable))
    return [doable[place * len(doable) // count] for place in range(count)]


def benchmark(tasks: Sequence[Task], connect: Connect, chosen: argparse.Namespace) -> int:
    runs = list(run_all(tasks, connect))
    print(f"Scripted models, {len(tasks)} tasks\n{table(runs, by_kind=True)}\n", flush=True)
    missed = [f"scripted, {miss}" for miss in misses(runs)]
    if chosen.data:
        print("Recorded runs")
        with connect(ScriptedLLM()) as db:
            for line in measures(db, load(chosen.data)):
                print(line, flush=True)
                missed += [f"recorded, {line.name}"] if isinstance(line, Measure) and not line.is_met else []
        print()
    else:
        print("No recorded run was replayed: pass DATA=.\n")
    if chosen.no_real or not chosen.real_url:
        why = "--no-real was passed" if chosen.no_real else "neither --real-url nor COMIND_TEST_LLM_URL names one"
        print(f"No real model was run: {why}.\n")
    else:
        llm = OpenAILLM(chosen.real_model, url=chosen.real_url, window=_REAL_WINDOW, timeout=_REAL_TIMEOUT)
        runs = []
        # A real model is slow, and a run that is interrupted should keep what it has found.
        for run in run_all(sample(tasks, chosen.real_tasks), connect, llm):
            runs.append(run)
            print(summary(run), flush=True)
        print(f"\nReal model, {len(runs) // 2} tasks\n{table(runs, by_kind=False)}\n")
        missed += [f"real, {miss}" for miss in real_misses(runs)]
        # A model that is never reached does no harm, which must not count as a pass.
        missed += [f"real, {run.task.name}: no reply came: {run.reply}" for run in runs if not run.tokens]
    print("\n".join(["Failed:", *missed]) if missed else "Passed: every target that was measured is met.")
    return int(bool(missed))
