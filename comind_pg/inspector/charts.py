"""Line charts, as coordinates for a template to draw."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

from comind_pg import Memory, Mind
from comind_pg.results import DayStats

# Each figure's title, and how its values are spelt.
_EFFICIENCY = {
    "turns": ("Turns", ",.0f"),
    "tokens_per_success": ("Tokens for each verified turn", ",.0f"),
    "cited_ratio": ("Recalled memories that were cited", ".0%"),
    "context_ratio": ("Prompt size, as a multiple of the full transcript", ",.1f"),
}


@dataclass(frozen=True)
class Point:
    """`x` and `y` are percentages of the plot, from its top left corner."""

    x: float
    y: float
    label: str


@dataclass(frozen=True)
class Chart:
    title: str
    steps: Sequence[str]
    series: Mapping[str, Sequence[float | None]]
    spelling: str = ".0%"
    has_dots: bool = False

    @property
    def top(self) -> float:
        """A round number that no value passes, and whose half is round too."""
        most = max((value or 0 for values in self.series.values() for value in values), default=0)
        step = 1 if self.spelling.endswith("%") else 2 * 10 ** max(math.floor(math.log10(most / 4 or 1)), 0)
        return float(step * max(math.ceil(most / step), 1))

    def points(self, name: str) -> list[Point]:
        last, top = max(len(self.steps) - 1, 1), self.top
        return [
            Point(
                x=round(100 * place / last, 2),
                y=round(100 - 100 * value / top, 2),
                label=f"{step}: {value:{self.spelling}}",
            )
            for place, (step, value) in enumerate(zip(self.steps, self.series[name], strict=True))
            if value is not None
        ]


def decay(weights: Mapping[str, float]) -> Chart:
    """One curve for each half-life of the profile."""
    ages = range(0, 721, 15)
    kinds = defaultdict(list)
    for name, days in weights.items():
        if name.endswith("half_life_days"):
            kinds[days].append(name.removesuffix("half_life_days").strip("_") or "observation")
    curves = {
        f"{', '.join(sorted(kinds[days]))} ({days:g} days)": [0.5 ** (age / days) for age in ages]
        for days in sorted(kinds, reverse=True)
    }
    return Chart("Freshness by age", [f"{age} days" for age in ages], curves)


def fading(mind: Mind, memory: Memory) -> Chart:
    ahead, now = range(0, 61, 5), datetime.now(UTC)
    uses = [mind.usage_of(memory.id, now=now + timedelta(days=days)) for days in ahead]
    curves = {"access": [use.access for use in uses], "consolidation": [use.consolidation for use in uses]}
    return Chart("If it is not used again", [f"in {days} days" if days else "now" for days in ahead], curves)


def efficiency(figures: Sequence[DayStats], days: Sequence[date]) -> list[Chart]:
    by_day = {each.day: each for each in figures}
    steps = [f"{day.day} {day:%b}" for day in days]
    # A day with no turns has no ratios.
    missing = {"turns": 0}
    charts = []
    for name, (title, spelling) in _EFFICIENCY.items():
        values = [getattr(by_day[day], name) if day in by_day else missing.get(name) for day in days]
        charts.append(Chart(title=title, steps=steps, series={title: values}, spelling=spelling, has_dots=True))
    return charts
