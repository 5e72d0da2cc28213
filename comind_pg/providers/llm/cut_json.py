"""Rescues the finished part of a JSON object that breaks off.

pydantic-core's partial JSON cannot do this: it returns a cut number or list item as if it were whole, takes an
unescaped quote for a string's end, and refuses the real line breaks that models put into strings.
"""

import re

_TOKEN = re.compile(r'\s*+("(?:[^"\\]|\\.)*+"|[{}\[\],:]|[-+.\d][-+.\deE]*|true|false|null)', re.DOTALL)
# What may be left at the break: the start of a string or a keyword, or the end of a code fence.
_STUB = re.compile(r'\s*+(?:"(?:[^"\\]|\\.)*+\\?|[a-z]{0,4}|```\s*)', re.DOTALL)
_VALUE_END = re.compile(r"\s*+(?:[,\]}]|```|\Z)")
_CLOSER = {"{": "}", "[": "]"}


def finished_part(text: str, start: int) -> str | None:
    """The object at `start`, closed after its last whole value. None if it has none, or does not break off.

    A list keeps only whole items: one that lost a field to the cut could still be valid, and mean something else.
    """
    closers: list[str] = []
    kept: tuple[int, str] | None = None
    position, previous = start, ""
    while match := _TOKEN.match(text, position):
        token, position = match[1], match.end()
        whole_until = None
        if token in _CLOSER:
            closers.append(_CLOSER[token])
        elif token in ("}", "]"):
            if closers.pop() != token or not closers:
                return None
            whole_until = position
        elif token == ",":  # Only now is a number known to have all its digits.
            whole_until = position - 1
        elif token.startswith('"') and (previous == ":" or closers[-1] == "]"):
            if not _VALUE_END.match(text, position):  # An unescaped quote, not the string's end.
                return None
            whole_until = position
        if whole_until and "]" not in closers[:-1]:
            kept = whole_until, "".join(reversed(closers))
        previous = token
    if kept is None or not _STUB.fullmatch(text, position):
        return None
    return text[start : kept[0]] + kept[1]
