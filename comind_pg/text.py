"""Making any text safe for PostgreSQL and for a terminal, and telling a typo from another name."""

import re

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def storable(text: str) -> str:
    """Replace each NUL and lone surrogate with U+FFFD. A surrogate pair becomes its character."""
    if not _UNSTORABLE.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").replace("\x00", "\ufffd")


def printable(text: str) -> str:
    """Spell out control characters, so that they cannot drive the terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def is_typo(given: str, meant: str) -> bool:
    """They differ in case or separators, or by one slip. `get_x` is not `set_x`, and `step1` is not `step2`."""
    if given == meant or re.findall(r"\d+", given) != re.findall(r"\d+", meant):
        return False
    given, meant = (re.sub(r"[\s_-]", "", name.casefold()) for name in (given, meant))
    same = 0
    while same < len(given) and given[same] == meant[same : same + 1]:
        same += 1
    given, meant = given[same:], meant[same:]
    is_swap = given[:2] == meant[:2][::-1] and given[2:] == meant[2:]
    return is_swap or (same > 0 and (given[1:] in (meant, meant[1:]) or given == meant[1:]))
