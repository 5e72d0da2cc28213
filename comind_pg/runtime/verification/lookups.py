"""Answers that claim to rest on a lookup: was there one, and did it find anything?"""

import re

from comind_pg.runtime.english.claims import is_asserted, statements
from comind_pg.runtime.english.deeds import Deed
from comind_pg.runtime.english.prose import brief, phrase
from comind_pg.runtime.english.words import stems
from comind_pg.runtime.verification.case import DOES_NOT_KNOW, Case
from comind_pg.runtime.verification.receipts import Objection

_LOOKED = phrase(
    r"I (?:have |just |also |already ){0,2}(?:(?P<outside>looked (?:\w+ ){0,3}up|pulled (?:\w+ )?up|googled)"
    r"|(?:double.)?checked|verified|searched|looked into|(?:had|took) a look)"
    r"(?! (?:\w+ )?(?:my|our) (?:memory|memories|notes|conversation))"
)
_FILLER = stems("yes yeah indeed sure")
_FOUND_NONE = phrase(r"no|not|none|nobody|nothing|never|neither|unknown|unable|missing|new|free|available|unused")


def _is_remembered(case: Case) -> bool:
    """One text that the model had shares the answer's subject, and some of what it adds to the request."""
    work = case.work
    said = stems(_LOOKED.sub("", case.text)) - _FILLER
    added = said - stems(work.message[:8000]) or said
    texts = [*work.memories, *(f"{call.arguments} {call.result}" for call in work.earlier)]
    shared = (said & stems(text[:4000]) for text in texts if text != work.message)
    return any(words & added and (len(words) > 1 or words == added) for words in shared)


def unbacked_lookup(case: Case) -> Objection | None:
    message = case.work.message[:8000]
    # What was checked may have been in the message.
    if case.work.calls or case.asked.is_composition or re.search(r"\n|: |[\"“`]", message.strip()):
        return None
    for clause in (clause for sentence in case.said if _LOOKED.search(sentence) for clause in statements(sentence)):
        if not (found := _LOOKED.search(clause)) or not is_asserted(clause, found.start()):
            continue
        # A sum can be checked in the head, but not an order. Nor does memory's silence tell what a tool would find.
        subject = Deed("check", message)
        has_tool = any(tool.is_about(subject) for tool in case.abilities if "memor" not in tool.names)
        needs_tool = has_tool or ((found["outside"] or subject.things) and not DOES_NOT_KNOW.search(case.text))
        if needs_tool and not _is_remembered(case):
            said = brief(clause, 80)
            return Objection("unbacked_claim", f'The reply says "{said}", but no tool call or memory backs that.')
        break
    return None


def unfounded_answer(case: Case) -> Objection | None:
    """Every lookup found nothing, and the reply has no word of that."""
    done = [call for call in case.work.calls if call.succeeded]
    is_all_null = done and all((call.effect, call.result) == ("read", "null") for call in done)
    if is_all_null and case.said and not _FOUND_NONE.search(case.text):
        return Objection("contradicts_result", f"{done[-1].tool} found nothing, and the reply does not say so.")
    return None
