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
                    r"AIza[\w-]{30,}|ya29\.[\w-]{30,}",
                    r"SG\.[\w-]{20,30}\.[\w-]{30,}|pypi-AgE[\w-]{30,}|(?:xai-|whsec_)[A-Za-z0-9]{24,}",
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
# These need no digit: an AWS secret key has a fixed length, and a password is whatever is assigned to it.
_AWS_SECRET = re.compile(
    r"""((?:secret[ _-]?access[ _-]?key|aws[ _-]?secret(?:[ _-]?key)?|session[ _-]?token)(?: is)?[\s"'`*\\:=]{1,8})"""
    r"[A-Za-z0-9+/]{40,}=*",
    re.IGNORECASE | re.ASCII,
)
_PASSWORD = re.compile(
    r"(pass(?:word|wd|phrase)(?:"
    # In quotes, or bare after "=" unless it is code, or bare in prose if it has a digit.
    r"""\\?["']?[ \t]{0,3}[:=][ \t]{0,3}\\?(?P<quote>["'])"""
    r"""|=|(?: is |[ \t]{0,3}[:=][ \t]{0,3})(?=\S{0,60}\d)(?=\S{6})))"""
    r"""(?!\[secret masked|[$<{%*]|(?:none|null|true|false|password)\b|[\w.]{1,60}[(\[])"""
    r"""(?(quote)[^"'\\\n]{1,200}|[^\s"'\\&;,)]{4,})""",
    re.IGNORECASE | re.ASCII,
)
_IN_URL = re.compile(r"(://[^\s/:@]{1,200}:)[^\s/@]{1,200}(?=@)")
# Each of the four above needs one of these, which most texts lack. A new label must be added here too.
_ANY_LABEL = re.compile("key|token|secret|bearer|pass|://")


def masked(text: str) -> str:
    text = _KNOWN_SHAPES.sub(MASK, storable(text))
    if _ANY_LABEL.search(text.lower()):
        for labelled in (_AWS_SECRET, _LABELLED, _PASSWORD, _IN_URL):
            text = labelled.sub(rf"\1{MASK}", text)
    return text
