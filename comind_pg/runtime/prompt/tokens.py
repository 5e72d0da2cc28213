"""Counting tokens with no tokenizer, and cutting text to a count."""

import math
import re
from collections.abc import Callable
from functools import lru_cache
from string import ascii_lowercase

TokenCounter = Callable[[str], int]

# A text's shape has "a" for a vowel and "b" for a consonant, in their case, its spaces, and "." for any other byte.
_LETTERS = {letter: "a" if letter in "aeiouy" else "b" for letter in ascii_lowercase}
_KEPT = {" ": " "} | _LETTERS | {letter.upper(): shape.upper() for letter, shape in _LETTERS.items()}
_SHAPES = bytes(ord(_KEPT.get(chr(byte), ".")) for byte in range(256))
_PIECES = re.compile(rb" ?[AB]?[ab]+| ?[AB]+| +")
_UNPRONOUNCEABLE = re.compile(rb"b{4}|^[^a]+$|.{14}", re.IGNORECASE)
# No counter is asked about more characters than this for each token of a budget.
_MOST_CHARACTERS_PER_TOKEN = 12


# It holds the shapes of single words, and so no one's text.
@lru_cache(maxsize=4096)
def _piece_tokens(piece: bytes) -> int:
    if not (word := piece.lstrip()):
        return math.ceil(len(piece) / 2)
    if word.isupper() or _UNPRONOUNCEABLE.search(piece):
        return math.ceil(len(word) * 0.7)
    return math.ceil(len(word) / 3.5)


def estimate_tokens(text: str) -> int:
    """On the high side for small vocabularies too, which spend a token on each digit, and on each byte of CJK."""
    shape = text.encode().translate(_SHAPES)
    return shape.count(b".") + sum(map(_piece_tokens, _PIECES.findall(shape)))


def shortened(text: str, kept: int) -> str:
    # The end of a message often holds its question.
    tail = kept // 3
    return f"{text[: kept - tail]} [… {len(text) - kept} characters cut …] {text[len(text) - tail :]}"


def cut_to_fit(text: str, most_tokens: int, fits: Callable[[str], bool]) -> str | None:
    """The text, or as much of its start and end as fits, visibly cut: the last that `fits` accepted, if any."""
    high = min(len(text), max(most_tokens, 0) * _MOST_CHARACTERS_PER_TOKEN)
    if high == len(text) and fits(text):
        return text
    best, low, high = None, 1, min(high, len(text) - 1)
    while low <= high:
        middle = (low + high) // 2
        if fits(shorter := shortened(text, middle)):
            best, low = shorter, middle + 1
        else:
            high = middle - 1
    return best
