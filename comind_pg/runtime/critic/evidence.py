"""What code can know about a claim: who spoke, and which names and numbers its sources have."""

import calendar
import re
from collections.abc import Iterator

from comind_pg.runtime.critic.reading import Claim, Objection
from comind_pg.runtime.english.dates import local_date
from comind_pg.runtime.english.particulars import (
    DATE,
    changed_measure,
    has_name,
    names_in,
    numbers_in,
    spelt_out,
    values_given,
)
from comind_pg.runtime.english.people import USER, is_about_another, relatives_in, without_address
from comind_pg.runtime.english.words import folded, share_held, stems, words

_ASSISTANT_MAY_SAY = ("TASK", "DECISION", "QUESTION")
_ECHO_SHARE = 0.7
_LEAST_SUPPORT_OF_INSIGHT = 0.3
# For a claim that has no word of its source: below the first it is unrelated, and below the second doubtful.
_UNRELATED, _RELATED = 0.08, 0.2


def _certain(reason: str) -> Objection:
    return Objection("certain", reason)


def novelty(claim: Claim) -> Iterator[Objection]:
    if claim.evidence[0].is_new or (claim.type == "INSIGHT" and len(claim.evidence) > 1):
        return
    if claim.type == "INSIGHT":
        yield _certain("an insight from memory needs two clues or more")
    else:
        yield _certain("it cites nothing new: recalled text is not new evidence")


def assistants_words(claim: Claim) -> Iterator[Objection]:
    from_assistant = [cited for cited in claim.evidence if cited.note.role == "assistant"]
    if from_assistant and claim.type not in _ASSISTANT_MAY_SAY:
        yield _certain(f"the assistant's own words are no evidence for a {claim.type}")
    if len(from_assistant) < len(claim.evidence):
        return
    users = [note for note in claim.reading.new.values() if note.role != "assistant"]
    names = {USER, *(name for note in users for name in claim.reading.own_names(note))}
    if claim.type == "DECISION" and names & {folded(word) for word in words(claim.text)[:2]}:
        yield _certain("the assistant's own words are no evidence of what the user decided")
    said = " ".join(word for word in words(claim.text) if folded(word) not in names)
    if any(share_held(said, stems(note.text)) >= _ECHO_SHARE for note in claim.reading.shown):
        yield _certain("the assistant only repeats what it was shown")


def pasted_words(claim: Claim) -> Iterator[Objection]:
    is_speakers = claim.subject.owner == USER and not claim.subject.relatives
    if is_speakers and all(clause.voice == "pasted" for clause in claim.bearing):
        yield _certain("it takes somebody else's words, which were pasted, for the speaker's")


def wrong_speaker(claim: Claim) -> Iterator[Objection]:
    """The speaker's "I" is nobody else, and the speaker's "my sister" is not the speaker."""
    owner, text = claim.subject.owner, claim.source_text
    if claim.type == "INSIGHT" or owner is None or claim.source.role == "assistant":
        return
    if owner == USER:
        names_another = relatives_in(claim.text) or set(map(folded, names_in(claim.text))) & claim.reading.participants
        is_of_another = claim.matched and all(is_about_another(clause.text) for clause in claim.bearing)
        if claim.is_about_speaker and is_of_another and not names_another:
            # With words of its own, the claim may say what follows for the speaker.
            reason = "its source says that of somebody other than the speaker"
            yield Objection("certain" if claim.substance == claim.matched else "doubt", reason, needs_entailment=True)
        return
    spoken_of = without_address(folded(text), owner)
    is_listener = owner in claim.reading.participants or spoken_of != folded(text)
    if not is_listener or has_name(without_address(folded(claim.passage), owner), owner):
        return
    if not any(clause.is_second_person or re.search(r"\bwe\b", clause.text, re.I) for clause in claim.bearing):
        is_known = claim.has_english_source and not has_name(spoken_of, owner)
        reason = "it is about the listener, and its source is about the speaker"
        yield Objection("certain" if is_known else "doubt", reason, needs_entailment=True)
    elif any(clause.is_first_person for clause in claim.bearing):
        yield Objection("doubt", "it is about the listener, and its source may be about the speaker", True)


def _absent(claim: Claim, particular: str) -> Objection:
    """In another language, a name or a number may be spelt in a way that code cannot read."""
    if claim.has_english_source or not stems(claim.source_text):
        return _certain(f"no source has the name or number {particular!r}")
    return Objection("doubt", "its source does not seem to have one of its names or numbers", needs_entailment=True)


