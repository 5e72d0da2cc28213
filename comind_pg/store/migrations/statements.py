"""Splits a script into its statements."""

import re
from collections.abc import Iterator

# A semicolon, or something in which a semicolon ends no statement.
_TOKEN = re.compile(
    r"""
    ;
    | --[^\n]*
    | /\*.*?\*/
    | \bE'(?:[^'\\]|\\.|'')*'
    | '[^']*'
    | "[^"]*"
    | (\$(?:[a-z_]\w*)?\$).*?\1
    | \bBEGIN\s+ATOMIC\b.*?;\s*END\b
    """,
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)


def statements(script: str) -> Iterator[str]:
    """Each with the comments before it."""
    start = 0
    for token in _TOKEN.finditer(script):
        if token[0] == ";":
            yield script[start : token.end()]
            start = token.end()
    if script[start:].strip():
        yield script[start:]
