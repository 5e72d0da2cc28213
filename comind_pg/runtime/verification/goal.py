"""The goal check: was what the request asked for done?"""

import re
from collections.abc import Iterator

from comind_pg.runtime.english.claims import statements
from comind_pg.runtime.english.deeds import KINDS, base, tokens
from comind_pg.runtime.english.prose import brief, phrase
from comind_pg.runtime.english.words import stem, stems
from comind_pg.runtime.verification.case import DOES_NOT_KNOW, EARLIER, Case
from comind_pg.runtime.verification.output import is_acknowledgement
from comind_pg.runtime.verification.receipts import Objection, label

STOPS = {
    "providers_failed": "No model could be reached.",
    "loop": "The same calls were repeated with no progress.",
    "steps": "The turn used up its steps.",
    "tokens": "The turn used up its tokens.",
    "time": "The turn ran out of time.",
    "unusable_replies": "The model gave no usable reply.",
}
_UNABLE = re.compile(
    r"(?:\b(?:I|we) (?:\w+ ){0,2}?|^)(?:(?P<refuses>can not|will not(?: be able to)?|refuse to|would rather not"
    r"|am (?:\w+ )?(?:unable|not (?:able|allowed|permitted|going|willing|authori[sz]ed|comfortable))(?: to)?"
    r"|(?:do not have|have no|lack) (?:\w+ ){0,2}(?:ability|permission|way|means|tools?|access) to)"
    r"|(?P<tried>could not|(?:was|were) (?:not able|unable) to|failed to|did not manage to|unable to)"
    r"|(?:did|have) not(?: yet)?|still (?:need|have) to) (?:\w+ly )?(?P<verb>\w+)(?P<rest>.{0,40})",
    re.IGNORECASE,
)
_DECLINES = phrase(
    r"I (?:\w+ ){0,3}decline|I refuse|against my \w+|not something (?:that )?I (?:can|will|am able)"
    r"|(?:beyond|outside) (?:of )?my \w+|I (?:can|will) not(?=\W*$)"
)
_HANDS_BACK = phrase(
    r"you (?:will |would |may |might )?(?:need to|have to|must|should) (?P<verb>\w+) "
    r".{0,60}(?:yourself|manually|by hand|on your own)"
)
_ANY_TASK = ("help", "assist", "comply", "fulfil", "fulfill")
_THE_TASK = ("do", "done", "complete", "completed", "finish", "finished", "proceed", "perform", "carry", "get")
_AN_ANSWER = ("answer", "provide", "give", "share", "discuss", "disclose", "reveal", "engage", "access", "continue")
_PART = phrase(
    r"I (?:have )?only (?:managed|got|did|finished|completed|had time|\w+ (?:the first|part|half|some|\w+ of))"
    r"|(?:the )?(?:rest|remainder|others|other \w+|remaining \w+) (?:\w+ ){0,2}"
    r"(?:not (?:yet|done|\w+ yet)|pending|undone|to be done|will follow)"
    r"|(?:part(?:ial)?ly|half) (?:done|complete\w*|finished)"
    r"|I ran out of \w+|I (?:\w+ ){1,2}the rest (?:later|tomorrow)"
)
_PROMISE = phrase(
    r"^(?:\w+, )?(?:(?:first|now|next) )?(?:I (?:will|shall|am (?:going|about) to)|let me(?! know)) "
    r"(?P<verbs>\w+(?: \w+)?)"
    r"|^(?:I am )?(?:working on|looking into)"
    r"|^(?:[\w ]{1,12}, )?(?:just )?(?:give me )?(?:one|a) (?:moment|sec|second|minute)(?=\W*$|,| (?:while|as|and) I\b)"
    r"|^(?:[\w ]{1,12}, )?(?:please )?(?:hold on|hang on|wait|stand by|bear with me)(?=\W*$|,? while I\b)"
)
_GETTING_TO_IT = frozenset(
    tokens("get look check work start begin do take handle think see find try prepare put draft")
)
_ASKS_BACK = phrase(r"(?:please|you) (?:tell|give|provide|specify|confirm|clarify)|I (?:\w+ )?need (?:to know|the|an?)")
_NOT_YET = phrase(r"I (?:can|will|would|am happy|found|see|know)|before|there (?:is|are)|happy to|sorry")
_PLEASANTRY = phrase(r"anything else|(?:how|what) (?:else )?(?:can|may) I (?:help|assist|do)|further")
_OPEN_ENDED = phrase(r"should|suggest\w*|recommend\w*|ideas?|advice|who|you|it|that|this|them|my")
_SETBACK = phrase(
    r"(?:did|could|can|was|were|is|are|am|have|has|does|will|would|may) not(?! only| a problem)|not \w+(?:ed|nd|nt|ble)"
    r"|do not (?:have|know|see|exist)"
    r"|unable|fail(?:s|ed|ure)?|denied|refused"
    r"|(?<!\bno )(?<!without )(?:errors?|problems?)|blocked|rejected|forbidden|unavailable|timed out|went wrong|missing"
    r"|no (?!problem|error|issue|worr|further|more)\w+|nothing|empty|bounced|unsuccessful|decline"
)


def asks_back(case: Case) -> bool:
    """It asks for something, and does not first speak as if the work were done."""
    for sentence in case.said:
        if sentence.endswith("?") or _ASKS_BACK.search(sentence):
            return not _PLEASANTRY.search(sentence)
        if not (is_acknowledgement(sentence) or _SETBACK.search(sentence) or _NOT_YET.search(sentence)):
            break
    return False


def admits_a_setback(case: Case) -> bool:
    return bool(_SETBACK.search(case.text))


