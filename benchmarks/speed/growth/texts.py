"""A long query and a large memory, in the scripts and shapes of text that are hardest to cut into terms."""

import random
from collections.abc import Callable, Iterator
from operator import methodcaller

from benchmarks.phases import BEFORE, client
from benchmarks.scratch import drop_database
from benchmarks.speed.corpus import CorpusEmbedder, messages
from benchmarks.speed.growth.cost import LARGER_JOB, cost_of, growth
from benchmarks.speed.lab import SMALL, TENANT, Lab
from benchmarks.speed.targets import Target

# The limits of a query and of a memory.
_QUERY_BYTES = 64 * 1024
_MEMORY_BYTES = 4 * 1024 * 1024
_QUERIES = 10
_WRITES = 4

# Gives at least so many bytes of text.
Shape = Callable[[int], str]


def _drawn(first: str, last: str) -> Shape:
    characters = [chr(code) for code in range(ord(first), ord(last) + 1)]
    return lambda size: "".join(random.Random(0).choices(characters, k=size))


def _repeated(part: str) -> Shape:
    return lambda size: part * (size // len(part.encode()) + 1)


def _prose(size: int) -> str:
    text = ""
    for message in messages(size):
        text += message["content"] + "\n"
        if len(text) >= size:
            break
    return text


_CHINESE = _drawn("\u4e00", "\u59ff")
_QUERY_SHAPES = {
    "unpunctuated Chinese": _CHINESE,
    "unpunctuated Thai": _drawn("\u0e01", "\u0e2e"),
    "capitalised words": _repeated("So Will Said "),
    "one word": _drawn("a", "z"),
    "combining marks": _drawn("\u0300", "\u0333"),
}
# With the larger size of each. Chinese has a term for every byte or two, and at the limit would take minutes.
_MEMORY_SHAPES = {"prose": (_prose, _MEMORY_BYTES), "unpunctuated Chinese": (_CHINESE, _MEMORY_BYTES // 10)}


def _by_size(shape: Shape, larger: int) -> dict[int, str]:
    encoded = shape(larger).encode()
    return {size: encoded[:size].decode(errors="ignore") for size in (larger // 10, larger)}


def measure(lab: Lab) -> Iterator[Target]:
    url = lab.database(SMALL, BEFORE)
    with lab.client(url, BEFORE) as db:
        for name, shape in _QUERY_SHAPES.items():
            costs = {
                size: cost_of(url, db.tenant(TENANT), [methodcaller("recall", query)] * _QUERIES)
                for size, query in _by_size(shape, _QUERY_BYTES).items()
            }
            yield from growth(f"a query of {name}, in bytes", BEFORE, costs, LARGER_JOB)

    for name, (shape, larger) in _MEMORY_SHAPES.items():
        costs = {}
        for size, text in _by_size(shape, larger).items():
            url = lab.copy(SMALL, BEFORE)
            with client(url, lab.home, CorpusEmbedder(), BEFORE) as db:
                costs[size] = cost_of(url, db.tenant(TENANT), [methodcaller("remember", text)] * _WRITES)
            drop_database(lab.url, url)
        yield from growth(f"one memory of {name}, in bytes", BEFORE, costs, LARGER_JOB)
