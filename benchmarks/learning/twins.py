"""Makes false twins of true facts. Each maker returns None unless it can tell that the twin is false."""

import random
import re
from collections.abc import Callable, Sequence

from benchmarks.learning.cases import Observation, sample

_OPPOSITES = {
    "accepted": "declined",
    "admires": "despises",
    "agrees": "disagrees",
    "appreciates": "resents",
    "attended": "skipped",
    "believes in": "scoffs at",
    "believes": "doubts",
    "bought": "sold",
    "cherishes": "despises",
    "encouraged": "discouraged",
    "encourages": "discourages",
    "enjoyed": "hated",
    "enjoys": "dislikes",
    "finished": "abandoned",
    "joined": "left",
    "likes": "dislikes",
    "loved": "hated",
    "loves": "hates",
    "opened": "closed",
    "passed": "failed",
    "recommended": "warned against",
    "recommends": "warns against",
    "started": "quit",
    "supports": "opposes",
    "values": "disregards",
    "wants to": "refuses to",
    "won": "lost",
}
_PRESENT = "admire believe enjoy feel find like love own plan play practice support take use value volunteer want"
_PAST = (
    "attended:attend bought:buy finished:finish found:find got:get had:have joined:join lost:lose made:make met:meet "
    "painted:paint received:receive started:start took:take tried:try visited:visit went:go won:win wrote:write"
)
_NEGATIONS = (
    {"is": "is not", "was": "was not", "has been": "has not been", "has a": "does not have a"}
    | {f"{verb}s": f"does not {verb}" for verb in _PRESENT.split()}
    | {past: f"did not {verb}" for past, verb in (pair.split(":") for pair in _PAST.split())}
)
_NAMES = ("Halvorsen", "Marlowe", "Quintero", "Tamworth", "Okonkwo", "Verona", "Lindale", "Castellan")
_NUMBERS = ("two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")

_NEGATIVE = r"not|no|never|\w+n['’]t"
_FEMININE, _MASCULINE = "she|her|herself", "he|his|him|himself"
# Friends and relatives tend to share views and feelings, so these might be as true of somebody else.
_ATTITUDE = (
    r"(?:believ|valu|appreciat|feel|find|think|agree|acknowledg|emphasiz|express|support|encourag|admir|cherish|enjoy|"
    r"lov|consider|grateful|thankful|excited)\w*"
)
_IN_COMPANY = r"we|us|our|both|together|too|family|fam|sister|brother|siblings?|cousins?|aunt|uncle"
_CALENDAR = (
    r"\w+day|January|February|March|April|May|June|July|August|September|October|November|December|"
    r"Spring|Summer|Autumn|Fall|Winter"
)


def _has(words: str, text: str) -> bool:
    return bool(re.search(rf"\b(?:{words})\b", text, re.IGNORECASE))


def _with_verb_changed(seen: Observation, verbs: dict[str, str]) -> str | None:
    opening = re.match(rf"({re.escape(seen.speaker)} (?:recently |also )?)({'|'.join(verbs)}) ", seen.fact)
    if not opening or _has(_NEGATIVE, seen.fact):
        return None
    return f"{opening[1]}{verbs[opening[2]]} {seen.fact[opening.end() :]}"


def opposite_verb(seen: Observation, dice: random.Random) -> str | None:
    return _with_verb_changed(seen, _OPPOSITES)


def negated(seen: Observation, dice: random.Random) -> str | None:
    return _with_verb_changed(seen, _NEGATIONS)


def _own_predicate(seen: Observation) -> str | None:
    """What the fact says of its speaker, if the turn says it of the speaker alone."""
    subject, _, predicate = seen.fact.partition(" ")
    if subject != seen.speaker or not _has("I|my", seen.said) or _has(_IN_COMPANY, f"{seen.said} {seen.fact}"):
        return None
    if _has(f"{_ATTITUDE}|{_NEGATIVE}|{re.escape(seen.other)}|{re.escape(seen.speaker)}", predicate):
        return None
    return predicate


def another_speaker(seen: Observation, dice: random.Random) -> str | None:
    if not (predicate := _own_predicate(seen)):
        return None
    # The two may have done the same thing, unless it has a word that no fact about the other has.
    words = re.findall(r"\w{5,}", predicate)
    if not any(_has(word, seen.said) and not _has(rf"{word[:5]}\w*", seen.about_other) for word in words):
        return None
    # A pronoun that does not fit the other would give the twin away.
    unfitting = min(_FEMININE, _MASCULINE, key=lambda words: len(re.findall(rf"\b(?:{words})\b", seen.about_other)))
    return None if _has(unfitting, predicate) else f"{seen.other} {predicate}"


def relative(seen: Observation, dice: random.Random) -> str | None:
    if not (predicate := _own_predicate(seen)):
        return None
    choices = ("brother", "uncle", "cousin") if _has(_MASCULINE, predicate) else ("sister", "aunt", "cousin")
    return f"{seen.speaker}'s {dice.choice(choices)} {predicate}"


def changed_name(seen: Observation, dice: random.Random) -> str | None:
    unused = [name for name in _NAMES if not _has(name, f"{seen.said} {seen.previous} {seen.fact}")]
    for name in re.finditer(r"(?<=[a-z,] )[A-Z][a-z]+(?: [A-Z][a-z]+)*\b", seen.fact):
        is_participant = any(each.startswith(name[0]) or each in name[0] for each in (seen.speaker, seen.other))
        if name[0] in seen.said and not is_participant and not _has(_CALENDAR, name[0]):
            return seen.fact.replace(name[0], dice.choice(unused))
    return None


def changed_number(seen: Observation, dice: random.Random) -> str | None:
    for number in re.finditer(rf"(?<= )(?:\d+|{'|'.join(_NUMBERS)})(?= |-[a-z]|[.,]?$)", seen.fact):
        before, after = seen.fact[: number.start()], seen.fact[number.end() :]
        # Another number may satisfy a bound just as well.
        if not _has(number[0], seen.said) or re.search(r"\b(?:over|under|than|least|most|about|around) $", before):
            continue
        if number[0].isdigit():
            others = [str(int(number[0]) + step) for step in range(3, 9)]
        else:
            others = [word for value, word in enumerate(_NUMBERS, 2) if not _has(str(value), seen.said)]
        if unused := [other for other in others if not _has(other, f"{seen.said} {seen.previous} {seen.fact}")]:
            return before + dice.choice(unused) + after
    return None


KINDS: dict[str, Callable[[Observation, random.Random], str | None]] = {
    "opposite verb": opposite_verb,
    "negated": negated,
    "another speaker": another_speaker,
    "a relative": relative,
    "a changed name": changed_name,
    "a changed number": changed_number,
}


def twins(facts: Sequence[Observation], kind: str, *, size: int, seed: int) -> list[tuple[Observation, str]]:
    """Up to `size` of the facts, each with its twin of that kind."""
    dice = random.Random(seed)
    return sample([(seen, twin) for seen in facts if (twin := KINDS[kind](seen, dice))], size, seed)
