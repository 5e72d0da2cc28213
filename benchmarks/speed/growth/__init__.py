"""How the cost of a job grows when its size, or the size of what surrounds it, grows tenfold."""

from collections.abc import Iterator

from benchmarks.speed.growth import edits, idle, searches, texts, turns
from benchmarks.speed.lab import Lab
from benchmarks.speed.targets import Target


def measure(lab: Lab) -> Iterator[Target]:
    for cases in (turns, searches, texts, edits, idle):
        yield from cases.measure(lab)
