"""A measured value, its limit, and the verdict."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from benchmarks.tables import print_table


@dataclass(frozen=True)
class Target:
    measure: str
    phase: str
    # None if it was not measured.
    value: float | None
    bound: Literal["at most", "at least"]
    limit: float
    # Why this run cannot judge it.
    unjudged: str | None = None

    @property
    def is_missed(self) -> bool:
        if self.unjudged:
            return False
        return not (self.value <= self.limit if self.bound == "at most" else self.value >= self.limit)

    @property
    def verdict(self) -> str:
        return f"not judged: {self.unjudged}" if self.unjudged else "MISSED" if self.is_missed else "met"


def judge(targets: Sequence[Target]) -> int:
    """Prints the verdicts, and gives the exit code."""
    if not targets:
        return 0
    print_table(
        "Targets",
        ["Measure", "Consolidation", "Measured", "Limit", "Verdict"],
        (
            [t.measure, t.phase, "" if t.value is None else f"{t.value:.3f}", f"{t.bound} {t.limit:g}", t.verdict]
            for t in sorted(targets, key=lambda t: [other.measure for other in targets].index(t.measure))
        ),
    )
    missed, unjudged = sum(t.is_missed for t in targets), sum(bool(t.unjudged) for t in targets)
    print(f"\n{len(targets) - missed - unjudged} met, {missed} missed, {unjudged} not judged.")
    return int(bool(missed))
