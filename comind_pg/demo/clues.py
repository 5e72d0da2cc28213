"""How the scripted model reads a prompt: the few kinds of sentence that it knows for clues."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum

NEW_MESSAGE = "u"
NAME = r"[A-Z]\w+(?: [A-Z]\w+)*"
_HOUR = r"(?P<hour>midnight|noon|one|two|three|four|five|six|seven|eight|nine|ten|eleven)\b"
_TEXT = r'(?P<text>"(?:[^"\\]|\\.)*")'
_MEMORY_LINE = re.compile(rf'^\[(?P<label>m\d+|u)\](?P<about>(?:[^":\n]|"(?:[^"\\]|\\.)*")*): {_TEXT}', re.MULTILINE)
_GOAL_LINE = re.compile(rf"^\[(?P<label>g\d+)\] {_TEXT}", re.MULTILINE)
# What the detective said is no evidence, and nor is what was corrected.
_NOT_EVIDENCE = re.compile(r"\b(?:assistant|outdated|SUMMARY)\b")


class Kind(Enum):
    TIME = rf"[Tt]he theft happened at {_HOUR}"
    SUSPECTS = rf"[Tt]he suspects are (?P<who>{NAME}(?:(?:,| and|, and) {NAME})*)"
    BELONGING = rf"(?P<who>{NAME})'s (?P<thing>\w+) was found"
    BOLTED_DOOR = r"door is (?:still )?bolted"
    BALLAST = r"balloon ballast on the roof"
    BY_BALLOON = r"thief got into the tower by balloon"
    ALIBI = rf"(?P<who>{NAME}) has an alibi for {_HOUR}"
    FLIES = rf"(?P<who>{NAME}) flies a balloon"
    GROUNDED = rf"(?P<who>{NAME}) cannot fly"


@dataclass(frozen=True)
class Clue:
    kind: Kind
    label: str
    sentence: str
    who: str = ""
    hour: str = ""
    thing: str = ""


def sentences(text: str) -> list[str]:
    return re.split(r"(?<=[.!?])\s+", text.strip())


def clues_in(text: str, label: str) -> Iterator[Clue]:
    for sentence in sentences(text):
        for kind in Kind:
            if not sentence.endswith("?") and (found := re.search(kind.value, sentence)):
                yield Clue(kind, label, sentence, **found.groupdict())


def remembered_clues(prompt: str) -> list[Clue]:
    """Conclusions come before the messages that they were drawn from."""
    return [
        clue
        for line in sorted(_MEMORY_LINE.finditer(prompt), key=lambda line: " said" in line["about"])
        if line["label"] != NEW_MESSAGE and not _NOT_EVIDENCE.search(line["about"])
        for clue in clues_in(json.loads(line["text"]), line["label"])
    ]


def request_in(prompt: str) -> str:
    """The message of an answer's prompt."""
    return prompt.partition("## Request\n")[2]


def message_in(prompt: str) -> str:
    """The message of a critic's prompt."""
    texts = (json.loads(line["text"]) for line in _MEMORY_LINE.finditer(prompt) if line["label"] == NEW_MESSAGE)
    return next(texts, "")


def goals_in(prompt: str) -> dict[str, str]:
    """The label of each goal, by its text."""
    return {json.loads(line["text"]): line["label"] for line in _GOAL_LINE.finditer(prompt)}
