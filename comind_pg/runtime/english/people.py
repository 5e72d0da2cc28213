"""Whom a sentence is about, and whom it is said to."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from comind_pg.runtime.english.words import folded, stems, words

# The words between two bars can name the same person.
_RELATIVES = """
    sister sis sibling | brother bro sibling | mother mom mum mommy mummy mama parent folks
    | father dad daddy papa parent folks | son boy kid child children baby toddler
    | daughter girl kid child children baby toddler | wife spouse partner missus | husband hubby spouse partner
    | partner boyfriend girlfriend fiance fiancee bf gf | aunt auntie | uncle | cousin | niece | nephew
    | grandmother grandma granny gran nan nana grandparent | grandfather grandpa granddad grandad grandparent
    | grandson granddaughter grandchild grandkid | friend buddy pal mate bestie | colleague coworker teammate
    | boss manager supervisor | neighbour neighbor | roommate flatmate housemate | landlord landlady
    | client customer | patient | student pupil
"""
_SAME_PERSON = [frozenset(group.split()) for group in _RELATIVES.split("|")]
_PERSON_WORDS = frozenset().union(*_SAME_PERSON)
_USER = re.compile(r"(?:the )?(?:user|speaker)\b|(?:i|my)\b", re.IGNORECASE)
_INTRODUCTION = re.compile(r"\b(?:I['’]m|I am|[Mm]y name is|[Mm]y name['’]s|[Cc]all me|[Tt]his is) ([A-Z]\w+)")
_GREETING = r"(?:hey|hi|hello|dear|thanks|thank you|sorry|congrats|morning|oh|wow|yes|yeah|ok|okay)"
_THIRD_PERSON = re.compile(r"\W*(?:he|she|his|her)\b", re.IGNORECASE)
_POSSESSOR = re.compile(r"\W*(?:(?:one of )?(?:my|our)|an?) ((?:[\w'’-]+ ){0,2}[\w-]+)", re.IGNORECASE)
_FIRST_PERSON_FORMS = {
    "i am": "{} is",
    "i'm": "{} is",
    "i have": "{} has",
    "i've": "{} has",
    "i don't": "{} doesn't",
    "i do": "{} does",
    "i'll": "{} will",
    "i'd": "{} would",
    "i": "{}",
    "me": "{}",
    "myself": "{}",
    "my": "{}'s",
    "mine": "{}'s",
    "our": "{}'s",
}
_FIRST_PERSON = re.compile(rf"\b(?:{'|'.join(_FIRST_PERSON_FORMS)})\b(?!')", re.IGNORECASE)

USER = "user"


def relatives_in(text: str) -> set[str]:
    """The words for people by their relation to someone, in the singular."""
    found = (word.lower() for word in words(text))
    return {word.removesuffix("s") if word not in _PERSON_WORDS else word for word in found} & _PERSON_WORDS


def may_be_same_person(one: Collection[str], other: Collection[str]) -> bool:
    return any(not same.isdisjoint(one) and not same.isdisjoint(other) for same in _SAME_PERSON)


def introduced_names(text: str) -> list[str]:
    return _INTRODUCTION.findall(text)


@dataclass(frozen=True)
class Subject:
    """Of "Ann's sister is vegan", the `owner` is "ann", and the `relatives` are "sister"."""

    # The first word if it may be a name, or else USER, or None.
    owner: str | None
    is_possessive: bool
    relatives: frozenset[str]

    @property
    def is_person(self) -> bool:
        return self.owner is not None and (not self.is_possessive or bool(self.relatives))


def subject_of(sentence: str, own_names: Collection[str]) -> Subject:
    """`own_names` are the folded words that stand for the user."""
    if start := _USER.match(sentence):
        owner = USER
    elif (start := re.match(r"[^\W\d_]+", sentence)) and start[0][0].isupper() and stems(start[0]):
        owner = USER if folded(start[0]) in own_names else folded(start[0])
    else:
        return Subject(owner=None, is_possessive=False, relatives=frozenset())
    mark = r"(?:)" if start[0].lower() == "my" else r"(?: [A-Z]\w+)?['’]s"
    possessed = re.match(rf"{mark} (\w+(?: (?!is\b|has\b|and\b)\w+)?)", sentence[start.end() :])
    relatives = relatives_in(possessed[1]) if possessed else set()
    return Subject(owner=owner, is_possessive=bool(possessed), relatives=frozenset(relatives))


def without_subject(sentence: str, names: Collection[str]) -> str:
    """What is said, for comparing with other sentences about the same person."""
    named = "|".join(["the user", "user", *map(re.escape, names)])
    return re.sub(rf"\b(?:{named})\b(?:['’]s)?\s*", "", sentence, flags=re.IGNORECASE).strip() or sentence


def as_of_user(sentence: str, names: Collection[str]) -> str:
    named = "|".join(["the user", *map(re.escape, names)])
    return re.sub(rf"^(?:(?:{named})\b ?)+?(?=['’]s| [a-z])", "User", sentence, flags=re.IGNORECASE)


def without_address(text: str, name: str) -> str:
    """The text without the places where it only calls somebody by that name."""
    name = re.escape(name)
    address = rf"\b{_GREETING},? {name}\b(?!['’]s)|(?:^|(?<=[.!?] )|, ){name}(?=\s*(?:[,!?:]|\.|$| - ))|@{name}\b"
    return re.sub(address, "", text, flags=re.IGNORECASE | re.MULTILINE)


def is_about_another(clause: str) -> bool:
    """Whether it begins with "she", "my sister" or "a friend", and says no more of the speaker."""
    possessor = _POSSESSOR.match(clause)
    if possessor and relatives_in(" ".join(possessor[1].split()[:2])):
        rest = clause[possessor.start(1) :]
    elif _THIRD_PERSON.match(clause):
        rest = clause
    else:
        return False
    return not re.search(r"\b(?:i|me|my|we|us|our)\b", rest, re.IGNORECASE)


def in_third_person(text: str, name: str) -> str:
    return _FIRST_PERSON.sub(lambda match: _FIRST_PERSON_FORMS[match[0].lower()].format(name), text.replace("’", "'"))


def says_who_it_is(sentence: str) -> bool:
    """As "Ann's landlord is Mr Day" does. Such a place can pass to somebody else."""
    return bool(re.search(r"['’]s \w+(?:['’]s name)? is (?:called |named )?[A-Z]", sentence))
