"""Deduction by elimination. It knows no names: they all come from the clues."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from comind_pg.demo.clues import NAME, Clue, Kind


@dataclass(frozen=True)
class Deduction:
    """What the detective says, the clues behind that, and the insight if they settle the question."""

    speech: str
    grounds: Sequence[Clue] = ()
    insight: str | None = None


def _first(clues: Sequence[Clue], kind: Kind, **details: str) -> Clue | None:
    fitting = (c for c in clues if c.kind is kind and all(getattr(c, name) == details[name] for name in details))
    return next(fitting, None)


def way_in(clues: Sequence[Clue]) -> Deduction:
    door, ballast = _first(clues, Kind.BOLTED_DOOR), _first(clues, Kind.BALLAST)
    if known := _first(clues, Kind.BY_BALLOON):
        return Deduction("By balloon, as I have on file.", [known])
    if not (door and ballast):
        return Deduction("I cannot say how. I need reports on both the door and the roof.")
    return Deduction(
        "A bolted door below, ballast above. The thief came by balloon.",
        [door, ballast],
        insight="The thief got into the tower by balloon.",
    )


def thief(clues: Sequence[Clue]) -> Deduction:
    roll, time, entry = _first(clues, Kind.SUSPECTS), _first(clues, Kind.TIME), way_in(clues)
    if not (roll and time and entry.grounds):
        needs = {"the suspects": roll, "the time of the theft": time, "the way in": entry.grounds}
        lacking = ", ".join(need for need, known in needs.items() if not known)
        return Deduction(f"I cannot name the thief. My memory lacks: {lacking}.")

    grounds = [roll, time, *entry.grounds]
    reasons = [f"The thief came by balloon at {time.hour}."]
    left = []
    for suspect in re.findall(NAME, roll.who):
        if grounded := _first(clues, Kind.GROUNDED, who=suspect):
            dropped = _first(clues, Kind.BELONGING, who=suspect)
            reasons.append(
                f"{suspect} cannot fly" + (f", so the {dropped.thing} is a red herring." if dropped else ".")
            )
            grounds.append(grounded)
        elif alibi := _first(clues, Kind.ALIBI, who=suspect, hour=time.hour):
            reasons.append(f"{suspect} has an alibi.")
            grounds.append(alibi)
        else:
            left.append(suspect)

    pilot = _first(clues, Kind.FLIES, who=left[0]) if len(left) == 1 else None
    if not pilot:
        doubt = f"I have too little on {' and '.join(left)}." if left else "That clears everybody. Somebody is lying."
        return Deduction(" ".join([*reasons, f"{doubt} I cannot name the thief."]), grounds)
    return Deduction(
        " ".join([*reasons, f"That leaves one pilot: the thief is {pilot.who}."]),
        [*grounds, pilot],
        insight=f"The moon thief is {pilot.who}.",
    )
