"""Whether the evidence that a model cites bears out what it concludes. Each check gives a reason, or None."""

import calendar
import re
from collections.abc import Collection
from dataclasses import dataclass

from comind_pg.models.trace import Note
from comind_pg.runtime.dates import RELATIVE, local_date, with_absolute_dates
from comind_pg.runtime.wording import sentences, stem, stems, words

# The share of a conclusion's words that its sources must have. An insight may add more of its own.
_LEAST_SUPPORT = 0.5
_LEAST_SUPPORT_OF_INSIGHT = 0.3
_ECHO_SHARE = 0.7
_ASSISTANT_MAY_SAY = ("TASK", "DECISION", "QUESTION")
_NEGATION = re.compile(
    r"n['’]t\b|\b(?:not|no|never|none|nobody|nothing|neither|nor|cannot|without"
    r"|avoid(?:s|ed)?|dislikes?|hates?|stop(?:s|ped)|quits?|gave up)\b",
    re.IGNORECASE,
)
_CLAUSE_END = re.compile(r"[,;:–—]|\b(?:but|and|because|so|although|though)\b", re.IGNORECASE)
# The first word of a sentence has a capital anyway. It is taken for a name only as the subject of a verb.
_NAME = re.compile(r"(?<=[^.!?] )[A-Z]\w+|^[A-Z]\w+(?=['’]s| [a-z]+(?:s|ed)\b| (?:is|went|had|will|can)\b)")


@dataclass(frozen=True)
class Cited:
    note: Note
    quote: str
    is_new: bool

    @property
    def sentences(self) -> list[str]:
        """Those that the quote comes from, since a quote can leave out a "not" or a question mark."""
        parts = sentences(self.note.text)
        return [part for part in parts if part in self.quote or self.quote in part] or [self.quote]


def find_quote(quote: str, text: str) -> str | None:
    """The span of the text that is quoted, whatever the model did to case, spacing and punctuation."""
    quoted = words(quote)
    pattern = r"[\W_]*".join(map(re.escape, quoted))
    match = re.search(rf"(?<![A-Za-z0-9]){pattern}(?![A-Za-z0-9])", text, re.IGNORECASE) if quoted else None
    return match[0] if match else None


def share_held(claim: str, known: Collection[str]) -> float:
    claimed = stems(claim)
    return len(claimed.intersection(known)) / len(claimed) if claimed else 0


def _without(claim: str, names: Collection[str]) -> str:
    return " ".join(word for word in words(claim) if stem(word) not in names)


def _novelty_problem(kind: str, evidence: list[Cited]) -> str | None:
    if kind == "INSIGHT" and len(evidence) > 1:
        return None
    if kind == "INSIGHT" and not evidence[0].is_new:
        return "an insight from memory needs two clues or more"
    if not evidence[0].is_new:
        return "it cites nothing new: recalled text is not new evidence"
    return None


def _speaker_problem(kind: str, claim: str, evidence: list[Cited], shown: Collection[str]) -> str | None:
    from_assistant = [cited for cited in evidence if cited.note.role == "assistant"]
    if from_assistant and kind not in _ASSISTANT_MAY_SAY:
        return f"the assistant's own words are no evidence for a {kind}"
    if len(from_assistant) == len(evidence) and any(share_held(claim, stems(text)) >= _ECHO_SHARE for text in shown):
        return "the assistant only repeats what it was shown"
    return None


def _meaning_problem(kind: str, claim: str, evidence: list[Cited]) -> str | None:
    if kind in ("QUESTION", "TASK", "INSIGHT"):
        return None
    said = [sentence for cited in evidence for sentence in cited.sentences]
    if all(sentence.endswith(("?", "？")) for sentence in said):
        return "its source only asks, and states nothing"
    clauses = [clause for sentence in said for clause in _CLAUSE_END.split(sentence)]
    nearest = max(share_held(claim, stems(clause)) for clause in clauses)
    denials = {bool(_NEGATION.search(clause)) for clause in clauses if share_held(claim, stems(clause)) == nearest}
    claim_denials = {bool(_NEGATION.search(clause)) for clause in _CLAUSE_END.split(claim) if stems(clause)}
    return None if denials & claim_denials else "it denies what its source affirms, or affirms what it denies"


def _words_problem(kind: str, claim: str, evidence: list[Cited], own_names: Collection[str]) -> str | None:
    notes = [cited.note for cited in evidence]
    names = {*own_names, *(name for note in notes for name in stems(note.speaker or ""))}
    texts = [note.text for note in notes] + [with_absolute_dates(note.text, [note]) for note in notes]
    dates = [f"{local_date(note):%Y %m %d %B}" for note in notes]
    known = stems(" ".join(texts + dates + _month_names(texts)))
    undated = RELATIVE.sub("", claim)
    for word in [*_NAME.findall(undated), *(word for word in words(undated) if re.search(r"\d", word))]:
        if (
            stems(word)
            and stem(re.sub(r"(?<=\d)(?:st|nd|rd|th)$", "", word)) not in known | names
            and not stems(word) <= known
        ):
            return f"no source has the name or number {word!r}"
    substance = _without(undated, names)
    if share_held(substance, known) < (_LEAST_SUPPORT_OF_INSIGHT if kind == "INSIGHT" else _LEAST_SUPPORT):
        return "its sources do not bear it out"
    # A clue may bear on an insight through another clue, with no word in common.
    if kind != "INSIGHT" and not all(stems(substance) & stems(" ".join(cited.sentences)) for cited in evidence):
        return "one of its quotes has nothing to do with it"
    return None


def _month_names(texts: list[str]) -> list[str]:
    """So that a model may write "23 May" for 2023-05-23."""
    return [calendar.month_name[int(month)] for text in texts for month in re.findall(r"\d{4}-(0[1-9]|1[0-2])\b", text)]


def support_problem(
    kind: str, claim: str, evidence: list[Cited], shown: Collection[str], own_names: Collection[str]
) -> str | None:
    """`shown` is the text that the assistant had before it, and `own_names` what the user may be called."""
    evidence = sorted(evidence, key=lambda cited: not cited.is_new)
    return (
        _novelty_problem(kind, evidence)
        or _speaker_problem(kind, _without(claim, own_names), evidence, shown)
        or _words_problem(kind, claim, evidence, own_names)
        or _meaning_problem(kind, claim, evidence)
    )
