"""What one public name promises, and whether a later version of it keeps that promise."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field


@dataclass
class Contract:
    """A later release may offer more and demand less. It may lower `low` and raise `high`."""

    # What a program may use: a position, a default, a type that is accepted.
    offers: list[str] = field(default_factory=list)
    # What a program must do: pass an argument, implement a method, handle a type of result.
    demands: list[str] = field(default_factory=list)
    low: float | None = None
    high: float | None = None


Surface = dict[str, Contract]
Entries = Iterator[tuple[str, Contract]]


def breaks(released: Surface, current: Surface) -> list[str]:
    """Each way in which a program that was written against `released` could fail with `current`."""
    problems = []
    for name, old in released.items():
        new = current.get(name)
        if new is None:
            problems.append(f"{name} is gone")
            continue
        problems += [f"{name} no longer offers: {offer}" for offer in old.offers if offer not in new.offers]
        problems += [f"{name} now demands: {demand}" for demand in new.demands if demand not in old.demands]
        if new.low is not None and (old.low is None or new.low > old.low):
            problems.append(f"{name} now refuses values below {new.low:g}")
        if new.high is not None and (old.high is None or new.high < old.high):
            problems.append(f"{name} now refuses values above {new.high:g}")
    return problems


def dumps(surface: Surface) -> str:
    """JSON, with one name to a line."""
    lines = []
    for name, contract in sorted(surface.items()):
        parts = {part: value for part, value in vars(contract).items() if value not in (None, [])}
        lines.append(f"{json.dumps(name)}: {json.dumps(parts)}")
    return "{\n" + ",\n".join(lines) + "\n}"


def loads(text: str) -> Surface:
    return {name: Contract(**parts) for name, parts in json.loads(text).items()}
