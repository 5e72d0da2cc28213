"""What a reply says was done. Whether a sentence counts as a claim of this turn is for the coherence check."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from comind_pg.runtime.english.deeds import PAST, Deed
from comind_pg.runtime.english.prose import phrase

_ADVERBS = r"(?:(?:(?!nearly|hardly)\w+ly|just|now|already|also|then|all|both|since|indeed|first|got) ){0,3}"
_OWN = re.compile(rf"\bI {_ADVERBS}(?:have )?{_ADVERBS}(?:(?:went|gone) ahead and )?(?P<verb>\w+)", re.IGNORECASE)
_PASSIVE = re.compile(
    rf"\b(?:(?:has|have) {_ADVERBS}been|(?:is|are) now|(?:was|were) successfully) {_ADVERBS}(?P<verb>\w+)",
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
_NOT_DONE = phrase(r"^\W*(?:no|nothing|none|neither|zero|0|to|that)|by (?:you|your)")
_REPORTED = phrase(r"(?<!\bI )(?:says?|said|reads|states?|stated|mentions?|mentioned|told me)|according to")
_DONE = re.compile(
    r"(?:(?:ok|okay|sure|yes|great|there|alright)\W+)?(?:(?:it|that|this|everything|(?:the|your) \w+|task|you|I) "
    r"(?:is |are |am |was |has been |have )?(?:now )?)?(?:all |successfully |consider it )?"
    r"(?:done|finished|completed?|all set(?: (?:for|with|on) [^,]*)?|sorted|handled|taken care of)\W*(?:$|,)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Claim:
    deed: Deed
    clause: str
    # It says "I did", and not "it has been done".
    is_own: bool


def statements(sentence: str) -> list[str]:
    """Its clauses, short of a question and of what it reports that others say."""
    if reported := _REPORTED.search(sentence):
        sentence = sentence[: reported.start()]
    parts = [_CONJUNCTION.sub("", clause) for clause in _CLAUSE_END.split(sentence) if clause]
    return parts[:-1] if sentence.endswith("?") else parts


def is_asserted(clause: str, place: int) -> bool:
    return not _UNASSERTED.search(clause[:place].rpartition(", ")[2])


def says_done(sentence: str) -> bool:
    return any(_DONE.match(clause) for clause in statements(sentence))


def _claim(clause: str) -> Claim | None:
    for match in (*_OWN.finditer(clause), *_PASSIVE.finditer(clause)):
        word, rest, is_own = match["verb"].lower(), clause[match.end() :], match.re is _OWN
        # No list holds every verb, so any regular past tense is read.
        verb = PAST.get(word) or (word if is_own and re.fullmatch(r"\w+[^e]ed", word) else None)
        if verb and is_asserted(clause, match.start("verb")) and not (is_own and _NOT_DONE.search(rest)):
            return Claim(Deed(verb, rest if is_own else clause[: match.start()] + rest), clause, is_own)
    return None


def claims(sentence: str) -> Iterator[Claim]:
    last = None
    for clause in statements(sentence):
        # In "I saved it and emailed Bob", the second clause has the subject of the first.
        is_continued = last and last.is_own and clause.partition(" ")[0] in PAST and f"and {clause}" in sentence
        if last := _claim(f"I {clause}" if is_continued else clause):
            yield last
