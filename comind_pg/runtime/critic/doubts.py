"""Signs in the wording that a claim may not be what its source says. None of them rejects a claim alone."""

import re
from collections.abc import Iterator

from comind_pg.runtime.critic.reading import STATEMENTS, Claim, Objection
from comind_pg.runtime.english.change import tells_of_change
from comind_pg.runtime.english.clauses import clauses, denies, intention_in, is_future, is_negative, is_past, promised
from comind_pg.runtime.english.people import USER, may_be_same_person, relatives_in, subject_of
from comind_pg.runtime.english.words import stems, words

_PLAIN_SENTENCE_WORDS = range(3, 9)


def _without(text: str, unwanted: set[str]) -> str:
    return " ".join(word for word in text.split() if not (stems(word) and stems(word) <= unwanted))


def _negation(claim: Claim) -> Iterator[Objection]:
    doubt = Objection("doubt", "it may deny what its source affirms, or affirm what it denies")
    if not claim.has_english_source:
        if claim.matched and denies(claim.passage) != denies(claim.text) and not tells_of_change(claim.text):
            yield doubt
        return
    is_denied = claim.matched and all(clause.denied >= clause.stems & claim.substance for clause in claim.bearing)
    # "Allergic" is no denial of its own where the source says "not allergic".
    if is_denied and not is_negative(_without(claim.text, claim.matched)):
        yield doubt
    for part in clauses(claim.text):
        having = [clause for clause in claim.source_clauses if part.denied and part.denied <= clause.stems]
        rests = [_without(clause.text, part.denied) for clause in having]
        if rests and not any(is_negative(rest) or tells_of_change(rest) for rest in rests):
            yield doubt


def _assertion(claim: Claim) -> Iterator[Objection]:
    is_unasserted = all(clause.stems & claim.substance <= clause.unasserted for clause in claim.bearing)
    if claim.matched and is_unasserted and not re.search(r"\b(?:if|whether|ask\w*|wonder\w*)\b", claim.text):
        yield Objection("doubt", "its source only asks or supposes it", needs_entailment=True)
    if claim.subject.owner == USER and all(clause.voice == "quoted" for clause in claim.bearing):
        yield Objection("doubt", "its source may be quoting somebody else", needs_entailment=True)


def _subject(claim: Claim) -> Iterator[Objection]:
    named = claim.subject.relatives
    if named and claim.has_english_source:
        is_referred_to = re.search(r"\b(?:he|she|him|his|her|they)\b", claim.passage, re.IGNORECASE)
        earlier = claim.background if is_referred_to else claim.keyed.text if claim.keyed else ""
        spoken_of = relatives_in(f"{claim.source_text}\n{earlier}")
        if not may_be_same_person(named, spoken_of):
            yield Objection("doubt", "it is about somebody whom its source does not mention", needs_entailment=True)
    other = stems(claim.subject.owner or "") if claim.subject.owner != USER else set()
    is_speakers = all(re.match(r"I\b", clause.text) and not other & clause.stems for clause in claim.bearing)
    if other and is_speakers and claim.matched and claim.substance - other <= claim.matched:
        yield Objection("doubt", "its source says that of the speaker", needs_entailment=True)
    if not claim.is_about_speaker:
        return
    stated = subject_of(claim.stated_subject or USER, claim.own_names)
    # As "Ann has diabetes" is left of "My dog has diabetes".
    rest = re.escape(claim.predicate.rstrip("."))
    is_swapped = any(re.fullmatch(rf"(?:[Mm]y|[Oo]ur) \w+(?: \w+)? {rest}\W*", clause.text) for clause in claim.bearing)
    if (stated.relatives and not relatives_in(claim.text)) or (is_swapped and not re.search(r"\bI\b", claim.passage)):
        yield Objection("doubt", "its source may say that of somebody other than the speaker", needs_entailment=True)


def _substitution(claim: Claim) -> Iterator[Objection]:
    """It follows its source word for word, and then ends in another value: allergic to what, living where."""
    said = words(claim.text.lower())
    if len(said) not in _PLAIN_SENTENCE_WORDS or not said[-1].isalpha():
        return
    if not stems(said[-1]) & claim.substance - stems(claim.source_text):
        return
    lead = stems(" ".join(said[-3:-1])) & claim.substance
    for clause in claim.bearing:
        theirs = words(clause.text.lower())
        if lead and lead <= stems(" ".join(theirs[-3:-1])) and stems(theirs[-1]) - stems(claim.text):
            yield Objection("doubt", "it ends in another value than its source does")


def doubts(claim: Claim) -> Iterator[Objection]:
    if claim.type not in STATEMENTS:
        return
    for sign in (_negation, _assertion, _subject, _substitution):
        yield from sign(claim)
    if not claim.has_english_source:
        yield Objection("unread", "code reads only English")


def intention_told_as_fact(claim: Claim) -> str | None:
    """The modality, if its source only intends what the claim says is so."""
    if claim.type != "FACT" or not claim.matched or intention_in(claim.text) or is_future(claim.text):
        return None
    if all(clause.stems & claim.substance <= clause.intended for clause in claim.bearing):
        return intention_in(claim.bearing[0].text)
    is_ahead = all(is_future(clause.text) and not is_past(clause.text) for clause in claim.bearing)
    # "Let's meet tomorrow instead" has moved a meeting, but "I'll move" has not moved anybody.
    verb = stems(" ".join(claim.predicate.split()[:1]))
    is_promised = any(verb & stems(promised(clause.text)) for clause in claim.bearing)
    is_deed = is_past(claim.text) and (is_promised or not tells_of_change(claim.text + claim.passage))
    return "planned" if is_ahead and is_deed else None
