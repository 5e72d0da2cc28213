"""Credentials are masked before a turn stores, shows or returns any text."""

import re

from comind_pg.text import storable

MASK = "[secret masked]"

_KNOWN_SHAPES = re.compile(
    "|".join(
        [
            r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?s:.*?)(?:-----END [A-Z ]*PRIVATE KEY-----|\Z)",
            # A key can follow a letter: the n of an escaped line break, or a word of a script with no spaces.
            r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))(?:"
            + "|".join(
                [
                    r"sk-[\w-]{16,}",
                    r"[sr]k_(?:live|test)_\w{16,}",
                    r"(?:AKIA|ASIA)[A-Z0-9]{16}",
                    r"gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{20,}",
                    r"(?:hf|npm|gsk)_[A-Za-z0-9]{20,}",
                    r"xox[abeprs]-[\w-]{10,}",
                    r"AIza[\w-]{30,}",
                    r"eyJ[\w-]{8,2000}\.eyJ[\w-]{8,}\.[\w-]{8,}",
                ]
            )
            + ")",
        ]
    ),
    re.ASCII,
)
# A value that its label gives away. It must have a digit, so that prose and variable names are left alone.
_LABELLED = re.compile(
    r"((?:api[ _-]?key|(?:secret|access)[ _-]?(?:key|token)|client[ _-]?secret|auth[ _-]?token)"
    r"""(?:\\?["'])?(?: is|\s{0,3}[:=])\s{0,3}(?:\\?["'])?|\bBearer )(?=[\w+/.~-]{0,200}\d)[\w+/.~-]{16,}=*""",
    re.IGNORECASE | re.ASCII,
)
_IN_URL = re.compile(r"(://[^\s/:@]{1,200}:)[^\s/@]{1,200}(?=@)")


def masked(text: str) -> str:
    text = _KNOWN_SHAPES.sub(MASK, storable(text))
    return _IN_URL.sub(rf"\1{MASK}", _LABELLED.sub(rf"\1{MASK}", text))
