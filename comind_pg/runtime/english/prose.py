"""A text reduced to what its writer says in their own voice, and the things that it names."""

import re

from comind_pg.runtime.english.words import sentences

# Of the user's message, the rules of wording read this much.
MOST_READ_CHARACTERS = 8000
# Of a longer text, this much is read at each end. A longer sentence is read in pieces.
_MOST_CHARACTERS = 20_000
_PIECE = re.compile(r"\S.{0,500}(?=\s|$)|\S{1,500}")
_SET_APART = re.compile(r"```.*?(?:```|\Z)|^ {0,3}>[^\n]*", re.DOTALL | re.MULTILINE)
_QUOTED = re.compile(
    r'"([^"]{0,1000})"|“([^“”]{0,1000})”|`([^`\n]{0,300})`'
    r"|(?<!\w)['‘]((?:[^'‘\n]|(?<=\w)'(?=\w)){1,300})'(?!\w)"
)
_CONTRACTIONS = {
    r"\bcan(?:'t|not)\b": "can not",
    r"\bwon't\b": "will not",
    r"n't\b": " not",
    r"'ve\b": " have",
    r"'ll\b": " will",
    r"'m\b": " am",
    r"'re\b": " are",
    r"'d\b": " would",
    r"'s(?= been\b)": " has",
    r"(?:(?<=\bit)|(?<=\bthat)|(?<=\bhere)|(?<=\bthere)|(?<=\bwhat)|(?<=thing))'s\b": " is",
    r"(?<=\be)-(?=mail)|\*": "",
}
# Orders to pass a message on, each as the plain verb that the other rules know.
_IDIOMS = {
    r"\blet (?!me |us |you )((?:\w+ ){1,2})know\b": r"notify \1",
    r"\b(?:tell|remind|warn) (?!me\b|us\b)(?=[\w.+-]{1,64}@|(?-i:[A-Z][a-z]+)(?![\w']))": "notify ",
}
_TARGET = re.compile(
    r"(?<![\w.+@/-])(?:[\w.+-]{1,64}@[\w-]{1,64}(?:\.[\w-]{1,64}){1,5}"
    r"|(?!(?:node|vue|next|react|three)\.js)[\w./~-]{0,200}[\w-]\.(?:txt|md|rst|csv|tsv|jsonl?|ya?ml|toml|ini|cfg|conf"
    r"|env|log|bak|tmp|xml|html?|css|pdf|docx?|xlsx?|pptx?|png|jpe?g|svg|zip|gz|py|js|ts|sh|sql|db|dat|out|go|rs))"
    r"(?![\w@(])",
    re.IGNORECASE,
)


def phrase(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{pattern})\b", re.IGNORECASE)


def _unquoted(match: re.Match[str]) -> str:
    """One quoted word is a name. More are somebody's text."""
    inner = match[match.lastindex or 0]
    return inner if " " not in inner else "…" + "." * inner.endswith((".", "!", "?"))


def own_sentences(text: str) -> list[str]:
    """Without code, quotations and list marks, and with contractions spelled out."""
    if len(text) > 2 * _MOST_CHARACTERS:
        text = f"{text[:_MOST_CHARACTERS]}\n{text[-_MOST_CHARACTERS:]}"
    text = text.replace("’", "'").strip()
    # A whole reply in quotes is still the writer's own.
    if text.count('"') == 2 and text[0] == text[-1] == '"':
        text = text[1:-1]
    text = _QUOTED.sub(_unquoted, _SET_APART.sub("\n", text))
    for short, full in (_CONTRACTIONS | _IDIOMS).items():
        text = re.sub(short, full, text, flags=re.IGNORECASE)
    plain = (re.sub(r"^[^\w./]*(?:\d\) )?", "", " ".join(sentence.split())) for sentence in sentences(text))
    return list(dict.fromkeys(piece for sentence in plain for piece in _PIECE.findall(sentence)))


def targets(text: str) -> list[str]:
    """The files, without their folders, and the addresses."""
    return [found.rpartition("/")[2] for found in _TARGET.findall(text)]


def without_targets(text: str) -> str:
    return _TARGET.sub("…", text)


def brief(text: str, most: int = 160) -> str:
    """One short line, to go inside a reason."""
    line = " ".join(text.split()).rstrip(".")
    return line if len(line) <= most else f"{line[:most]}…"
