"""Recall in a small tenant, beside the rivals."""

from collections.abc import Iterator
from functools import partial

from benchmarks.phases import PHASES
from benchmarks.speed.lab import NO_RIVALS, SMALL, TENANT, Lab, print_latencies, recaller
from benchmarks.speed.targets import Target
from benchmarks.timing import interleaved


def measure(lab: Lab) -> Iterator[Target]:
    asked = lab.questions(SMALL)
    with lab.rivals() as rivals:
        searches = {rival.name: partial(rival.search, TENANT, limit=10) for rival in rivals.values()}
        for phase in PHASES:
            with lab.client(lab.database(SMALL, phase), phase) as db:
                timed = interleaved({"comind-pg": recaller(db.tenant(TENANT))} | searches, asked)
            print_latencies(f"Recall in a tenant of {SMALL}, {phase} consolidation", timed)
            ours, *theirs = (each.p50 for each in timed.values())
            ratio, unjudged = (ours / theirs[0], None) if theirs else (None, NO_RIVALS)
            yield Target(f"recall p50 at {SMALL}, over LangGraph's", phase, ratio, "at most", 1, unjudged)
