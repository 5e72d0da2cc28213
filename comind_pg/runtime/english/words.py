"""Rough, quick readings of text, for the checks that must not be left to a model."""

import re
import unicodedata
from collections.abc import Collection
from functools import lru_cache

import snowballstemmer

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n+")
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_WORD = re.compile(rf"[{_UNSPACED}]+|[^\W_{_UNSPACED}]+")
# Snowball leaves "allergi" and "allerg" apart, and the critic would then discard a true allergy.
_STEM_LETTERS = 6
# Snowball takes quadratic time on a long run of letters.
_WORD_LETTERS = 40
NUMBER_WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
_EMPTY_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a an the this that these those i me my mine we us our you your he him his she her it its they them their
        am is are was were be been being do does did have has had will would shall should can could may might must
        of in on at to for from by with about as into than then so and or but if because when while there here also
        very just now still not no never s t m re ve ll d don doesn didn isn aren wasn won
        what who whom which where why how user users assistant speaker person someone says said""",
    )
)


def sentences(text: str) -> list[str]:
    return [sentence for part in _SENTENCE_END.split(text) if (sentence := part.strip())]


def words(text: str) -> list[str]:
    return _WORD.findall(re.sub(r"(?<=\d),(?=\d{3}\b)", "", text))


def folded(text: str) -> str:
    """Without case or accents."""
    return "".join(c for c in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(c))


def stem(word: str) -> str:
    """The start of its Snowball stem, without case or accents, so that "lives" meets "living".

    A number becomes its digits.
    """
    word = folded(word)
    if word in NUMBER_WORDS:
        return str(NUMBER_WORDS.index(word))
    if any(character.isdigit() for character in word):
        return re.sub(r"(?<=\d)(?:st|nd|rd|th)$", "", word).lstrip("0") or "0"
    return _snowball_stem(word[:_WORD_LETTERS])[:_STEM_LETTERS]


@lru_cache(maxsize=16_384)
def _snowball_stem(word: str) -> str:
    # A stemmer holds the word that it is working on, so threads cannot share one.
    stemmer = snowballstemmer.stemmer("english")
    return str(stemmer.stemWord(word))


def stems(text: str) -> set[str]:
    """Those of the words that carry meaning. A script with no spaces counts by its characters."""
    found: set[str] = set()
    for word in words(text):
        if re.match(f"[{_UNSPACED}]", word):
            found.update(word)
        elif word.lower() not in _EMPTY_WORDS:
            found.add(stem(word))
    return found


def share_held(claim: str, known: Collection[str]) -> float:
    """The share of the claim's stems that are among the known ones."""
    claimed = stems(claim)
    return len(claimed.intersection(known)) / len(claimed) if claimed else 0