def _dates_said(claim: Claim) -> str:
    """The days on which its sources were said, and those that they speak of."""
    said = [f"{local_date(cited.note)} {cited.note.text}" for cited in claim.evidence]
    text = " ".join([*said, *(found.absolute for found in claim.source_dates)])
    months = [calendar.month_name[int(month)] for month in re.findall(r"\d{4}-(0[1-9]|1[0-2])\b", text)]
    return " ".join([text, *months])


def _leading_name(claim: Claim) -> list[str]:
    """The first word is known for a name where it stands in the place of the speaker, as the subject of a verb."""
    first, *rest = words(claim.text) or [""]
    is_subject = re.match(r"\w+(?:['’]s| [a-z]+(?:s|ed)\b| (?:is|went|had|will|can)\b)", claim.text)
    speaks_of_user = {USER, *claim.own_names} & set(map(folded, rest))
    if claim.subject.owner != folded(first) or not is_subject or speaks_of_user:
        return []
    # "Refunds" may stand for "a refund", but "Andreas" not for "Andrea".
    is_ordinary = stems(first) & stems(" ".join(word for word in words(claim.source_text) if word.islower()))
    return [] if is_ordinary else [first]


def absent_names(claim: Claim) -> Iterator[Objection]:
    people = {USER, *claim.own_names, *claim.reading.participants}
    abbreviated = spelt_out(claim.text, claim.source_text)
    for name in [*_leading_name(claim), *names_in(claim.undated)]:
        if name in abbreviated:
            continue
        source = _dates_said(claim) if name in calendar.month_name else claim.source_text
        if folded(name) in people or has_name(source, name, may_inflect=not claim.has_english_source):
            continue
        if not has_name(claim.background, name):
            yield _absent(claim, name)
        elif any(folded(own) not in people and not has_name(claim.text, own) for own in names_in(claim.passage)):
            yield Objection("doubt", "it has a name from earlier, where its source has another", True)


def absent_numbers(claim: Claim) -> Iterator[Objection]:
    dates_said = " ".join([claim.source_text, *(found.absolute for found in claim.source_dates)])
    for found in claim.dates:
        is_worded = re.search(rf"\b{re.escape(found.phrase.split()[-1][:3])}", claim.source_text, re.IGNORECASE)
        if not is_worded and found.absolute.split()[-1] not in dates_said:
            yield _absent(claim, claim.text[found.start : found.end])
    undated = claim.undated
    given, earlier = values_given(claim.source_text), values_given(claim.background)
    in_dates = numbers_in(" ".join(DATE.findall(undated)))
    claimed = values_given(undated)
    for number, readings in numbers_in(undated).items():
        if readings & given or (number in in_dates and readings & values_given(_dates_said(claim))):
            continue
        if not readings & earlier:
            yield _absent(claim, number)
        elif any(not own & claimed for own in numbers_in(claim.passage).values()):
            yield Objection("doubt", "it has a number from earlier, where its source has another", True)
    if measure := changed_measure(claim.text, claim.source_text):
        yield _certain(f"it changes a unit of its source, in {measure!r}")


def shares_words(claim: Claim) -> bool:
    numbers = numbers_in(claim.text).values()
    return bool(claim.matched) or any(readings & values_given(claim.source_text) for readings in numbers)


def _may_update(claim: Claim, similarity: float | None) -> bool:
    """An update need not name its matter: "we broke up" is about whoever the fact under its key names."""
    if claim.keyed is None:
        return False
    refers_to_it = stems(claim.keyed.text) & stems(claim.passage) - stems(" ".join(claim.own_names))
    return bool(refers_to_it) or claim.tells_of_change or (similarity or 0) >= _UNRELATED


def relation(claim: Claim, similarity: float | None) -> Iterator[Objection]:
    """`similarity` is that of the claim and its passage, if there is an embedder."""
    if claim.type == "INSIGHT":
        # A clue may bear on an insight through another clue, with no word in common.
        if share_held(" ".join(claim.substance), stems(claim.source_text)) < _LEAST_SUPPORT_OF_INSIGHT:
            yield _certain("its sources do not bear it out")
        return
    if shares_words(claim):
        return
    asked = [note.text for note in claim.reading.before(claim.source)[-1:] if "?" in note.text]
    if claim.substance & stems(" ".join(asked)):
        yield Objection("doubt", "its words are those of the question that its source answers")
    elif not stems(claim.source_text):
        yield _certain("its sources do not bear it out")
    elif (similarity or 0) >= _RELATED or _may_update(claim, similarity):
        yield Objection("unread", "it has none of its source's words")
    elif (similarity or 0) >= _UNRELATED or not claim.has_english_source:
        yield Objection("doubt", "it has none of its source's words")
    else:
        yield _certain("its sources do not bear it out")


CHECKS = (novelty, assistants_words, pasted_words, absent_names, absent_numbers, wrong_speaker)
