"""Whether the evidence that a model cites bears out what it concludes. Each check gives a reason, or None."""

import calendar
import re
from collections.abc import Collection
from dataclasses import dataclass

from comind_pg.runtime.english.dates import RELATIVE, local_date, with_absolute_dates
from comind_pg.runtime.english.words import sentences, stem, stems, words
from comind_pg.types.trace import Note

# The share of a conclusion's words that its sources must have. An insight may add more of its own.
_LEAST_SUPPORT = 0.5
_LEAST_SUPPORT_OF_INSIGHT = 0.3
_ECHO_SHARE = 0.7
_ASSISTANT_MAY_SAY = ("TASK", "DECISION", "QUESTION")
_NEGATION = re.compile(
    r"n['’]t\b(?! wait)|\b(?:not|no|never|none|nobody|nothing|neither|nor|cannot|without"
    r"|avoid(?:s|ed)?|dislikes?|hates?|stop(?:s|ped)|quits?|gave up)\b",
    re.IGNORECASE,
)
_ASKS_OR_SUPPOSES = re.compile(
    r"^\W*(?:(?:do|does|did|am|is|are|can|should) (?:i|we|you|he|she)\b|if\b|what if\b|suppose\b)", re.IGNORECASE
)
_MEASURE = re.compile(r"(\d) ?(mc?g|k?g|ml|l|[kcm]?m|[kmgt]b|am|pm)\b", re.IGNORECASE)
# Words with which a conclusion frames what was said.
_FRAMING = stems("decided chose use prefers wants plans needs named called currently")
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
    quoted = words(quote.replace(",", " "))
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


def _speaker_problem(
    kind: str, claim: str, evidence: list[Cited], shown: Collection[str], own_names: Collection[str]
) -> str | None:
    from_assistant = [cited for cited in evidence if cited.note.role == "assistant"]
    if from_assistant and kind not in _ASSISTANT_MAY_SAY:
        return f"the assistant's own words are no evidence for a {kind}"
    if len(from_assistant) < len(evidence):
        return None
    if kind == "DECISION" and {stem(word) for word in words(claim)[:2]} & {*own_names, stem("user")}:
        return "the assistant's own words are no evidence of what the user decided"
    if any(share_held(_without(claim, own_names), stems(text)) >= _ECHO_SHARE for text in shown):
        return "the assistant only repeats what it was shown"
    return None


def _clauses(sentence: str) -> list[tuple[str, bool]]:
    """Each with whether it states something, and does not only ask or suppose it."""
    parts = [part for part in _CLAUSE_END.split(sentence) if part.strip()]
    is_question = sentence.endswith(("?", "？"))
    return [(part, not _ASKS_OR_SUPPOSES.match(part) and not (is_question and part is parts[-1])) for part in parts]


def _meaning_problem(kind: str, claim: str, evidence: list[Cited]) -> str | None:
    if kind in ("QUESTION", "TASK", "INSIGHT"):
        return None
    said = [clause for cited in evidence for sentence in cited.sentences for clause in _clauses(sentence)]
    for part, is_stated in _clauses(claim):
        shares = [share_held(part, stems(clause)) for clause, _ in said]
        nearest = [clause for clause, share in zip(said, shares, strict=True) if share == max(shares) > 0]
        if is_stated and nearest and not any(states for _, states in nearest):
            return "its source only asks or supposes, and states nothing"
        if nearest and all(bool(_NEGATION.search(clause)) != bool(_NEGATION.search(part)) for clause, _ in nearest):
            return "it denies what its source affirms, or affirms what it denies"
    return None


def _particulars_problem(claim: str, text: str, known: Collection[str]) -> str | None:
    numbers = [word for word in words(claim) if re.search(r"\d", stem(word)) and word.lower() != "one"]
    for word in [*_NAME.findall(claim), *numbers]:
        if not stems(word).issubset(known):
            return f"no source has the name or number {word!r}"
    units = {unit.lower() for _, unit in _MEASURE.findall(text)}
    if units and not units.issuperset(unit.lower() for _, unit in _MEASURE.findall(claim)):
        return "it changes a unit of its source"
    return None


def _words_problem(kind: str, claim: str, evidence: list[Cited], own_names: Collection[str]) -> str | None:
    notes = [cited.note for cited in evidence]
    names = {*own_names, *(name for note in notes for name in stems(note.speaker or ""))}
    texts = [note.text for note in notes] + [with_absolute_dates(note.text, [note]) for note in notes]
    dates = [f"{local_date(note):%Y %m %d %B}" for note in notes]
    known = stems(" ".join(texts + dates + _month_names(texts)))
    if problem := _particulars_problem(with_absolute_dates(claim, notes), " ".join(texts), known | names):
        return problem
    substance = _without(RELATIVE.sub("", claim), names | (_FRAMING - known)) or claim
    if kind == "INSIGHT":
        # A clue may bear on an insight through another clue, with no word in common.
        return None if share_held(substance, known) >= _LEAST_SUPPORT_OF_INSIGHT else "its sources do not bear it out"
    # A model may choose its own verb, but the last word is mostly the value: allergic to what, living where.
    last = next((stems(word) for word in reversed(words(substance)) if stems(word)), set())
    if share_held(substance, known) < _LEAST_SUPPORT or not last & known:
        return "its sources do not bear it out"
    if not all(stems(substance) & stems(" ".join(cited.sentences)) for cited in evidence):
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
        or _speaker_problem(kind, claim, evidence, shown, own_names)
        or _words_problem(kind, claim, evidence, own_names)
        or _meaning_problem(kind, claim, evidence)
    )
