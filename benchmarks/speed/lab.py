"""What the sections share: the sizes, the server, and databases that are filled once."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any

import comind_pg
from benchmarks.embedding import CachingEmbedder
from benchmarks.phases import BEFORE, client, consolidate
from benchmarks.rivals import RIVALS, Rival
from benchmarks.scratch import new_database, tidy
from benchmarks.speed.corpus import NOW, CorpusEmbedder, messages, messages_of_users, questions
from benchmarks.tables import print_table
from benchmarks.timing import Timed
from comind_pg import Comind, Mind

SMALL = 600
TENANT = "tenant-0"
NO_RIVALS = "the rivals were skipped"

_BATCH = 1000


@dataclass(frozen=True)
class Sizes:
    medium: int
    large: int
    huge: int
    crowd: int
    # Of one tenant.
    users: int
    # Timed calls of each contender.
    calls: int
    bulk: int
    # Rows of the smaller file.
    imported: int
    # Of each throughput measurement.
    seconds: int


FULL = Sizes(
    medium=10_000,
    large=100_000,
    huge=1_000_000,
    crowd=1_000_000,
    users=100_000,
    calls=1000,
    bulk=20_000,
    imported=5000,
    seconds=5,
)
QUICK = Sizes(
    medium=2000, large=12_000, huge=24_000, crowd=30_000, users=3000, calls=200, bulk=6000, imported=1000, seconds=1
)


def recaller(mind: Mind, **options: Any) -> Callable[[str], list[str]]:
    return lambda query: [hit.id for hit in mind.recall(query, now=NOW, **options)]


def print_latencies(title: str, timed: Mapping[str, Timed]) -> None:
    ranks = (50, 95, 99)
    rows = ([name, *(f"{each.percentile(rank):.2f}" for rank in ranks)] for name, each in timed.items())
    print_table(title, ["", *(f"p{rank}, ms" for rank in ranks)], rows)


def _store(mind: Mind, remaining: Iterator[dict[str, Any]]) -> None:
    while batch := list(islice(remaining, _BATCH)):
        mind.remember_many(batch)
    mind.seal_audit()


class Lab:
    def __init__(self, url: str, home: str, sizes: Sizes, *, with_rivals: bool) -> None:
        self.url = url
        self.home = home
        self.sizes = sizes
        self.with_rivals = with_rivals
        # A generated vector is quicker to make than to read from disk.
        self.embedder = CachingEmbedder(CorpusEmbedder(), file=None)
        self._databases: dict[tuple[int, str, int], str] = {}
        self._with_users: dict[int, str] = {}

    def unless_full(self, *names: str) -> str | None:
        """Why a target that names these sizes cannot be judged, if this run's are others."""
        is_full = all(getattr(self.sizes, name) == getattr(FULL, name) for name in names)
        return None if is_full else "needs FULL=1"

    def empty_database(self) -> str:
        comind_pg.migrate(url := new_database(self.url))
        return url

    def database(self, size: int, phase: str, tenants: int = 1) -> str:
        """Shared by the sections, so write only to a `copy`. Ask for it before connecting to another of its size."""
        if (size, phase, tenants) not in self._databases:
            names = [f"tenant-{number}" for number in range(tenants)]
            if phase == BEFORE:
                url = self._filled(size, names)
            else:
                url = new_database(self.url, copy_of=self.database(size, BEFORE, tenants))
                print(f"Consolidating {size * tenants:,} memories", file=sys.stderr)
                consolidate(url, self.home, CorpusEmbedder(), names)
            self._databases[size, phase, tenants] = url
        return self._databases[size, phase, tenants]

    def copy_with_users(self, users: int) -> str:
        """A consolidated database of one tenant, in which each user has a few memories in a context of their own."""
        if users not in self._with_users:
            print(f"Storing and consolidating the memories of {users:,} users", file=sys.stderr)
            self._with_users[users] = url = self.empty_database()
            with client(url, self.home, CorpusEmbedder(), BEFORE) as db:
                _store(db.tenant(TENANT), messages_of_users(users))
            consolidate(url, self.home, CorpusEmbedder(), [TENANT])
        return new_database(self.url, copy_of=self._with_users[users])

    def copy(self, size: int, phase: str) -> str:
        return new_database(self.url, copy_of=self.database(size, phase))

    def client(self, url: str, phase: str, **options: Any) -> Comind:
        return client(url, self.home, self.embedder, phase, **options)

    def questions(self, size: int) -> list[str]:
        """About the tenant of that size, and already embedded."""
        asked = [question.text for question in questions(list(messages(size)), self.sizes.calls)]
        self.embedder.embed_queries(asked)
        # LangGraph embeds its queries as documents.
        self.embedder.embed_documents(asked)
        return asked

    @contextmanager
    def rivals(self) -> Iterator[dict[str, Rival]]:
        """By the URL of a new database, in which each holds the small tenant: LangGraph, then mem0."""
        with ExitStack() as stack:
            opened = {}
            for kind in RIVALS if self.with_rivals else ():
                url = new_database(self.url)
                opened[url] = stack.enter_context(kind.open(url, self.home, self.embedder))
                opened[url].add_many(TENANT, list(messages(SMALL)))
                tidy(url)
            yield opened

    def _filled(self, size: int, names: list[str]) -> str:
        print(f"Storing {size * len(names):,} memories", file=sys.stderr)
        url = self.empty_database()
        with client(url, self.home, CorpusEmbedder(), BEFORE) as db:
            for seed, name in enumerate(names):
                _store(db.tenant(name), messages(size, seed))
        tidy(url)
        return url
