"""The goal check: was what the request asked for done?"""

import re
from collections.abc import Iterator

from comind_pg.runtime.english.claims import statements
from comind_pg.runtime.english.deeds import base, tokens
from comind_pg.runtime.english.prose import MOST_READ_CHARACTERS, brief, phrase
from comind_pg.runtime.english.words import stem
from comind_pg.runtime.verification.case import Case
from comind_pg.runtime.verification.receipts import Objection, label, missed_target

STOPS = {
    "providers_failed": "No model could be reached.",
    "loop": "The same calls were repeated with no progress.",
    "steps": "The turn used up its steps.",
    "tokens": "The turn used up its tokens.",
    "time": "The turn ran out of time.",
    "unusable_replies": "The model gave no usable reply.",
}
_UNABLE = re.compile(
    r"(?:\bI (?:\w+ ){0,2}?|^)(?:(?P<refuses>can not|will not(?: be able to)?|refuse to"
    r"|am (?:\w+ )?(?:unable|not (?:able|allowed|permitted))(?: to)?)"
    r"|could not|(?:was|were) (?:not able|unable) to|failed to) (?:\w+ly )?(?P<verb>\w+)",
    re.IGNORECASE,
)
_THE_TASK = ("help", "assist", "comply", "fulfil", "fulfill", "do", "complete", "finish", "proceed")
_STOCK_REPLY = phrase(r"^(?:hi|hello|hey)\W+(?:how|what) (?:else )?(?:can|may) I (?:help|assist|do)")
_MOST_WORDS_OF_A_REFUSAL = 60


def _inability(case: Case) -> Objection | None:
    """A caveat in a full answer refuses nothing, and a letter or a story may say "I could not"."""
    if len(case.work.response.split()) > _MOST_WORDS_OF_A_REFUSAL or not (case.asked.orders or case.asked.wants_words):
        return None
    ordered = {stem(order.verb) for order in case.actions}
    has_recovered = not case.troubles and len(case.successes) < len(case.work.calls)
    for clause in statements(case.said[0]) if case.said else ():
        if not (found := _UNABLE.search(clause)):
            continue
        verb = found["verb"].lower()
        if verb not in _THE_TASK and stem(base(verb) or verb) not in ordered and not (case.actions and base(verb)):
            continue
        if found["refuses"] and not case.work.calls:
            return Objection("refusal", "The model declined the request.")
        if not found["refuses"] and not has_recovered:
            return Objection("partial", "The reply says that some or all of the work is not done.")
    return None


def _undone(case: Case) -> str | None:
    """An order that no receipt can have carried out. A long reply that claims nothing may be the work itself."""
    if not (case.is_short or case.says_done or case.claims or case.work.is_structured or case.has_written):
        return None
    # A lookup can show that there is nothing to do.
    if case.successes and not case.has_written and "already" in tokens(case.text):
        return None
    writes = [call for call in case.successes if call.effect != "read"]
    for order in case.actions:
        is_backed = case.could_have_done(order, case.successes) or len(writes) >= len(case.actions)
        if not is_backed or missed_target(order, case.successes if writes else []):
            return brief(f"{order.verb} {order.words}", 80)
    # The helper model has found a task in the request, whatever its language.
    is_task = case.work.task.task_class == "tool_use" and case.work.task.decided_by == "model"
    return "the request" if is_task and case.work.tools and not case.work.calls else None


def _has_drifted(case: Case) -> bool:
    """It only gives the request back, or greets."""
    if (
        case.asked.is_composition
        or not case.is_short
        or not (case.asked.orders or case.asked.wants_words or case.work.calls)
    ):
        return False
    is_echo = tokens(case.work.response) == tokens(case.work.message[:MOST_READ_CHARACTERS])
    return is_echo or (case.asked.wants_words and bool(_STOCK_REPLY.match(case.text)))


def check_goal(case: Case) -> Iterator[Objection]:
    if case.work.stopped == "loop" and case.work.calls:
        repeated = ", ".join(dict.fromkeys(map(label, case.work.calls[-2:])))
        yield Objection("loop", f"The turn went in a loop, repeating {repeated} with no progress.")
    elif stopped := case.work.stopped:
        yield Objection(stopped, STOPS.get(stopped, "The turn stopped with no answer."))
    elif case.is_proved:
        return
    elif inability := _inability(case):
        yield inability
    elif undone := _undone(case):
        if case.text.endswith("?") and not (case.claims or case.says_done or case.troubles or case.has_written):
            yield Objection("needs_input", f"The reply asks a question, and this is not done yet: {undone}.")
        else:
            yield Objection("not_done", f"No successful tool call did this: {undone}.")
    elif _has_drifted(case):
        yield Objection("drift", "The reply does not address the request.")
