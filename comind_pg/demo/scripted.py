"""The scripted model of the offline demo. It keeps nothing between calls, and knows only what a prompt holds."""

import re
from collections.abc import Sequence
from typing import Any

from comind_pg.demo import case, deduction
from comind_pg.demo.clues import (
    NEW_MESSAGE,
    Clue,
    Kind,
    clues_in,
    goals_in,
    message_in,
    remembered_clues,
    request_in,
    sentences,
)
from comind_pg.demo.deduction import Deduction
from comind_pg.testing import ScriptedLLM

_REMARKS = {
    Kind.TIME: "The time of the theft is {hour}, then. I shall wind my theories to match.",
    Kind.SUSPECTS: "I have opened a drawer for each suspect.",
    Kind.BELONGING: "A {thing}! Things look black for {who}.",
    Kind.BOLTED_DOOR: "So nobody left by the door.",
    Kind.BALLAST: "And ballast does not climb stairs.",
    Kind.BY_BALLOON: "By balloon it is.",
    Kind.ALIBI: "{who} is accounted for at {hour}.",
    Kind.FLIES: "So {who} has a head for heights.",
    Kind.GROUNDED: "So {who} stays on the ground.",
}
_NO_CLUE = "Filed, but I am scripted and see no clue in it. Ask me who stole the moon, or how."
_ABOUT_THE_WAY_IN = (Kind.BOLTED_DOOR, Kind.BALLAST, Kind.BY_BALLOON)


def scripted_detective() -> ScriptedLLM:
    return ScriptedLLM(answer=answer, critique=critique)


def _asks(word: str, message: str) -> bool:
    return any(re.match(rf"{word}\b", sentence, re.IGNORECASE) for sentence in sentences(message))


def _verdict(message: str, prompt: str) -> Deduction | None:
    # The message comes first, so that what it says overrules what is remembered.
    clues = [*clues_in(message, NEW_MESSAGE), *remembered_clues(prompt)]
    if _asks("who", message):
        return deduction.thief(clues)
    return deduction.way_in(clues) if _asks("how", message) else None


def answer(prompt: str) -> dict[str, Any]:
    request = request_in(prompt)
    if verdict := _verdict(request, prompt):
        cited = {clue.label for clue in verdict.grounds} - {NEW_MESSAGE}
        return {"response": verdict.speech, "cited": sorted(cited)}
    remarks = [_REMARKS[clue.kind].format(**vars(clue)) for clue in clues_in(request, NEW_MESSAGE)]
    return {"response": " ".join(remarks) or _NO_CLUE}


def critique(prompt: str) -> dict[str, Any]:
    message, goals = message_in(prompt), goals_in(prompt)

    def conclusion(type: str, content: str, key: str | None, grounds: Sequence[Clue], goal: str) -> dict[str, Any]:
        return {
            "type": type,
            "content": content,
            "key": key,
            "evidence": [{"source": clue.label, "quote": clue.sentence} for clue in grounds],
            "goals": [goals[goal]] if goal in goals else [],
        }

    conclusions = []
    for clue in clues_in(message, NEW_MESSAGE):
        goal = case.FIND_THE_WAY_IN if clue.kind in _ABOUT_THE_WAY_IN else case.NAME_THE_THIEF
        key = "theft/time" if clue.kind is Kind.TIME else None
        conclusions.append(conclusion("FACT", clue.sentence, key=key, grounds=[clue], goal=goal))
    if (verdict := _verdict(message, prompt)) and verdict.insight:
        if _asks("who", message):
            key, goal = "theft/thief", case.NAME_THE_THIEF
        else:
            key, goal = "theft/way", case.FIND_THE_WAY_IN
        conclusions.append(conclusion("INSIGHT", verdict.insight, key=key, grounds=verdict.grounds, goal=goal))
    return {"conclusions": conclusions}
