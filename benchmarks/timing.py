"""Times contenders in turns, so that the machine's noise falls on all alike."""

import random
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

T = TypeVar("T")

_WARM_UP_CALLS = 20


class Timed(NamedTuple):
    """What each call gave, and how long it took, in the order of the inputs."""

    results: list[Any]
    milliseconds: list[float]

    def percentile(self, rank: float) -> float:
        return float(np.percentile(self.milliseconds, rank))

    @property
    def p50(self) -> float:
        return self.percentile(50)


def milliseconds(call: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    call(*arguments)
    return (time.perf_counter() - started) * 1000


def interleaved(
    contenders: Mapping[str, Callable[[T], Any]], inputs: Sequence[T], *, warms_up: bool = True
) -> dict[str, Timed]:
    """Each round calls everyone once, in a new order. Each starts at another input, so none warms another's pages."""
    for each in inputs[:_WARM_UP_CALLS] if warms_up else ():
        for call in contenders.values():
            call(each)
    timed = {name: Timed([None] * len(inputs), [0.0] * len(inputs)) for name in contenders}
    starts = [(name, place * len(inputs) // len(contenders)) for place, name in enumerate(contenders)]
    generator = random.Random(0)
    for turn in range(len(inputs)):
        for name, start in generator.sample(starts, len(starts)):
            place = (start + turn) % len(inputs)
            started = time.perf_counter()
            timed[name].results[place] = contenders[name](inputs[place])
            timed[name].milliseconds[place] = (time.perf_counter() - started) * 1000
    return timed
