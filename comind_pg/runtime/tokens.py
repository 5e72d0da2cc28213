"""Counting tokens with no tokenizer, and cutting text to a count."""

import math
import re
from collections.abc import Callable

TokenCounter = Callable[[str], int]

_PIECES = re.compile(r"( ?[A-Z]?[a-z]+)|( ?[A-Z]+)|( +)|([\x80-\u07ff]+)|([\u0800-\U0010ffff]+)|.", re.DOTALL)
_UNPRONOUNCEABLE = re.compile(r"[^aeiouy ]{4}|^[^aeiouy]+$|.{14}", re.IGNORECASE)
# No counter is asked about more characters than this for each token of a budget.
_MOST_CHARACTERS_PER_TOKEN = 12


def estimate_tokens(text: str) -> int:
    """On the high side for small vocabularies too, which spend a token on each digit, and on each byte of CJK."""
    tokens = 0
    for match in _PIECES.finditer(text):
        piece = match[0]
        match match.lastindex:
            case 1 if not _UNPRONOUNCEABLE.search(piece):
                tokens += math.ceil(len(piece.lstrip()) / 3.5)
            case 1 | 2:
                tokens += math.ceil(len(piece.lstrip()) * 0.7)
            case 3:
                tokens += math.ceil(len(piece) / 2)
            case 4 | 5:
                tokens += len(piece.encode())
            case _:
                tokens += 1
    return tokens


def shortened(text: str, kept: int) -> str:
    # The end of a message often holds its question.
    tail = kept // 3
    return f"{text[: kept - tail]} [… {len(text) - kept} characters cut …] {text[len(text) - tail :]}"


def cut_to_fit(text: str, most_tokens: int, fits: Callable[[str], bool]) -> str | None:
    """The text, or as much of its start and end as fits, visibly cut. None if not even the mark fits."""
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
