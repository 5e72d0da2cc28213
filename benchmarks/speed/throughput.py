"""Recalls a second, from 1 to 16 processes that each have a client of their own and never pause. It has no target."""

import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import cycle, islice
from multiprocessing import get_context
from multiprocessing.synchronize import Barrier

from benchmarks.phases import AFTER, client
from benchmarks.rivals import Rival
from benchmarks.speed.lab import SMALL, TENANT, Lab, recaller
from benchmarks.speed.targets import Target
from benchmarks.tables import print_table
from comind_pg.providers import EmbeddingProvider

_CLIENTS = (1, 2, 4, 8, 16)
_WARM_UP_CALLS = 10

# By name, the URL and the rival's class, or None for comind-pg.
Places = dict[str, tuple[str, type[Rival] | None]]


class _Worker:
    """The state of one worker process."""

    stack = ExitStack()
    searches: dict[str, Callable[[str], object]]
    asked: list[str]
    together: Barrier

    @classmethod
    def connect(cls, places: Places, home: str, embedder: EmbeddingProvider, asked: list[str], all_: Barrier) -> None:
        cls.searches, cls.asked, cls.together = {}, asked, all_
        for name, (url, kind) in places.items():
            if kind:
                rival = cls.stack.enter_context(kind.open(url, home, embedder))
                cls.searches[name] = partial(rival.search, TENANT, limit=10)
            else:
                cls.searches[name] = recaller(
                    cls.stack.enter_context(client(url, home, embedder, AFTER)).tenant(TENANT)
                )
            for query in asked[:_WARM_UP_CALLS]:
                cls.searches[name](query)

    @classmethod
    def rate(cls, name: str, clients: int, seconds: float, number: int) -> float:
        """Every worker takes one of these, and waits for the rest. Only the first `clients` then search."""
        cls.together.wait()
        if number >= clients:
            return 0
        queries = islice(cycle(cls.asked), number * len(cls.asked) // clients, None)
        started, calls = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - started) < seconds:
            cls.searches[name](next(queries))
            calls += 1
        return calls / elapsed

    @classmethod
    def close(cls, _: int) -> None:
        cls.together.wait()
        cls.stack.close()


def _rates(lab: Lab, places: Places, size: int) -> dict[str, list[float]]:
    context, workers = get_context("spawn"), range(max(_CLIENTS))
    # A cache of just these questions, since each worker gets a copy.
    own = Lab(lab.url, lab.home, lab.sizes, with_rivals=False)
    shared = (places, lab.home, own.embedder, own.questions(size), context.Barrier(len(workers)))
    rates: dict[str, list[float]] = {name: [] for name in places}
    with ProcessPoolExecutor(len(workers), context, _Worker.connect, shared) as pool:
        for clients in _CLIENTS:
            for name in places:
                rates[name].append(sum(pool.map(partial(_Worker.rate, name, clients, lab.sizes.seconds), workers)))
        list(pool.map(_Worker.close, workers))
    return rates


def measure(lab: Lab) -> Iterator[Target]:
    with lab.rivals() as rivals:
        places: Places = {f"comind-pg at {SMALL}": (lab.database(SMALL, AFTER), None)}
        places |= {f"{rival.name} at {SMALL}": (url, type(rival)) for url, rival in rivals.items()}
    large = lab.sizes.large
    rates = _rates(lab, places, SMALL)
    rates |= _rates(lab, {f"comind-pg at {large:,}": (lab.database(large, AFTER), None)}, large)
    print_table(
        f"Recalls a second after consolidation, by processes, which share {os.cpu_count()} cores with the server",
        ["", *map(str, _CLIENTS)],
        ([name, *(f"{rate:,.0f}" for rate in row)] for name, row in rates.items()),
    )
    yield from ()
