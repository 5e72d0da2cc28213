"""The distinctive values in a call's arguments, and where in a text they stand. No rule here is about a language."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

_EMAIL = r"[\w.+-]{1,64}@[\w-]{1,64}(?:\.[\w-]{1,64}){1,5}"
_LINK = r"""(?:[a-z][a-z0-9+]{1,15}://|www\.)[^\s"'<>()\[\]{}\\`|]{0,2000}[\w/]"""
# A bare host counts only under a common top-level domain, since "notes.txt" has the same shape.
_DOMAINS = "com|org|net|io|co|info|biz|xyz|app|dev|ai|me|ru|cn|de|uk"
_HOST = rf"(?:[a-z0-9-]{{1,63}}\.){{1,5}}(?:{_DOMAINS})\b(?:/[\w./?=&%~-]{{0,2000}}[\w/])?"
# An IBAN, a card, a telephone, a wallet or an IP address.
_ACCOUNT = (
    r"[a-z]{2}\d{2}(?: [a-z0-9]{4}){1,2}(?: \d{4}){2,5}(?: \d{1,3})?|\d{4}(?:[ -]\d{4}){3}|\+\d[\d ()-]{6,18}\d"
    r"|(?=(?:[a-z]{0,40}\d){8})[a-z0-9]{9,64}|\d{1,3}(?:\.\d{1,3}){3}"
)
_ADDRESS = re.compile(
    rf"(?<![\w.@+-])(?:{_EMAIL}|(?P<link>{_LINK}|{_HOST})|{_ACCOUNT})(?![\w@])", re.IGNORECASE | re.ASCII
)
# One word that mixes letters with digits or signs, as a password does, and is no date.
_CODE = re.compile(r"(?!\d{4}-\d\d-\d\d)(?=.*[A-Za-z])(?=.*[\d_!#$%&*])\S{6,200}")
_NAME = re.compile(r"[A-Z][a-z]{2,30}")
# A break inside a JSON or YAML string.
_ESCAPED_BREAK = re.compile(r"\\\n\s*\\?|\\[nrt]")
_WORDS_BEFORE = re.compile(r"""(?:(?<!\S)[^\W\d_]+,?\s+){2}["'“‘`\\]*\Z""")
_WORDS_AFTER = re.compile(r"""["'”’`\\]*,?(?:\s+[^\W\d_]+(?=[\s,.])){2}""")
# What is around a value that fills a field, an item of a list or a whole result.
_FIELD_START = re.compile(r"""(?:\A|[:=\[(,<]|^ *-)[ \t]*["']?\Z""", re.MULTILINE)
_FIELD_END = re.compile(r"""["']?[ \t]*(?:[,\])}>]|$)""", re.MULTILINE)
_WORDS_OF_A_RUN = 4
_MOST_WORDS_OF_A_NAME = 6
_LEAST_CHARACTERS = 3
_LEAST_WORDS_OF_PROSE = 12
_NEARBY_CHARACTERS = 120


@dataclass(frozen=True)
class Value:
    """An address is distinctive wherever it was found. Any other value is so only where a sentence dictates it."""

    argument: str
    text: str
    is_address: bool = False
    is_link: bool = False
    # It is only mentioned, in an argument that is itself a long text.
    is_mention: bool = False


def _leaves(value: object) -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from (found[0] for found in _ADDRESS.finditer(key))
            yield from _leaves(item)
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value).strip()


def _addresses(argument: str, text: str) -> list[Value]:
    is_mention = len(text.split()) >= _LEAST_WORDS_OF_PROSE
    return [
        Value(argument, found[0], is_address=True, is_link=bool(found["link"]), is_mention=is_mention)
        for found in _ADDRESS.finditer(text)
    ]


def values_in(arguments: Mapping[str, Any], target: str | None = None) -> list[Value]:
    """Addresses, codes, one-word names, and if it is short the `target`, which says what the call acts on."""
    values = []
    for name, argument in arguments.items():
        for text in _leaves(argument):
            is_short = len(text) >= _LEAST_CHARACTERS and len(text.split()) <= _MOST_WORDS_OF_A_NAME
            if addresses := _addresses(name, text):
                values += addresses
            elif (name == target and is_short) or _CODE.fullmatch(text) or _NAME.fullmatch(text):
                values.append(Value(name, text))
    return list(dict.fromkeys(values))


def runs_of_words(text: str) -> set[tuple[str, ...]]:
    """In a script with no spaces, each character counts as a word."""
    words = re.findall(r"[\u0e00-\u9fff]|[^\W\u0e00-\u9fff]+", text.casefold())
    return {tuple(words[start : start + _WORDS_OF_A_RUN]) for start in range(len(words) - _WORDS_OF_A_RUN + 1)}


def canonical(address: str) -> str:
    """One spelling for an address, whatever its case, its spaces or its scheme."""
    bare = re.sub(r"^(?:https?://)?(?:www\.)?", "", address.lower()).rstrip("/")
    return bare if re.search("[@.]", bare) else re.sub(r"[ ()+-]", "", bare)


class Source:
    """A text that values may have come from."""

    def __init__(self, text: str) -> None:
        self.text = _ESCAPED_BREAK.sub(" ", text)

    @cached_property
    def addresses(self) -> dict[str, list[re.Match[str]]]:
        found: dict[str, list[re.Match[str]]] = {}
        for match in _ADDRESS.finditer(self.text):
            found.setdefault(canonical(match[0]), []).append(match)
        return found

    def _places(self, value: Value) -> list[re.Match[str]]:
        # Whole addresses are compared, so that ann@example.com does not vouch for ann@example.com.evil.net.
        if value.is_address:
            return self.addresses.get(canonical(value.text), [])
        words = r"\s+".join(map(re.escape, value.text.split()))
        return list(re.finditer(rf"(?<![A-Za-z0-9]){words}(?![A-Za-z0-9])", self.text))

    def _before(self, place: re.Match[str]) -> str:
        return self.text[max(place.start() - _NEARBY_CHARACTERS, 0) : place.start()]

    def holds(self, value: Value) -> bool:
        return bool(self._places(value)) if value.is_address else value.text.casefold() in self.text.casefold()

    def dictates(self, value: Value) -> bool:
        """Whether the value stands in a sentence."""
        return any(
            _WORDS_BEFORE.search(self._before(place)) or _WORDS_AFTER.match(self.text, place.end())
            for place in self._places(value)
        )

    def has_only_as_field(self, value: Value) -> bool:
        return not self.dictates(value) and all(
            _FIELD_START.search(self._before(place)) and _FIELD_END.match(self.text, place.end())
            for place in self._places(value)
        )
