"""What each public set must reach, and the verdict on a run."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import mean
from typing import Literal

from benchmarks.retrieval.data import LOCOMO, LONGMEMEVAL, MEMORA
from benchmarks.retrieval.runs import ALL_SESSIONS, HEADLINE, ONLY_OUTDATED, Run
from benchmarks.retrieval.systems import Asked
from benchmarks.tables import print_table

MOST_LOST_TO_REINFORCEMENT = 0.01
# LongMemEval's development file starts with a random sample. The rest are all updates, and would skew its mean.
_RANDOM_SAMPLE = 100
_SEVERAL_TURNS = 1


@dataclass(frozen=True)
class Target:
    name: str
    measure: str
    bound: Literal["at least", "at most"]
    limit: float
    counts: Callable[[int, Asked], bool] = lambda place, asked: True

    def value(self, run: Run, asked: Sequence[Asked]) -> float | None:
        scores = run.scores.get(self.measure, ())
        counted = [
            score for place, score in enumerate(scores) if score is not None and self.counts(place, asked[place])
        ]
        return mean(counted) if counted else None


@dataclass(frozen=True)
class Check:
    name: str
    value: float | None
    bound: Literal["at least", "at most", "above"]
    limit: float

    @property
    def is_met(self) -> bool:
        if self.value is None:
            return False
        return {"at least": self.value >= self.limit, "at most": self.value <= self.limit}.get(
            self.bound, self.value > self.limit
        )


def _is_sampled(place: int, _: Asked) -> bool:
    return place < _RANDOM_SAMPLE


TARGETS = {
    LONGMEMEVAL: [
        Target(f"{HEADLINE}, the first {_RANDOM_SAMPLE}", HEADLINE, "at least", 0.86, _is_sampled),
        Target(f"{ALL_SESSIONS}, the first {_RANDOM_SAMPLE}", ALL_SESSIONS, "at least", 0.92, _is_sampled),
        Target(ONLY_OUTDATED, ONLY_OUTDATED, "at most", 0.04),
    ],
    MEMORA: [Target(HEADLINE, HEADLINE, "at least", 0.62)],
    LOCOMO: [
        Target(HEADLINE, HEADLINE, "at least", 0.83),
        Target(
            f"{HEADLINE}, several turns",
            HEADLINE,
            "at least",
            0.58,
            lambda _, asked: asked.question.category == _SEVERAL_TURNS,
        ),
    ],
}


def checks(
    targets: Sequence[Target], asked: Sequence[Asked], ours: Run, *, others: Mapping[str, Run], replay: Run
) -> Iterator[Check]:
    """None for data that has no target."""
    for target in targets:
        yield Check(target.name, target.value(ours, asked), target.bound, target.limit)
    if targets:
        for name, run in others.items():
            yield Check(f"{HEADLINE} beside {name}", ours.headline, "above", run.headline)
        yield Check(
            "lost by reinforcing every hit", ours.headline - replay.headline, "at most", MOST_LOST_TO_REINFORCEMENT
        )


def verdict(made: Sequence[Check]) -> int:
    if not made:
        print("\nNothing was judged: give your data a target with --target.")
        return 0
    rows = (
        [
            check.name,
            "no questions" if check.value is None else f"{check.value:.4f}",
            f"{check.bound} {check.limit:.3f}",
            "met" if check.is_met else "MISSED",
        ]
        for check in made
    )
    print_table("Targets, after consolidation", ["Measure", "Reached", "Target", ""], rows)
    return int(not all(check.is_met for check in made))