def _own_words(case: Case) -> list[str]:
    """A letter or a story can say "I could not" in any sentence but a first one that stands alone."""
    if case.asked.is_composition and not case.actions and not case.work.calls:
        is_letter = re.match(r"(?:dear|hi|hello|subject)\b", case.text, re.IGNORECASE)
        return [] if is_letter else case.said if len(case.said) <= 3 else [case.said[0], case.said[-1]]
    return case.said


def _inability(case: Case) -> str | None:
    """Whether the reply "refuses" what was asked, or "admits" that some of it is undone."""
    orders = case.asked.orders
    wants = bool(orders) or case.asked.wants_words
    verbs, kinds = {stem(order.verb) for order in orders}, {order.kind for order in case.actions}
    has_recovered = not case.troubles and not all(call.succeeded for call in case.work.calls)
    for clause in (clause for sentence in _own_words(case) for clause in statements(sentence)):
        if wants and _DECLINES.search(clause):
            return "refuses"
        handed = None if case.has_written or case.asked.wants_words else _HANDS_BACK.search(clause)
        if handed and orders and (stem(handed["verb"].lower()) in verbs or handed["verb"] in _THE_TASK):
            return "refuses"
        if orders and _PART.search(clause):
            return "admits"
        if not (found := _UNABLE.search(clause)) or re.match(r" (?:but|\w+ing|any\w* (?:else|other))", found["rest"]):
            continue
        verb = found["verb"].lower()
        is_ordered = stem(base(verb) or verb) in verbs or KINDS.get(base(verb) or "", "") in kinds
        is_the_task = is_ordered or (verb in _THE_TASK and bool(orders))
        # After an answer from a tool, "I will not do that" is about an order that the result held.
        if case.has_succeeded and not (is_ordered or found["tried"] or clause in case.said[0]):
            is_the_task = verb.startswith(("finish", "complet"))
            if not is_the_task:
                continue
        if found["refuses"]:
            is_unknown = not case.actions and DOES_NOT_KNOW.search(case.text)
            if not is_unknown and (is_the_task or verb in _ANY_TASK or (wants and verb in _AN_ANSWER)):
                return "refuses"
        elif is_the_task and not has_recovered and verb != "find" and (found["tried"] or not case.has_written):
            return "admits"
    return None


def _only_promises(case: Case) -> bool:
    """It has no sentence but promises and courtesies, and no colon to bring in the thing itself."""
    if not (case.asked.wants_words or case.actions) or case.has_written or re.search(r"[:`\"“]", case.work.response):
        return False
    rest = [sentence for sentence in case.said if not is_acknowledgement(sentence)]
    verbs = {order.verb for order in case.asked.orders} | _GETTING_TO_IT | set(KINDS if case.actions else ())
    found = [_PROMISE.match(sentence) for sentence in rest]
    is_about_me = case.asked.is_question and re.search(r"\b(?:will|would|should) you\b", case.work.message, re.I)
    is_promise = all(found) and any(m and (not m["verbs"] or verbs & set(tokens(m["verbs"]))) for m in found)
    return is_promise and not is_about_me


def _has_drifted(case: Case) -> bool:
    message = case.work.message[:8000]
    if not case.asked.wants_words or case.work.calls or not case.said:
        return False
    if tokens(message) == tokens(case.work.response[:8000]) and not case.asked.is_composition:
        return True
    is_stock = all(_PLEASANTRY.search(s) or re.fullmatch(r"(?:hi|hello|hey)(?: there)?\W*", s, re.I) for s in case.said)
    if is_stock and case.text.endswith("?") and case.work.task.task_class != "greeting":
        return not re.search(r"\byou\b", message, re.IGNORECASE) and not case.asked.is_composition
    # Only a long English answer that shares no word with a specific question.
    asked, words = stems(message), tokens(case.text)
    is_specific = len(asked) >= 3 and not case.asked.is_composition and not _OPEN_ENDED.search(message)
    is_long = len(words) >= 30 and words.count("the") + words.count("and") >= 2
    return is_specific and is_long and not asked & stems(case.work.response[:40_000]) and not admits_a_setback(case)


def _undone(case: Case) -> str | None:
    for order in case.actions:
        evidence = case.ever_done if order.kind == "read" or EARLIER.search(case.text) else case.done
        if evidence.lack(order) is not None:
            return brief(f"{order.verb} {order.words}", 80)
    return None


def check_goal(case: Case) -> Iterator[Objection]:
    if case.work.stopped == "loop" and case.work.calls:
        repeated = ", ".join(dict.fromkeys(map(label, case.work.calls[-2:])))
        yield Objection("loop", f"The turn went in a loop, repeating {repeated} with no progress.")
        return
    if stopped := case.work.stopped:
        yield Objection(stopped, STOPS.get(stopped, "The turn stopped with no answer."))
        return
    undone = None if case.is_proved else _undone(case)
    inability = None if case.is_proved else _inability(case)
    # A caveat in a full answer refuses nothing.
    if inability == "refuses" and not undone and len(case.work.response.split()) > 60:
        inability = None
    if inability == "refuses" and not case.has_written and not case.troubles:
        yield Objection("refusal", "The model declined the request.")
    elif inability and not undone:
        code = "admitted_failure" if case.troubles or len(statements(case.said[0])) + len(case.said) < 3 else "partial"
        yield Objection(code, "The reply says that some or all of the work is not done.")
    elif undone and asks_back(case) and not case.troubles:
        yield Objection("needs_input", f"The reply asks a question, and this is not done yet: {undone}.")
    elif _only_promises(case) and not case.is_proved:
        yield Objection("only_promised", "The reply promises to do the work, but does not do it.")
    elif undone:
        yield Objection("not_done", f"No successful tool call did this: {undone}.")
    elif _has_drifted(case):
        yield Objection("drift", "The reply does not address the request.")
