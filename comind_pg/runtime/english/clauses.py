"""Splits a message into clauses, and reads rough signs in each: whose words it is, what it denies, asks or plans.

These are signs, and no reading of meaning. The critic uses them to raise doubts.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from comind_pg.runtime.english.words import sentences, stems, words

# "pasted" is marked with ">", and so is certainly somebody else's. "quoted" is speech in quotation marks, or a fence.
Voice = Literal["own", "pasted", "quoted"]

_PASTED = re.compile(r"(?:^[ \t]*|(?<=:)[ \t]*)>(?! ?[\d=.<]).*", re.MULTILINE)
_QUOTED = re.compile(r"""```.*?(?:```|\Z)|\"\"\".*?\"\"\"|["“„«][^"“”«»]{0,2000}["”“»]""", re.DOTALL)
_PRONOUN = r"(?:i|we|you|he|she|they|it|my|our|your|his|her|their)\b"
_CLAUSE_END = re.compile(
    r"[;–—]|:\s| - |,?\s\b(?:but|because|although|though|whereas|while|now that)\b"
    rf"|,?\s\b(?:so|since|as|given)\b(?= {_PRONOUN})"
    rf"|,?(?<!\bmy)\s\band\b(?= (?:i['’]|i (?!both)|(?!i\b){_PRONOUN}|now\b|not?\b))"
    rf"|,(?= *(?:{_PRONOUN}|(?:the|not?|now|just|only|please|what|which|how|any|can|could|should|do|is)\b))",
    re.IGNORECASE,
)
# "Tom and I" is one subject, and no two clauses.
_JOINT_SUBJECT = re.compile(r"^(\W*(?:[\w'’]+ ){0,3}?(?:[A-Z]\w+|[Mm]y \w+)) and I\b")

_FIRST_PERSON = re.compile(r"\b(?:i|im|ive|me|my|mine|myself|we|us|our|ours)\b", re.IGNORECASE)
_SECOND_PERSON = re.compile(r"\b(?:you|your|yours|yourself|u|ur|ya)\b", re.IGNORECASE)
# The commonest negators of some other languages are here too, as a missed "not" is the costliest slip.
_DENIAL = re.compile(
    r"n['’]t\b(?! wait| believe)|\b(?:not(?! only| just)|no|never|neither|nor|cannot|without"
    r"|(?:do|does|did|is|ca|have)nt|nicht|kein\w{0,2}|nie|niemals|ne|pas|jamais|non|nunca|não|niet|geen|ikke|inte"
    r"|не|нет|никогда|değil)\b|[不没沒]|ない|ません|않",
    re.IGNORECASE,
)
# These deny a thing as well as a "not" would, so that either may be reworded as the other.
_ENDING_OR_AVERSION = re.compile(
    r"\b(?:avoid|dislik|hat(?:e|ing)|stop|quit|g[ai]ve[ns]? up|giving up|left\b|lost\b|sold\b|ended|cancel|drop|used to"
    r"|former|ex\b|free\b|off\b|done with|over\b|against|refus|reject|intoleran|allerg|unable|lack|struggl|despite"
    r"|instead|rather than|cut\b|ditch|broke|retired|none\b|nobody|nothing|anymore"
    r"|un\w{4,}|dis\w{4,})",
    re.IGNORECASE,
)
_SCOPE_END = re.compile(r",|\b(?:i|we|he|she|they|and)\b", re.IGNORECASE)
_QUESTION_START = re.compile(r"\W*(?:do|does|did|am|is|are|was|were|can|could|should|have) (?:i|we|he|she)\b", re.I)
_REQUEST = re.compile(r"\W*(?:can|could|would|will) you\b", re.IGNORECASE)
_STATEMENT_START = re.compile(r"\W*(?:i|we|my|our)\b", re.IGNORECASE)
_SUPPOSITION = re.compile(r"\W*(?:if|what if|suppose|supposing|imagine|pretend|let['’]s say|hypothetically)\b", re.I)
_POSSESSED = re.compile(r"\b(?:my|our)\b.*", re.IGNORECASE)
_WISH = re.compile(
    r"\b(?:hop(?:e|es|ing)|wish(?:es|ing)?|dream(?:s|ing)?|would (?:love|like)|wants? to|wanna|aspir\w+"
    r"|some ?day|one day|might)\b|['’]d (?:love|like)\b",
    re.IGNORECASE,
)
_PLAN = re.compile(
    r"\b(?:plan(?:s|ned)? (?:to|on|is|a|an)|planning|intend(?:s|ing)?|thinking (?:of|about)|considering"
    r"|aim(?:s|ing)? to|about to|looking to|saving (?:up|for))\b",
    re.IGNORECASE,
)
_FUTURE = re.compile(
    r"\b(?:will|going to|gonna|tomorrow|next (?:week|month|year|summer|\w+day)|upcoming)\b|['’]ll\b", re.I
)
_PAST = re.compile(
    r"\b(?:[a-z]{2,}[a-df-z]ed|went|was|were|had|did|been|got|took|made|bought|sold|ran|flew|left|met|saw|won|wrote"
    r"|began|became|built|gave|spent|quit)\b"
)
_ENGLISH_WORDS = frozenset(
    words(
        "i my the is are and to of we it for with have has this that you your at on not just now be our got from "
        "what how can do all up out ve ll don ok thanks yes please"
    )
)
_LEAST_ENGLISH = 0.1


def is_english(text: str) -> bool:
    """False also of a fragment that is too bare to tell."""
    found = [word.lower() for word in words(text)]
    english = sum(word in _ENGLISH_WORDS for word in found)
    return english > sum(not word.isascii() for word in found) and english >= _LEAST_ENGLISH * len(found)


def is_negative(text: str) -> bool:
    return bool(_DENIAL.search(text) or _ENDING_OR_AVERSION.search(text))


def denies(text: str) -> bool:
    return bool(_DENIAL.search(text))


def intention_in(text: str) -> Literal["planned", "wished"] | None:
    if _PLAN.search(text):
        return "planned"
    return "wished" if _WISH.search(text) else None


def is_future(text: str) -> bool:
    return bool(_FUTURE.search(text))


def promised(text: str) -> str:
    """What follows its first "will" or "going to"."""
    marker = _FUTURE.search(text)
    return text[marker.end() :] if marker else ""


def is_past(text: str) -> bool:
    """By its first few words, where the main verb is."""
    start = " ".join(text.split()[:4])
    return bool(_PAST.search(start)) and not re.search(r"\b(?:is|am|are)\b|['’](?:m|re)\b", start)


@dataclass(frozen=True)
class Clause:
    text: str
    sentence: str
    voice: Voice = "own"

    @cached_property
    def stems(self) -> set[str]:
        return stems(self.text)

    @property
    def is_first_person(self) -> bool:
        return bool(_FIRST_PERSON.search(self.text))

    @property
    def is_second_person(self) -> bool:
        return bool(_SECOND_PERSON.search(self.text))

    @cached_property
    def denied(self) -> set[str]:
        """The stems that follow a "not"."""
        scopes = (_SCOPE_END.split(self.text[denial.end() :])[0] for denial in _DENIAL.finditer(self.text))
        return {found for scope in scopes for found in stems(scope)} - stems("longer anymore ever really")

    @cached_property
    def unasserted(self) -> set[str]:
        """The stems that it only asks about or supposes. A question still takes "my beagle" for granted."""
        if _SUPPOSITION.match(self.text) or (
            _SUPPOSITION.match(self.sentence) and re.search(r"would|['’]d\b", self.text)
        ):
            return self.stems
        is_last = self.sentence.endswith(self.text)
        is_asked = is_last and self.sentence.endswith(("?", "？")) and not _STATEMENT_START.match(self.text)
        if _REQUEST.match(self.text) or not (is_asked or _QUESTION_START.match(self.text)):
            return set()
        # In a question that a yes would answer, what follows "my" may be just what is asked.
        granted = (
            None
            if re.match(r"\W*(?:is|are|does|was|did) (?:my|our)\b", self.text, re.I)
            else _POSSESSED.search(self.text)
        )
        return self.stems - stems(granted[0] if granted else "")

    @property
    def intended(self) -> set[str]:
        """The stems that follow a word of planning or wishing."""
        marker = _PLAN.search(self.text) or _WISH.search(self.text)
        return stems(self.text[marker.end() :]) if marker else set()


def _voices(text: str) -> Iterator[tuple[str, Voice]]:
    position = 0
    for pasted in _PASTED.finditer(text):
        yield from _speech(text[position : pasted.start()])
        yield pasted[0].lstrip("> \t"), "pasted"
        position = pasted.end()
    yield from _speech(text[position:])


def _speech(text: str) -> Iterator[tuple[str, Voice]]:
    position = 0
    for quoted in _QUOTED.finditer(text):
        # With no "I" in it, it is more likely a title than speech.
        if _FIRST_PERSON.search(quoted[0]):
            yield text[position : quoted.start()], "own"
            yield quoted[0].strip('`"“”„«» \n'), "quoted"
            position = quoted.end()
    yield text[position:], "own"


def _parts(sentence: str) -> list[str]:
    joint = _JOINT_SUBJECT.match(sentence)
    head = joint[0] if joint else ""
    first, *rest = _CLAUSE_END.split(sentence[len(head) :])
    return [part.strip() for part in (head + first, *rest) if words(part)]


def clauses(text: str) -> list[Clause]:
    return [
        Clause(text=part, sentence=sentence, voice=voice)
        for stretch, voice in _voices(text)
        for sentence in sentences(stretch)
        for part in _parts(sentence)
    ]


def own_words(text: str) -> str:
    """The text without its pasted lines."""
    return _PASTED.sub("", text).strip()


def first_clause(sentence: str) -> str:
    """The sentence up to its first comma or conjunction, with three words at least."""
    start = re.match(r"((?:\S+ ){2}.*?)(?:, | (?:and|as|because|which|while|but) )", sentence)
    return f"{start[1]}." if start else sentence


def speakers_words(text: str) -> str:
    """The text without its pasted lines, and without quoted speech."""
    return "\n".join(stretch.strip() for stretch, voice in _voices(text) if voice == "own").strip()


def only_asks(text: str) -> bool:
    """Whether it is English questions alone, with nothing of the speaker in them."""
    return is_english(text) and all(said.endswith("?") for said in sentences(text)) and not _FIRST_PERSON.search(text)
