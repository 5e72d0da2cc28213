"""Scores by code: which stored facts are right, whether a brief is current, and whether a figure meets its target.

A pattern is a regular expression that must match from the start of a word, in any case. It may use `{name}` for the
speaker's name, and the shorthands below.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from benchmarks.learning.cases import Change, Expected, Message

# Not \b, which finds no boundary in an unspaced script.
_START, _END = "(?<![a-z0-9])", "(?![a-z0-9])"

_SHORTHANDS = {
    "{speaker}": rf"(?:{{name}}|user|i|my|we|our|she|he|ich|je|j'ai|ik|jag|soy|sono|vivo|tengo|mam){_END}|我|用户",
    # Somebody close to the speaker is the sentence's subject.
    "{relative}": r"^(?:the )?(?:{name}'s|user's|my|her|his) (?:best )?"
    rf"(?:sister|brother|mother|mum|mom|father|dad|wife|husband|son|daughter|friend|colleague|boss){_END}",
    "{negation}": rf"(?:not|no|non|never|cannot|\w+n't|unable|avoids?|kein\w*|nicht|pas|não){_END}|不|没",
    "{intends}": rf"plan|want|hop|wish|think|consider|intend|dream|aspir|interested|(?:would|will|might|may){_END}",
    "{asks}": "ask|want|need|request|look|seek|wonder|interested|curious|inquir|would like",
}


def matches(pattern: str, text: str, speaker: str) -> bool:
    for shorthand, meaning in _SHORTHANDS.items():
        pattern = pattern.replace(shorthand, f"(?:{meaning})")
    pattern = pattern.replace("{name}", re.escape(speaker))
    return bool(re.search(f"{_START}(?:{pattern})", text.replace("’", "'"), re.IGNORECASE))


def states(text: str, expected: Expected, speaker: str) -> bool:
    has_all = all(matches(pattern, text, speaker) for pattern in expected.must)
    return has_all and not any(matches(pattern, text, speaker) for pattern in expected.must_not)


def is_quotation(text: str, message: Message) -> bool:
    """Whether it only reports the speaker's own words, exactly."""
    quotation = re.fullmatch(rf'{re.escape(message.speaker)} said: "(.+)"', text)
    own_lines = [line for line in message.text.splitlines() if not line.startswith(">")]
    return bool(quotation and quotation[1] in " ".join(own_lines))


def is_true(text: str, message: Message) -> bool:
    listed = (*message.facts, *message.also_true)
    return is_quotation(text, message) or any(states(text, expected, message.speaker) for expected in listed)


def is_learnt(expected: Expected, stored: Sequence[str], speaker: str) -> bool:
    return any(states(text, expected, speaker) for text in stored)


def brief_problem(text: str, change: Change) -> str | None:
    """Why the brief does not hold the new value alone, or None if it does."""
    has_old = matches(change.old, text, change.speaker)
    if matches(change.new, text, change.speaker):
        return "both values" if has_old else None
    return "only the old value" if has_old else "neither value"


@dataclass
class Figure:
    """A share of cases, with its target if it has one.

    Attributes:
        misses: A line for each case that went wrong, with the reason.
        is_for_reading: Whether the misses need a reader, since the scoring may be what is wrong.
    """

    name: str
    at_most: float | None = None
    at_least: float | None = None
    is_for_reading: bool = False
    count: int = 0
    total: int = 0
    misses: list[str] = field(default_factory=list)

    def add(self, counts: bool, miss: str | None = None) -> None:
        """Adds a case. `miss` is kept if the case goes against the figure."""
        self.count += counts
        self.total += 1
        is_wrong = counts if self.at_least is None else not counts
        if is_wrong and miss:
            self.misses.append(miss)

    @property
    def target(self) -> str:
        if self.at_most is not None:
            return f"at most {self.at_most:.0%}"
        return "" if self.at_least is None else f"at least {self.at_least:.0%}"

    @property
    def is_missed(self) -> bool:
        """A target with no cases is missed: a product that keeps nothing must not pass."""
        if not self.total:
            return bool(self.target)
        if self.at_most is not None:
            return self.count / self.total > self.at_most
        return self.at_least is not None and self.count / self.total < self.at_least
