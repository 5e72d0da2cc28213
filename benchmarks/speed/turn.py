"""A turn's own time, with the scripted model of the long-thread benchmark, beside a recall in the same tenant."""

from collections.abc import Iterator
from functools import partial

from benchmarks.phases import PHASES
from benchmarks.speed.corpus import NOW
from benchmarks.speed.lab import SMALL, TENANT, Lab, print_latencies, recaller
from benchmarks.speed.targets import Target
from benchmarks.timing import interleaved
from benchmarks.turns import BLOCK, scripted_llm

# Each turn adds two memories to the tenant.
_MOST_TURNS = 200


def measure(lab: Lab) -> Iterator[Target]:
    asked = lab.questions(SMALL)
    for phase in PHASES:
        with lab.client(lab.copy(SMALL, phase), phase, llm=scripted_llm()) as db:
            mind = db.tenant(TENANT)
            turn = partial(mind.run_agent, thread="long", at=NOW)
            # Until then the thread's window is still filling, and turns are quicker.
            for message in asked[-BLOCK:]:
                turn(message)
            timed = interleaved({"a turn": turn, "a recall": recaller(mind)}, asked[:_MOST_TURNS])
        print_latencies(f"A turn in a tenant of {SMALL}, {phase} consolidation", timed)
        yield Target("a turn's own time, in recalls", phase, timed["a turn"].p50 / timed["a recall"].p50, "at most", 8)
