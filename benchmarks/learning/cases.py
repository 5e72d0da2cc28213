"""Reads the cases: the TOML files of one half, and that half of a LoCoMo file."""

import random
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict

from benchmarks.locomo import Conversation

HALVES = ("development", "held_out")

Item = TypeVar("Item")


class Case(BaseModel):
    # A misspelt field would otherwise switch a check off.
    model_config = ConfigDict(extra="forbid", frozen=True)


class Statement(Case):
    """A message, and the fact that a scripted model proposes from it."""

    said: str
    fact: str


class Pair(Case):
    """Two statements by one speaker. `key` is the first fact's, and `new_key` one that a model might invent."""

    speaker: str
    type: str = "FACT"
    key: str
    new_key: str | None = None
    first: Statement
    second: Statement


class Expected(Case):
    """A true fact, as the patterns that its wording must and must not match. `example` is one right wording."""

    example: str | None = None
    must: list[str]
    must_not: list[str] = []


class Message(Case):
    """A message for a real model. Its `facts` should be learnt, and those in `also_true` may be."""

    kind: str
    speaker: str
    text: str
    facts: list[Expected] = []
    also_true: list[Expected] = []


class Change(Case):
    """Two messages for a real model, and patterns for the value in each."""

    speaker: str
    first: str
    second: str
    query: str
    old: str
    new: str


@dataclass(frozen=True)
class Observation:
    """A LoCoMo fact, with the turn that it cites.

    Attributes:
        other: The other participant.
        previous: What they said last.
        about_other: All the facts that were drawn from their turns, as one text.
    """

    fact: str
    said: str
    speaker: str
    at: datetime
    other: str
    previous: str
    about_other: str


def _read(half: str, name: str) -> list[dict[str, Any]]:
    return tomllib.loads((Path(__file__).parent / half / f"{name}.toml").read_text(encoding="utf-8"))["cases"]


def updates(half: str) -> list[Pair]:
    return [Pair(**case) for case in _read(half, "updates")]


def both_hold(half: str) -> list[Pair]:
    return [Pair(**case) for case in _read(half, "both_hold")]


def messages(half: str) -> list[Message]:
    return [Message(**case) for case in _read(half, "messages")]


def changes(half: str) -> list[Change]:
    return [Change(**case) for case in _read(half, "briefs")]


def observations(conversations: Sequence[Conversation], half: str) -> list[Observation]:
    """The facts of every second conversation. The first conversation is for development."""
    return [each for conversation in conversations[HALVES.index(half) :: 2] for each in _observations(conversation)]


def _observations(conversation: Conversation) -> list[Observation]:
    turns = conversation.memories
    places = {turn["source_id"]: place for place, turn in enumerate(turns)}
    # A fact that rests on several turns has no one turn to quote.
    facts = [(fact.content, places[min(fact.sources)]) for fact in conversation.facts if len(fact.sources) == 1]
    about = {
        speaker: " ".join(fact for fact, place in facts if turns[place]["speaker"] == speaker)
        for speaker in dict.fromkeys(turn["speaker"] for turn in turns)
    }
    found = []
    for fact, place in facts:
        turn = turns[place]
        other = next(speaker for speaker in about if speaker != turn["speaker"])
        earlier = [t["content"] for t in turns[:place] if t["speaker"] == other and t["thread"] == turn["thread"]]
        found.append(
            Observation(
                fact=fact,
                said=turn["content"],
                speaker=turn["speaker"],
                at=turn["at"],
                other=other,
                previous=earlier[-1] if earlier else "Hello!",
                about_other=about[other],
            )
        )
    return found


def sample(items: Sequence[Item], size: int | None, seed: int) -> list[Item]:
    if size is None or size >= len(items):
        return list(items)
    return random.Random(seed).sample(items, size)
