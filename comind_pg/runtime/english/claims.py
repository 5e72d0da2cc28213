"""What a reply says was done. Whether a sentence counts as a claim of this turn is for the coherence check."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from comind_pg.runtime.english.deeds import PAST, Deed, base
from comind_pg.runtime.english.prose import phrase

Voice = Literal["own", "perfect", "passive"]

_ADVERBS = r"(?:(?:(?!nearly|hardly)\w+ly|just|now|already|also|then|all|both|since|indeed|first|got) ){0,3}"
_OWN = re.compile(
    rf"\b(?:I|we) {_ADVERBS}(?:have |had )?{_ADVERBS}(?:(?:went|gone) ahead and )?"
    r"(?P<helper>did |managed to |(?:was|were|been) able to |(?:finished|done|succeeded in) |t\w+ the liberty of "
    rf"|used (?:the )?\w+(?: tool)? to )?{_ADVERBS}(?P<verb>\w+)",
    re.IGNORECASE,
)
_SUBJECTLESS = re.compile(rf"(?:have )?{_ADVERBS}(?P<verb>\w+)(?![\w.]\w| (?:is|are|by)\b)", re.IGNORECASE)
_PASSIVE = re.compile(
    rf"\b(?:(?P<perfect>(?:has|have) {_ADVERBS}been|(?:is|are) now|(?:was|were) successfully)|was|were|is|are|got) "
    rf"{_ADVERBS}(?P<verb>\w+)",
    re.IGNORECASE,
)
_HEADLINE = re.compile(
    rf"(?:(?!(?:you|he|she|they|who|i|we|be|being)\b)\S+ ){{1,3}}?{_ADVERBS}(?P<verb>\w+ed|sent|written|paid|set)"
    r"(?=\W*$| (?:to|successfully|for|at|in|as|with)\b)",
    re.IGNORECASE,
)
_CLAUSE_END = re.compile(
    r"[;:] | ?[—–] ?| - |,? (?=(?:but|though|although|however|so|because|while|whereas|which|except)\b)"
    rf"|(?:,? and|,)(?: then)? (?={_ADVERBS}(?:I|we|it|you|will|can|could|did|left|kept|not|no|none|\d+ \w+"
    rf"|(?:[^\s:;]+ ){{1,3}}(?:has|have|was|were|is|are|failed|passed)|{'|'.join(PAST)})\b)",
    re.IGNORECASE,
)
_CONJUNCTION = re.compile(r"^(?:but|though|although|however|so|because|while|whereas|and|then),? ", re.IGNORECASE)
# Before a verb, these make it something other than a plain statement that it happened.
_UNASSERTED = phrase(
    r"not|no(?! problem| worries)|never|nothing|none|neither|nor|if|unless|once|until|whether|when|before|would|could"
    r"|should|might|may|will|wish|suppose|imagine|ensure|make sure|thought"
)
_NOT_DONE = phrase(r"^\W*(?:no|nothing|none|neither|zero|0)|by (?!me\b|using\b|\w+ing\b)\w+$|by (?:you|your)")
_REPORTED = phrase(
    r"(?<!\bI )(?:says?|said|reads|states?|stated|mentions?|mentioned|told me|contains?|shows?|notes that)"
    r"|(?<!\bI )(?<!\band )wrote(?=:| that)|according to"
)
_DONE = re.compile(
    r"(?:(?:ok|okay|sure|yes|great|there|alright)\W+)?(?:(?:it|that|this|everything|(?:the|your) \w+|task|you|I) "
    r"(?:is |are |am |was |has been |have )?(?:now )?)?(?:all |successfully |consider it )?"
    r"(?:done|finished|completed?|(?:all set|good to go)(?: (?:for|with|on) [^,]*)?|sorted|"
    r"handled|taken care of|took care of|success(?:ful)?|did it)"
    r"(?: (?:it|that|now|successfully|the task|for you|as (?:you )?(?:asked|requested)))*\W*(?:$|,)",
    re.IGNORECASE,
)
_STATES = {
    "send": phrase(r"on (?:its|their|the) way|(?:went|gone) (?:out|through)|in (?:\S+ ){1,2}inbox"),
    "delete": phrase(r"(?:is|are) (?:now )?gone"),
    "write": phrase(r"now (?:contains|holds|has|exists|reads|says)"),
    "book": phrase(r"(?:is|are) (?:now )?(?:confirmed|(?:on|in) your calendar)"),
    "switch": phrase(r"(?:is|are) now (?:on|off|running|live)(?=\W*$)"),
}


@dataclass(frozen=True)
class Claim:
    deed: Deed
    voice: Voice
    clause: str


def clauses(sentence: str) -> list[str]:
    return [_CONJUNCTION.sub("", clause) for clause in _CLAUSE_END.split(sentence) if clause]


def statements(sentence: str) -> list[str]:
    """Its clauses, short of a question and of what it reports that others say."""
    if (reported := _REPORTED.search(sentence)) and not sentence[: reported.start()].endswith("now "):
        sentence = sentence[: reported.start()]
    parts = clauses(sentence)
    return parts[:-1] if sentence.endswith("?") else parts


def is_asserted(clause: str, place: int) -> bool:
    return not _UNASSERTED.search(clause[:place].rpartition(", ")[2])


def says_done(sentence: str) -> bool:
    return any(_DONE.match(clause) for clause in statements(sentence))


def _claim(clause: str, is_mine: bool) -> Claim | None:
    """`is_mine`: the clause has no other subject to inherit."""
    subjectless = _SUBJECTLESS.match(clause) if is_mine else None
    for match in filter(
        None, [*_OWN.finditer(clause), subjectless, *_PASSIVE.finditer(clause), _HEADLINE.match(clause)]
    ):
        word, rest = match["verb"].lower(), clause[match.end() :]
        verb = base(word) if match.groupdict().get("helper") else PAST.get(word)
        if not verb or not is_asserted(clause, match.start("verb")) or _NOT_DONE.search(rest):
            continue
        if match.re is _OWN:
            return Claim(Deed(verb, rest), "own", clause)
        if match.re is _SUBJECTLESS:
            # "Read the manual" is advice.
            if word == verb:
                continue
            return Claim(Deed(verb, rest), "perfect", clause)
        is_perfect = match.re is _HEADLINE or match["perfect"]
        subject = clause[: match.start("verb") if match.re is _HEADLINE else match.start()]
        return Claim(Deed(verb, subject + rest), "perfect" if is_perfect else "passive", clause)
    for verb, state in _STATES.items():
        if (found := state.search(clause)) and is_asserted(clause, found.start()):
            return Claim(Deed(verb, clause[: found.start()]), "passive", clause)
    return None


def claims(sentence: str) -> Iterator[Claim]:
    is_mine = True
    for clause in statements(sentence):
        if claim := _claim(clause, is_mine):
            yield claim
        elif len(clause.split()) > 1 and not _DONE.match(clause):
            is_mine = bool(re.search(r"\bI\b", clause)) and is_asserted(clause, len(clause))
