"""How good one ranking is for one question, and how sure a mean of those is."""

import math
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

_RESAMPLES = 2000


class Found(NamedTuple):
    """One hit: the stored messages that it counts as, and what its text costs in a prompt."""

    ids: frozenset[str]
    tokens: int


class Estimate(NamedTuple):
    """A mean, and its 95% interval."""

    mean: float
    low: float
    high: float

    def __format__(self, sign: str) -> str:
        return f"{self.mean:{sign}.3f} ({self.low:{sign}.3f} to {self.high:{sign}.3f})"


def recall_at(depth: int, evidence: frozenset[str], ranking: Sequence[Found]) -> float:
    return len(evidence & {each for found in ranking[:depth] for each in found.ids}) / len(evidence)


def recall_within(tokens: int, evidence: frozenset[str], ranking: Sequence[Found]) -> float:
    """Of the hits before the first that does not fit."""
    fitting = sum(spent <= tokens for spent in accumulate(found.tokens for found in ranking))
    return recall_at(fitting, evidence, ranking)


def ndcg_at(depth: int, evidence: frozenset[str], ranking: Sequence[Found]) -> float:
    """A hit gains 1 if it brings evidence that no earlier hit has."""
    gained, missing = 0.0, evidence
    for place, found in enumerate(ranking[:depth]):
        if missing & found.ids:
            gained += 1 / math.log2(place + 2)
            missing -= found.ids
    return gained / sum(1 / math.log2(place + 2) for place in range(min(depth, len(evidence))))


def has_all_threads(depth: int, wanted: frozenset[str], threads: Mapping[str, str], ranking: Sequence[Found]) -> bool:
    """Among the first few distinct threads. `threads` gives each message's."""
    found = dict.fromkeys(threads[each] for hit in ranking for each in sorted(hit.ids) if each in threads)
    return wanted <= set(list(found)[:depth])


def shows_only_outdated(
    depth: int, evidence: frozenset[str], outdated: frozenset[str], ranking: Sequence[Found]
) -> bool:
    return recall_at(depth, outdated, ranking) > 0 and recall_at(depth, evidence, ranking) == 0


def estimate(values: Sequence[float]) -> Estimate:
    """By a seeded percentile bootstrap."""
    generator, array = np.random.default_rng(0), np.asarray(values)
    means = generator.choice(array, (_RESAMPLES, len(array))).mean(axis=1)
    return Estimate(float(array.mean()), *np.percentile(means, [2.5, 97.5]).tolist())
