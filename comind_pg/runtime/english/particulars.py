"""The names, numbers and measures in a text."""

import calendar
import re
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from itertools import pairwise

from comind_pg.runtime.english.words import NUMBER_WORDS, folded, stems

_TEENS = ["eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen"]
_TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
_ORDINALS = ["first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth"]
_VALUES = {word: value for value, word in enumerate(NUMBER_WORDS + _TEENS)}
_VALUES |= {word: 10 * tens for tens, word in enumerate(_TENS, 2)}
# A source may give a number by these, but in a conclusion they need be no number.
_IMPLIED: dict[str, list[float]] = {word: [value] for value, word in enumerate(_ORDINALS, 1)}
_IMPLIED |= {word: [1] for word in ("a", "an", "once", "single", "daily", "weekly", "another")}
_IMPLIED |= {word: [2] for word in ("twice", "both", "couple", "pair", "twins", "double", "fortnight")}
_IMPLIED |= {"half": [0.5, 30, 50, 6], "quarter": [0.25, 15, 25, 45], "noon": [12], "midnight": [0, 12], "decade": [10]}
_SCALES = {"dozen": 12, "hundred": 100, "k": 10**3, "grand": 10**3, "thousand": 10**3}
_SCALES |= {"m": 10**6, "mil": 10**6, "million": 10**6, "bn": 10**9, "billion": 10**9}
_SCALE = "|".join(_SCALES)
_LONG_SCALE = "|".join(word for word in _SCALES if len(word) > 3)
_DIGITS = re.compile(rf"(?<![^\W_])(\d{{1,30}}(?:[.,]\d{{1,30}}){{0,9}})(?: ?({_SCALE}|pm|p\.m\.)(?![a-z]))?", re.I)
_ANY_DIGITS = re.compile(r"\d{1,30}")
_NUMBER_WORD = rf"(?:{'|'.join(_VALUES)}|{_LONG_SCALE})\b"
_SPELLED = re.compile(rf"\b{_NUMBER_WORD}(?:(?:[ -]|(?<=hundred) and ){_NUMBER_WORD}){{0,9}}", re.IGNORECASE)
_MEASURE = re.compile(r"(\d+) ?(mc?g|k?g|ml|l|[kcm]m|[kmgt]b|am|pm|lbs?|mi(?:les?)?)\b", re.IGNORECASE)
_CALENDAR = [name for name in (*calendar.month_name, *calendar.day_name) if name]
_MONTH = rf"(?:{'|'.join(name for name in calendar.month_name if name)})"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
DATE = re.compile(rf"\b(?:\d{{4}}-\d\d(?:-\d\d)?|{_DAY} (?:of )?{_MONTH}|{_MONTH} {_DAY}|(?:19|20)\d\d)\b")
# A capital in mid-sentence, or a code such as QQ77.
_NAME = re.compile(r"(?<=[^.!?] )[\"'“‘(]?([^\W\d_][\w]*)|\b([^\W\d_]+\d\w*)")

Readings = frozenset[Decimal]


def _digit_readings(digits: str, suffix: str) -> Readings:
    """A point or a comma may group thousands or begin a fraction, and 3 pm is 15 too."""
    values: set[Decimal] = set()
    if re.fullmatch(r"\d{1,3}(?:[.,]\d{3})+", digits):
        values.add(Decimal(re.sub("[.,]", "", digits)))
    for plain in (digits.replace(",", ""), digits.replace(".", "").replace(",", ".")):
        is_plausible = not re.fullmatch(r"\d+[.,]\d\d?", digits) or "." in plain
        with suppress(InvalidOperation):
            values |= {Decimal(plain)} if is_plausible else set()
    if suffix.startswith("p"):
        return frozenset(values | {value + 12 for value in values})
    scaled = {value * _SCALES.get(suffix, 1) for value in values}
    # "5 m" may be metres.
    return frozenset(scaled | values if suffix == "m" else scaled)


