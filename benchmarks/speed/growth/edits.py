"""Editing a memory that many conclusions rest on, in a tenant too young for the planner to know its size."""

from collections.abc import Iterator
from operator import methodcaller

from benchmarks.phases import BEFORE
from benchmarks.scratch import drop_database
from benchmarks.speed.growth.cost import LARGER_JOB, cost_of, growth
from benchmarks.speed.lab import TENANT, Lab
from benchmarks.speed.targets import Target

_DEPENDANTS = (30, 300)
# Only the first edit of a memory makes its dependants stale, so each edit has a memory of its own.
_EDITS = 4


def measure(lab: Lab) -> Iterator[Target]:
    costs = {}
    for dependants in _DEPENDANTS:
        url = lab.empty_database()
        with lab.client(url, BEFORE) as db:
            mind = db.tenant(TENANT)
            sources = mind.remember_many({"content": f"The manifest of ship {ship}"} for ship in range(_EDITS))
            for ship, source in enumerate(sources):
                for number in range(dependants):
                    mind.conclude("FACT", f"Parcel {number} is on ship {ship}", sources=[source.id])
            costs[dependants] = cost_of(url, mind, [methodcaller("update", each.id, "Corrected") for each in sources])
        drop_database(lab.url, url)
    yield from growth("editing a memory, by its dependants", BEFORE, costs, LARGER_JOB)
