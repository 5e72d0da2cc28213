"""Signs in the wording that one fact takes the place of another, or only stands beside it."""

import re

from comind_pg.runtime.english.clauses import denies, is_past
from comind_pg.runtime.english.people import relatives_in
from comind_pg.runtime.english.words import NUMBER_WORDS, stems

_CORRECTION = (
    r"instead|actually|correction|scratch that|make (?:it|that)|after all|from now on|going forward|no longer"
    r"|any ?more|rather|(?:new|change of) plans?"
)
_CHANGE = (
    rf"{_CORRECTION}|(?<!right )(?<!for )(?<!just )now|nowadays|these days|as of|for good|new|update|used to"
    r"|(?:up|down|back|over) to"
    r"|(?:mov|chang|replac|trad|upgrad|downgrad|reschedul|postpon|renam|rais|reduc|increas|relocat|promot)(?:ed|ing)"
    r"|(?:switch|swapp|push|bump|lower|dropp|stopp|transferr|extend|cancell?|ditch|migrat|end)(?:ed|ing)"
    r"|quit|left|joined|sold|became|gave up|given up|broke up|split up|retired|divorced"
)
_ADDITION = re.compile(r"\b(?:also|as well|another|in addition|on top|besides|added|second)\b|\btoo\W*$", re.IGNORECASE)
# Of these one can have many at once.
_ALLERGY = re.compile(r"\b(?:allerg|intoleran)")
_TASTE_OR_SKILL = re.compile(r"(?:like|love|enjoy|dislike|hate|speak|know)s ")
# Of these, one at a time.
_SINGLE_VALUED = {
    "home": re.compile(
        r"(?:(?:now|has|is|just) )*(?:lives|living|resides|based|moved|relocated)(?: now)? (?:in|to) [A-Z]"
    ),
    "employer": re.compile(r"(?:(?:now|has|is|just) )*(?:works|working|employed)(?: now)? (?:at|for|by) [A-Z]"),
}
# "rent is 900", "favourite band is Abba": a thing that is one value.
_DEFINITE = re.compile(
    r"(?:[Tt]he )?((?:[a-z][\w-]* ){1,3}?)(?:is|will be)(?: now)? (?=(?:(?:at|on|in|called|due) )*\W?[A-Z\d])"
)
_NUMBER = re.compile(rf"\d[\d.,:]*|\b(?:{'|'.join(NUMBER_WORDS)})\b")


def tells_of_change(text: str) -> bool:
    return bool(re.search(rf"\b(?:{_CHANGE})\b", text, re.IGNORECASE))


def corrects(text: str) -> bool:
    return bool(re.search(rf"\b(?:{_CORRECTION})\b", text, re.IGNORECASE))


def shared_relatives(one: str, other: str) -> set[str]:
    return relatives_in(one) & relatives_in(other)


def only_adds(new: str, old: str, source: str, *, share_key: bool) -> bool:
    """`new` and `old` are facts without their subject."""
    if corrects(source) or is_reversal(new, old):
        return False
    if _ALLERGY.search(new) and _ALLERGY.search(old):
        return not denies(new)
    are_tastes = bool(_TASTE_OR_SKILL.match(new) and _TASTE_OR_SKILL.match(old))
    # With one key and a word in common, they tell of one event.
    are_events = is_past(new) and is_past(old) and not (share_key and stems(new) & stems(old))
    return (are_tastes or are_events or bool(_ADDITION.search(source))) and not tells_of_change(source)


def _matter(fact: str) -> str | None:
    if definite := _DEFINITE.match(fact):
        return None if relatives_in(definite[1]) else definite[1]
    return next((matter for matter, wording in _SINGLE_VALUED.items() if wording.match(fact)), None)


def has_other_value(new: str, old: str) -> bool:
    """Whether both give the value of one matter, which has one value at a time."""
    if stems(new) == stems(old):
        return False
    is_other_number = _NUMBER.sub("", new) == _NUMBER.sub("", old) and len(_NUMBER.findall(new)) == 1
    return (is_other_number and not is_past(new)) or (_matter(new) is not None and _matter(new) == _matter(old))


def is_reversal(new: str, old: str) -> bool:
    """Whether one denies what the other says of the same thing."""
    denials = [bool(re.search(r"n['’]t\b|\b(?:not|no|never|dislikes|hates|stopped)\b", fact)) for fact in (new, old)]
    return denials[0] != denials[1] and stems(new.split()[-1]) == stems(old.split()[-1])
