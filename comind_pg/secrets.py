"""Credentials are masked before a turn stores, shows or returns any text.

Each rule finds where a value starts, and judges it by what leads up to it and by its own characters. No rule looks past
the word in which its value ends. That is what lets a stream be masked exactly as its whole text would be.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from comind_pg.text import storable

MASK = "[secret masked]"

# A value is judged by its first characters, so that overlapping candidates cannot take quadratic time.
_JUDGED_LENGTH = 128
# More than any rule reads before its value.
_CONTEXT_LENGTH = 300


def _pattern(source: str) -> re.Pattern[str]:
    return re.compile(source, re.ASCII | re.IGNORECASE)


# What a value looks like.

_PARTS = re.compile(r"[A-Za-z0-9]+")
# Such as "learn", "README", "getUserName", "oauth2" and "2024".
_WORD = re.compile(r"(?:[a-z]{1,20}|[A-Z]{1,15}|(?:[a-z]{2,12})?(?:[A-Z][a-z]{2,14}){1,6}(?:[A-Z]{2,4}|Id)?)?\d{0,4}")
_UNPRONOUNCEABLE = re.compile(r"[b-df-hj-np-tv-xz]{5}|[B-DF-HJ-NP-TV-XZ]{6}|[jq][b-df-hj-np-tv-xz]{2}")
_PLACEHOLDER = _pattern(
    r"""(?x)
    [<{\[].* | \$[{(].* | \$[a-z_]+ | (?-i:\$[A-Z0-9_]+) | %[s(].* | %\w+% | [\W_]+ | .*(?:\.\.\.|…|\*\*\*)
    | (?:[a-z]+[_-]){0,3}x{3}[x_-]*
    | none | null | nil | true | false | undefined | str | string | text | redacted | hidden | example | placeholder
    | (?:change|replace)[ _-]?(?:me|it|this) | your[a-z _-]* | [a-z _-]+[ _-]here
    | (?:(?:my|the|new|old|db|user|some|secret|example|test)[ _-]?){0,3}(?:pass(?:word|wd|phrase)?|pwd?|secret|token)
    | [a-z_]+_(?:password|passwd|pass|pwd)
    """
)
# A call, a subscript, an attribute, a URL or a path.
_CODE = _pattern(r"[a-z_][a-z_.]*[(\[]|[a-z_]+(?:\.[a-z_]+)+$|\w+://|[.~]{0,2}/[a-z]+/")
_IDENTIFIER = re.compile(
    r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|[0-9a-f]{40}|[A-Z]{2}\d\d[A-Z0-9]{4}\d{7}[A-Z0-9]{0,19}|\d+"
)
# What people say about a password, as opposed to the password.
_DESCRIPTION = _pattern(
    r"\d+-[a-z]+|(?:\w+-)?[a-z]+(?:ed|ing|[ai]ble|ive|ous|ly|al|ful|less|[ae]nt|ory)"
    r"|[a-z]*(?:correct|valid|secure|safe)"
    r"|(?:some|any|no)thing|strong(?:er)?|simple|unique|complex|private|random|unknown|forgotten|stolen|broken|missing"
)


def _random_characters(value: str) -> int:
    """How many of its letters and digits belong to no word."""
    return sum(
        len(part) for part in _PARTS.findall(value) if not _WORD.fullmatch(part) or _UNPRONOUNCEABLE.search(part)
    )


def _looks_random(value: str) -> bool:
    return _random_characters(value) >= max(10, len(value) / 4)


def _has_digit(value: str) -> bool:
    return any(map(str.isdigit, value))


def _looks_like_password(value: str) -> bool:
    """It has a digit, a symbol or odd capitals, or is a chain of words."""
    value = value.rstrip("!?")
    if len(value) < 6 or _CODE.match(value) or _DESCRIPTION.fullmatch(value):
        return False
    is_unlike_words = re.search(r"[0-9!@#$%^&*+=~]|^[A-Z].*[a-z][A-Z]|^(?:[a-z]{3,}-){2,}[a-z]{3,}$", value)
    return bool(is_unlike_words) or _looks_random(value)


# How each kind of credential is judged.


class _Candidate(NamedTuple):
    value: str
    lead: re.Match[str]
    # The character after the value, or "" at the end of the text.
    following: str

    def before(self, length: int) -> str:
        """The text before the lead, in lower case."""
        return self.lead.string[max(self.lead.start() - length, 0) : self.lead.start()].lower()

    @property
    def is_quoted(self) -> bool:
        return self.lead[0].endswith(tuple(_QUOTES))


_QUOTES = "\"'`“‘"
# Names for a place in a list or a table, for what is public, and for something about a credential.
_ORDINARY_BEFORE = _pattern(
    r"(?:page|next|pagination|continuation|cursor|sync|public|publishable|primary|foreign|sort|partition|row|cache"
    r"|object|idempotency|dedupe?)[ _-]?$"
)
_ORDINARY_AFTER = _pattern(r"(?:id|name|file|path|dir|ur[il]|arn|address|type|hash|fingerprint|version|at)s?$")
_CERTAIN_NAME = _pattern(r"(?:(?:api|access|secret|auth)[ _-]?(?:key|token)|secret)$")


def _is_private_key(found: _Candidate) -> bool:
    return bool(re.match(r"-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----", found.value))


def _is_random(found: _Candidate) -> bool:
    return _looks_random(found.value)


def _is_named_secret(found: _Candidate) -> bool:
    value, before, name = found.value, found.before(20), found.lead["name"].lower()
    if len(value) < 12 or " " in value or not value.isascii() or _CODE.match(value):
        return False
    if _ORDINARY_BEFORE.search(before) or _ORDINARY_AFTER.search(found.lead["suffix"]):
        return False
    if _CERTAIN_NAME.search(before + name):
        return (len(value) >= 16 and _has_digit(value)) or _looks_random(value)
    # A link with a token, such as one to reset a password, is made to be handed on, and is of no use without it.
    if name == "token" and re.search(r"://\S*[/?&]$", found.before(_CONTEXT_LENGTH // 2)):
        return False
    # Much that is called a key opens nothing. A variable of the environment, such as STRIPE_KEY, does.
    if name == "key" and not found.lead["name"].isupper() and _IDENTIFIER.fullmatch(value):
        return False
    return _looks_random(value)


def _is_authorization(found: _Candidate) -> bool:
    value = found.value
    return not _CODE.match(value) and (_random_characters(value) >= 8 or (len(value) >= 10 and _has_digit(value)))


def _is_quoted_password(found: _Candidate) -> bool:
    # In `input("Password: ")` the quote closes a string, and opens none.
    return found.value[0] not in " ),;" and not (found.following == "\n" and " " in found.value)


def _is_plain_password(value: str) -> bool:
    return bool(re.fullmatch("[a-z]{6,}", value)) and not _DESCRIPTION.fullmatch(value)


def _is_assigned_password(found: _Candidate) -> bool:
    value, before = found.value, found.before(1)
    if found.lead["name"].lower() == "pass" and before not in ("_", "-"):
        # On its own the word is mostly a ticket, as in "a weekly pass: $20.50".
        return not before.isalpha() and bool(re.fullmatch(r"[A-Za-z]\S*", value)) and _looks_like_password(value)
    if found.is_quoted:
        return _is_quoted_password(found)
    if found.lead[0].endswith("="):
        return len(value) >= 4 and not _CODE.match(value)
    is_yaml = ":" in found.lead[0] and found.following in ("", "\r", "\n")
    return _looks_like_password(value) or (is_yaml and _is_plain_password(value))


def _is_told_password(found: _Candidate) -> bool:
    if found.is_quoted:
        return _is_quoted_password(found)
    # A plain word counts only as the speaker's own password, and at the end of a clause.
    is_own = re.search(r"\b(?:my|our) (?:[\w-]+ ){0,2}$", found.before(40))
    ends_clause = found.following in ("", "\r", "\n", ".", ",")
    return _looks_like_password(found.value) or bool(is_own and ends_clause and _is_plain_password(found.value))


def _is_changed(found: _Candidate) -> bool:
    return _is_quoted_password(found) if found.is_quoted else _looks_like_password(found.value)


# Where each kind is found.


@dataclass(frozen=True, kw_only=True)
class _Rule:
    # It is tried wherever one of these stands, in any case. Finding them is far quicker than searching for a pattern.
    cues: tuple[str, ...]
    # Matches from the cue to the start of the value.
    lead: re.Pattern[str]
    value: re.Pattern[str]
    is_secret: Callable[[_Candidate], bool]


# A key can follow a letter: the n of an escaped line break, or a word of a script with no spaces.
_KEY_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))"
_PREFIXED = (
    r"sk-[\w-]{16}|[sr]k_(?:live|test)_\w{16}|A[KS]IA[A-Z0-9]{16}|gh[pousr]_\w{20}|github_pat_\w{20}|glpat-[\w-]{20}"
    r"|(?:hf|npm|gsk|cmk)_[A-Za-z0-9]{20}|xox[abeprs]-[\w-]{10}|AIza[\w-]{30}|pypi-AgE[\w-]{30}"
    r"|(?:xai-|whsec_)[A-Za-z0-9]{24}"
)
_PREFIX_CUES = (
    "sk- sk_ rk_ akia asia ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- hf_ npm_ gsk_ cmk_ xox aiza pypi- xai- whsec_"
)
_DOTTED = r"ya29\.[\w-]{30}|SG\.[\w-]{20,30}\.[\w-]{30}|eyJ[\w-]{8,2000}+\.eyJ[\w-]{8}"

_OPENING = rf"(?:\*\*)?+(?:\\?[{_QUOTES}])?+"
# The rest of a name's quotes or bold type, and then the sign, as in env files, JSON, YAML, headers and code.
_SIGN = r"""(?:\\?["'`]\]?|\*\*)?+[ \t]{0,8}+(?:=>|:=|[:=])(?!=)(?:\*\*)?+[ \t]{0,8}+"""
_QUOTED = (
    r"""(?<=\\")(?:[^"\\\n]|\\[^"\n])*+|(?<=")(?:[^"\\\n]|\\.)*+"""
    r"|(?<=')[^'\n]*+|(?<=`)[^`\n]*+|(?<=“)[^”\n]*+|(?<=‘)[^’\n]*+"
)
_TOKEN = r"(?:[\w+/~%|-]|[.:](?=\w))*+=*+"
# Punctuation is part of a bare value only within it, and not where it starts the next setting or a tag.
_BARE_CHARACTER = r"""(?:[^\s"'`\\.,;&)\]}*<]|(?![&;,][\w-]{1,40}=|</)[.,;&)\]}*<](?=[.,;&)\]}*]{0,3}[\w!@#$%^]))"""
_ANY_VALUE = _pattern(f"{_QUOTED}|{_BARE_CHARACTER}*+")
_AUTHORIZATION = rf"authorization{_SIGN}{_OPENING}"
_SCHEME = r"[a-z][\w-]{1,30} "
_PASSWORD = "pass(?:word|phrase|code)"
_IS = rf"(?: (?:is|was|to|(?:will|should) be)(?: now| still| (?:set|changed|reset) to)?+:?|:) {_OPENING}"

_RULES = (
    _Rule(
        cues=("-----begin ",),
        lead=_pattern(""),
        value=re.compile(
            r"-----BEGIN [A-Z ]{0,40}+(?:-----(?s:.*?)(?:-----END [A-Z ]{0,40}PRIVATE KEY(?: BLOCK)?-----|\Z))?"
        ),
        is_secret=_is_private_key,
    ),
    _Rule(
        cues=tuple(_PREFIX_CUES.split()),
        lead=re.compile(f"{_KEY_START}(?={_PREFIXED})", re.ASCII),
        value=_pattern(r"[\w-]*"),
        is_secret=_is_random,
    ),
    _Rule(
        cues=("ya29.", "sg.", "eyj"),
        lead=re.compile(f"{_KEY_START}(?={_DOTTED})", re.ASCII),
        value=_pattern(r"(?:[\w-]|\.(?=[\w-]))*+"),
        is_secret=_is_random,
    ),
    _Rule(
        cues=("key", "token", "secret", "credential"),
        lead=_pattern(
            r"(?P<name>key|token|secret|credential)s?(?P<suffix>(?:[_-][a-z0-9]{1,12}|(?-i:[A-Z][a-z]{1,12})){0,3})"
            rf"(?:{_SIGN}| is:? ){_OPENING}"
        ),
        value=_pattern(f"{_QUOTED}|(?:(?=[!-~]){_BARE_CHARACTER})*+"),
        is_secret=_is_named_secret,
    ),
    # AWS's secrets are long enough to be known with no sign, as after `aws configure set`.
    _Rule(
        cues=("secret", "session"),
        lead=_pattern(
            r"""(?:secret(?:[ _-]?access)?[ _-]?key|session[ _-]?token)[\s"'`*\\:=]{1,8}+(?=[a-z0-9+/]{40})"""
        ),
        value=_pattern(_TOKEN),
        is_secret=_is_random,
    ),
    _Rule(
        cues=("bearer ",),
        lead=_pattern(r"(?<![a-z])bearer (?=[\w+/.~-]{16})"),
        value=_pattern(_TOKEN),
        is_secret=_is_authorization,
    ),
    # A scheme with parameters, such as Digest, is masked to the end of the header.
    _Rule(
        cues=("authorization",),
        lead=_pattern(rf"{_AUTHORIZATION}{_SCHEME}(?=\w{{1,30}}=(?:\\?\")?\w)"),
        value=_pattern(r"""(?:=\\?"[^"\n]*+"?|[^"'`\\\r\n])*+"""),
        is_secret=lambda found: True,
    ),
    _Rule(
        cues=("authorization",),
        lead=_pattern(_AUTHORIZATION + _SCHEME),
        value=_pattern(_TOKEN),
        is_secret=_is_authorization,
    ),
    _Rule(cues=("authorization",), lead=_pattern(_AUTHORIZATION), value=_pattern(_TOKEN), is_secret=_is_random),
    _Rule(
        cues=("pass", "pwd"),
        lead=_pattern(rf"(?P<name>pass(?:word|wd|phrase)?|pwd)(?:_?(?:\d|confirm(?:ation)?|prod))?{_SIGN}{_OPENING}"),
        value=_ANY_VALUE,
        is_secret=_is_assigned_password,
    ),
    _Rule(cues=("pass",), lead=_pattern(_PASSWORD + _IS), value=_ANY_VALUE, is_secret=_is_told_password),
    # A change names two, each of which has a rule: "from" the old one, "to" the new.
    *(
        _Rule(cues=("pass",), lead=_pattern(_PASSWORD + lead + _OPENING), value=_ANY_VALUE, is_secret=_is_changed)
        for lead in (" from ", r" from (?:\S{1,100}|\S?\[secret masked\]\S?) to ")
    ),
    _Rule(
        cues=("pass",),
        lead=_pattern(rf"{_PASSWORD} (?:for|of|on|to|at|in)(?: [\w'’@.-]{{1,30}}){{1,5}}?{_IS}"),
        value=_ANY_VALUE,
        is_secret=_is_told_password,
    ),
    _Rule(
        cues=("://",),
        lead=_pattern(r"://[^\s/:@]{0,200}:"),
        value=_pattern(r"[^\s/@]*"),
        is_secret=lambda found: found.following == "@" or len(found.value) == _JUDGED_LENGTH,
    ),
)
_CUES = [(cue.encode(), rule) for rule in _RULES for cue in rule.cues]


class _Span(NamedTuple):
    start: int
    end: int
    is_secret: bool


def _leads(text: str) -> list[tuple[re.Match[str], _Rule]]:
    """In the order in which their values start."""
    # One byte for each character, so that places stay the same.
    lowered = text.encode("ascii", "replace").lower()
    found = []
    for cue, rule in _CUES:
        place = lowered.find(cue)
        while place >= 0:
            if lead := rule.lead.match(text, place):
                found.append((lead, rule))
            place = lowered.find(cue, place + 1)
    return sorted(found, key=lambda pair: pair[0].end())


def _values(text: str, start: int = 0) -> Iterator[_Span]:
    """Each value from `start` on that a rule has judged, but for those within a secret."""
    for lead, rule in _leads(text):
        place = lead.end()
        if place < start or not (head := rule.value.match(text, place, place + _JUDGED_LENGTH)) or not head[0]:
            continue
        end = head.end()
        # A value that holds a mask was judged when that was put in.
        is_judged = "[secret" in text[place : end + len("[secret")]
        candidate = _Candidate(value=head[0], lead=lead, following=text[end : end + 1])
        is_secret = not is_judged and not _PLACEHOLDER.fullmatch(head[0]) and rule.is_secret(candidate)
        if is_secret:
            start = end = (rule.value.match(text, place) or head).end()
        yield _Span(place, end, is_secret)


def _with_masks(text: str, spans: list[_Span], start: int, end: int) -> str:
    kept = []
    for span in spans:
        if span.is_secret and span.start < end:
            kept.append(text[start : span.start])
            start = span.end
    return MASK.join([*kept, text[start:end]])


def masked(text: str) -> str:
    """The text as PostgreSQL can store it, with `MASK` in place of each credential."""
    text = storable(text)
    return _with_masks(text, list(_values(text)), 0, len(text))


def masked_json(value: Any, label: str = "") -> Any:
    """A key may be what gives its value away as a secret."""
    if isinstance(value, Mapping):
        return {masked(key): masked_json(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [masked_json(item) for item in value]
    if isinstance(value, str):
        prefix = f'{label}: "'
        return masked(safe.removeprefix(prefix) if (safe := masked(prefix + value)).startswith(prefix) else value)
    return value


def secrets_in(text: str) -> list[str]:
    """What `masked` replaces, in order."""
    text = storable(text)
    return [text[span.start : span.end] for span in _values(text) if span.is_secret]


# Through the last white space, or character of a script without spaces: Thai to Myanmar, Khmer, Chinese and Japanese.
_WHOLE_WORDS = re.compile(r"(?s:.*)[\s\u0e00-\u109f\u1780-\u17ff\u3000-\u9fff\uf900-\ufaff\uff00-\uffef]", re.ASCII)
# Beyond this, an unfinished value is read again only when it has grown by a quarter, which keeps the time linear.
_LONG_VALUE = 2000


class StreamMasker:
    """Masks a text that arrives in pieces. All that it gives out, joined, equals `masked` of the whole text."""

    def __init__(self) -> None:
        # The end of what was given out, before masking. A label in it may govern a value that is still to come.
        self._context = ""
        self._held: list[str] = []
        self._held_length = 0
        self._length_to_wait_for = 0

    def feed(self, piece: str) -> str:
        """Take the next piece, and give the text that no later piece can change."""
        self._held.append(piece)
        self._held_length += len(piece)
        words = _WHOLE_WORDS.match(piece)
        if not words or self._held_length < self._length_to_wait_for:
            return ""
        self._held[-1], unfinished_word = words[0], piece[words.end() :]
        text, start = self._context + storable("".join(self._held)), len(self._context)
        spans = list(_values(text, start))
        # A value that reaches the end may go on, as one in quotes does.
        settled = next((span.start for span in spans if span.end == len(text)), len(text))
        self._context = text[max(settled - _CONTEXT_LENGTH, 0) : settled]
        self._held = [text[settled:], unfinished_word]
        self._held_length = len(text) - settled + len(unfinished_word)
        self._length_to_wait_for = self._held_length * 5 // 4 if len(text) - settled > _LONG_VALUE else 0
        return _with_masks(text, spans, start, settled)

    def flush(self) -> str:
        """End the text, and give the rest of it. The masker is then ready for another."""
        text, start = self._context + storable("".join(self._held)), len(self._context)
        self._context, self._held, self._held_length, self._length_to_wait_for = "", [], 0, 0
        return _with_masks(text, list(_values(text, start)), start, len(text))
