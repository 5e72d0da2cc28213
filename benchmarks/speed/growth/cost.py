"""The cost of one call, and the targets for its growth."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import median
from typing import NamedTuple

import psycopg

from benchmarks.buffers import buffers
from benchmarks.speed.targets import Target
from benchmarks.tables import print_table
from benchmarks.timing import milliseconds
from comind_pg import Mind

# What ten times the size may cost, where the job itself grows and where it does not.
LARGER_JOB = 12
SAME_JOB = 1.5


class Cost(NamedTuple):
    milliseconds: float
    buffers: float


def cost_of(url: str, mind: Mind, calls: Sequence[Callable[[Mind], object]]) -> Cost:
    """The medians. Every second call is timed and the others are counted, since a write cannot be made twice."""
    with psycopg.connect(url, autocommit=True) as admin:
        times = [milliseconds(call, mind) for call in calls[::2]]
        counts = [buffers(admin, mind, call) for call in calls[1::2]]
    return Cost(milliseconds=median(times), buffers=median(counts))


def growth(job: str, phase: str, costs: Mapping[int, Cost], limit: float) -> Iterator[Target]:
    """Takes the costs at two sizes, the smaller first."""
    rows = ([f"{size:,}", f"{cost.milliseconds:,.1f}", f"{cost.buffers:,.0f}"] for size, cost in costs.items())
    print_table(job, ["Size", "ms", "Buffers"], rows)
    small, large = costs.values()
    yield Target(f"{job}: growth of time", phase, large.milliseconds / small.milliseconds, "at most", limit)
    yield Target(f"{job}: growth of buffers", phase, large.buffers / small.buffers, "at most", limit)
