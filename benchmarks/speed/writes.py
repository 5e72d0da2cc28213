"""Writes, one at a time and in bulk, beside the rivals. Each system starts with the small tenant."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from benchmarks.phases import AFTER, PHASES
from benchmarks.rivals import LangGraph, Message, spoken
from benchmarks.speed.corpus import messages
from benchmarks.speed.lab import NO_RIVALS, SMALL, TENANT, Lab
from benchmarks.speed.targets import Target
from benchmarks.tables import print_table
from benchmarks.timing import milliseconds

Write = Callable[[Sequence[Message]], object]

_SINGLES_IN_A_ROW = 50
_BULK_BATCH = 500
_OURS = "comind-pg"


def _one_by_one(add: Callable[[Message], object]) -> Write:
    return lambda block: [add(message) for message in block]


def _rates(
    title: str, writers: Mapping[str, Write], written: list[Message], size: int, catch_up: Callable[[], object] | None
) -> list[float]:
    """Memories a second. The writers take turns, a block at a time; the first block is not counted."""
    blocks = [written[start : start + size] for start in range(0, len(written), size)]
    times: dict[str, list[float]] = {name: [] for name in writers}
    background = []
    for turn, block in enumerate(blocks):
        for name in reversed(writers) if turn % 2 else writers:
            times[name].append(milliseconds(writers[name], block))
            # Or our engine would work in the rivals' time.
            if name == _OURS and catch_up:
                background.append(milliseconds(catch_up))
    if catch_up:
        times[f"{_OURS}, until its jobs are done"] = [sum(pair) for pair in zip(times[_OURS], background, strict=True)]
    rates = {name: 1000 * (len(written) - size) / sum(taken[1:]) for name, taken in times.items()}
    rows = ([name, f"{rates[name]:,.0f}", f"{1000 * len(blocks[-1]) / times[name][-1]:,.0f}"] for name in times)
    print_table(title, ["", "Memories a second", "In the last block"], rows)
    return [rates[name] for name in writers]


def measure(lab: Lab) -> Iterator[Target]:
    singles = list(messages(_SINGLES_IN_A_ROW + lab.sizes.calls, seed=1))
    bulk = list(messages(_BULK_BATCH + lab.sizes.bulk, seed=2))
    lab.embedder.embed_documents([spoken(message) for message in singles + bulk])
    unjudged = None if lab.with_rivals else NO_RIVALS
    for phase in PHASES:
        with lab.client(lab.copy(SMALL, phase), phase) as db, lab.rivals() as opened:
            mind, rivals, catch_up = db.tenant(TENANT), opened.values(), db.run_jobs if phase == AFTER else None
            when = f"{phase} consolidation (engine {'on' if catch_up else 'off'})"

            writers = {_OURS: _one_by_one(lambda message, mind=mind: mind.remember(**message))}
            writers |= {rival.name: _one_by_one(partial(rival.add, TENANT)) for rival in rivals}
            ours, *theirs = _rates(f"Single writes, {when}", writers, singles, _SINGLES_IN_A_ROW, catch_up)
            ratio = ours / theirs[-1] if theirs else None
            yield Target("single writes a second, over mem0's", phase, ratio, "at least", 2, unjudged)

            # mem0 has no bulk write.
            writers = {_OURS: mind.remember_many}
            writers |= {rival.name: partial(rival.add_many, TENANT) for rival in rivals if isinstance(rival, LangGraph)}
            title = f"{lab.sizes.bulk:,} writes in batches of {_BULK_BATCH}, {when}"
            ours, *theirs = _rates(title, writers, bulk, _BULK_BATCH, catch_up)
            ratio = ours / theirs[0] if theirs else None
            yield Target("bulk writes a second, over LangGraph's", phase, ratio, "at least", 3, unjudged)