def _spelled_value(phrase: str) -> Decimal:
    total = group = 0
    for word in re.findall(r"[a-z]+", phrase.lower()):
        if word in _VALUES:
            group += _VALUES[word]
        elif _SCALES.get(word, 0) >= 10**3:
            total, group = total + max(group, 1) * _SCALES[word], 0
        elif word in _SCALES:
            group = max(group, 1) * _SCALES[word]
    return Decimal(total + group)


def numbers_in(text: str) -> dict[str, Readings]:
    """Each number as it is written, with the values that it may have."""
    found = {match[0]: _digit_readings(match[1], (match[2] or "").lower()) for match in _DIGITS.finditer(text)}
    for phrase in _SPELLED.findall(_DIGITS.sub("", text)):
        if phrase.lower() != "one":
            found[phrase] = frozenset([_spelled_value(phrase)])
    return found


def values_given(text: str) -> set[Decimal]:
    """Every value that a conclusion may take from the text."""
    values = {value for readings in numbers_in(text).values() for value in readings}
    values |= {Decimal(digits) for digits in _ANY_DIGITS.findall(re.sub(r"(?<=\d),(?=\d{3}\b)", "", text))}
    for word in re.findall(r"[a-z]+", text.lower()):
        values |= {Decimal(str(value)) for value in _IMPLIED.get(word, [_VALUES[word]] if word in _VALUES else [])}
    if re.search(r"\d:\d\d|\d ?[ap]\.?m|o['’]clock|\bat \d", text, re.IGNORECASE):
        values |= {Decimal(0), *(abs(value + shift) for value in values if value <= 24 for shift in (-12, 12))}
    return values


def changed_measure(claim: str, source: str) -> str | None:
    """A measure of the claim whose number the source has only with another unit."""
    given = {(number, unit.lower().rstrip("s")[:2]) for number, unit in _MEASURE.findall(source)}
    for match in _MEASURE.finditer(claim):
        if (match[1], match[2].lower().rstrip("s")[:2]) not in given and match[1] in {number for number, _ in given}:
            return match[0]
    return None


def names_in(text: str) -> list[str]:
    """The first word of a sentence has a capital anyway, and so is not among them."""
    found = (capitalised or code for capitalised, code in _NAME.findall(text))
    return [word for word in found if (word[0].isupper() or re.match(r"[a-zA-Z]+\d", word)) and stems(word)]


def has_name(text: str, name: str, *, may_inflect: bool = False) -> bool:
    """As a whole word, whatever its case, accents and plural. "Fri" stands for "Friday", and "New York" for "NY"."""
    wanted = folded(name)
    spelt = re.findall(r"[^\W_]+", folded(text))
    if name in _CALENDAR or name.removesuffix("s") in _CALENDAR:
        return any(len(word) >= 3 and (wanted.startswith(word) or word == wanted + "s") for word in spelt)
    if may_inflect and len(wanted) > 4:
        return wanted[:-1] in folded(text)
    if wanted in spelt or (wanted.endswith(("ns", "rs", "ts")) and wanted[:-1] in spelt):
        return True
    joined = (first + second for first, second in pairwise(spelt))
    initials = "".join(word[0] for word in re.findall(r"\b[A-Z]\w+", text))
    return wanted in joined or (name.isupper() and (name in initials or wanted + "s" in spelt))


def spelt_out(claim: str, source: str) -> set[str]:
    """The words of the claim whose initials the source has, as "NYC" stands for "New York City"."""
    abbreviations = set(re.findall(r"\b[A-Z]{2,5}\b", source))
    found: set[str] = set()
    for name in re.findall(r"\b[A-Z]\w+(?: (?:of )?[A-Z]\w+)*", claim):
        initials = "".join(re.findall("[A-Z]", name))
        is_given = any(short.startswith(initials) or initials.startswith(short) for short in abbreviations)
        if is_given and len(initials) > 1:
            found.update(name.split())
    return found
