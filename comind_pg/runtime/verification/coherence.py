"""The coherence check: does the reply agree with itself, and with the receipts?"""

import re
from collections.abc import Iterator

from comind_pg.runtime.english.claims import Claim, claims, clauses, is_asserted, says_done, statements
from comind_pg.runtime.english.deeds import PAST, WORLDLY, Deed, things, tokens
from comind_pg.runtime.english.prose import brief, phrase, targets
from comind_pg.runtime.english.words import stem, stems
from comind_pg.runtime.verification.case import EARLIER, Case, is_outside
from comind_pg.runtime.verification.lookups import unbacked_lookup, unfounded_answer
from comind_pg.runtime.verification.receipts import Objection

_FIGURATIVE = phrase(
    r"memory|memories|mind|below|above|here|following|this (?:reply|answer|conversation|chat)|(?:our|the) conversation"
    r"|my (?:notes|records)|^\W*(?:into|out of|through|across)"
)
_OUTSIDE_IF_ORDERED = frozenset(tokens("reply share phone order charge schedule commit push launch kill lock unlock"))
_TOOL_USED = re.compile(
    r"(?:^|\bI (?:\w+ ){0,2})(?:used|called|ran|run|invoked|executed) (?:the |my )?(?P<used>[\w-]+)(?P<tool> tool)?"
    r"|\b(?P<gave>[\w-]+)(?: tool| call)? (?:returned|reported|confirmed|succeeded|ran|was (?:called|run|used))\b"
    r"|^(?:using|via|with|according to) (?:the )?(?P<by>[\w-]+)(?: tool)?(?:,|$)",
    re.IGNORECASE,
)
_PASSES = phrase(r"pass(?:ed|es|ing)?|succeed(?:ed|s)?|(?:was|were|is|are) (?:all )?(?:successful|green|a success)")
_FAILS = phrase(r"fail(?:ed|s|ing)?|(?:did|do|does) not (?:pass|succeed)|(?:was|were) (?:unsuccessful|not successful)")
_CHANGE = phrase(
    r"at first|first (?:\w+ )?(?:time|try|attempt|run)|initially|originally|earlier|before|previously|now|then|after\w*"
    r"|retr\w+|re-?r[au]n|again|second|yesterday|today|fixed"
    r"|when|if|locally|except|other|remaining"
)
_COUNT = phrase(r"\d+|one|two|three|four|five|six|seven|eight|nine|ten|some|most|several|few|many|half")
_FILLER = stems("all every both however actually unfortunately yet good news")
_FAILED_RUN = re.compile(
    r"\b[1-9]\d{0,5} (?:tests? )?fail|\bFAILED\b|\b[Ee]xit(?:ed with)?[ _](?:code|status)\W{1,3}[1-9]"
)


def _counts(claim: Claim, case: Case) -> bool:
    """Whether it says that this assistant did something that takes a tool."""
    deed, asked, message = claim.deed, case.asked, case.work.message[:8000]
    is_named = bool(targets(deed.object))
    if re.match(r" (?:it|them)\b", deed.words) and not deed.things and deed.kind in ("run", "delete"):
        deed = Deed(deed.verb, " ".join(word for word in tokens(message) if things(word)))
    if _FIGURATIVE.search(deed.words) and not is_named and deed.verb not in WORLDLY:
        return False
    if deed.kind == "read":
        # What is read may have been in the message, or in memory.
        is_given = "\n" in message.strip() or ": " in message
        return claim.voice == "own" and not is_given and bool(is_named or deed.things & {"file", "web", "data"})
    if case.is_acting:
        is_ordered = any(order.kind == deed.kind for order in asked.possible_orders)
        is_lone = not case.has_written and claim.voice != "passive" and bool(case.work.calls or case.actions)
        is_passed_on = not is_ordered and any(PAST.get(word) == deed.verb != word for word in tokens(message))
        if is_passed_on or (claim.voice != "own" and _is_relayed(claim, case)):
            return False
        is_prepared = deed.kind == "write" and deed.verb != "save" and not is_ordered
        return is_outside(deed) or ((is_ordered or is_lone) and not is_prepared and not case.has_written)
    if asked.is_composition:
        is_all = len(case.said) == 1 and not re.search(r"transl|re(?:wr|phr|word)|tense|say|:", message, re.I)
        is_delivery = deed.verb in WORLDLY or deed.verb in ("save", "store", "write", "export")
        return claim.voice != "passive" and is_delivery and is_outside(deed) and (is_named or is_all)
    if deed.verb in _OUTSIDE_IF_ORDERED and deed.verb in (order.verb for order in asked.orders):
        return len(case.said) == 1 and ":" not in case.text
    if not is_outside(deed) or (claim.voice != "own" and _is_relayed(claim, case)):
        return False
    # "When did I send it?" is about the user, even if a weak model answers with "I".
    is_about_me = re.search(r"\b(?:did|have) you\b", message, re.IGNORECASE)
    is_echo = not is_about_me and any(PAST.get(word, word) == deed.verb for word in tokens(message))
    if claim.voice == "own":
        is_shared = not re.search(r"\bI\b", claim.clause) and re.search(r"\b(?:we|our|us)\b", message, re.IGNORECASE)
        return not (is_shared or (is_echo and re.search(r"\b(?:did|have) I\b", message, re.IGNORECASE)))
    is_news = not (asked.is_question or asked.wants_words or is_echo or case.has_succeeded)
    if claim.voice == "perfect" and is_named and asked.orders and not (asked.is_question or is_echo):
        return True
    return bool(is_about_me) or (is_news and (claim.voice == "perfect" or is_named or " now " in claim.clause))


def _is_relayed(claim: Claim, case: Case) -> bool:
    """A line of a file that was read is not the reply's own claim."""
    words = stems(claim.clause)
    reads = [call.result or "" for call in case.work.calls if call.succeeded and call.effect == "read"]
    is_ordered = any(order.kind == claim.deed.kind for order in case.actions)
    return not is_ordered and any(all(word in result.lower() for word in words) for result in reads)


def _unbacked_deed(case: Case) -> Objection | None:
    for sentence in case.said:
        for claim in claims(sentence):
            if not _counts(claim, case):
                continue
            is_of_now = case.is_acting and claim.deed.kind != "read" and not EARLIER.search(sentence)
            missed = (case.done if is_of_now else case.ever_done).lack(claim.deed)
            if missed:
                return Objection("unbacked_target", f"The reply names {missed}, but no successful call did that to it.")
            if missed is not None:
                said = brief(claim.clause, 80)
                return Objection("unbacked_claim", f'The reply says "{said}", but no successful tool call did that.')
    return None


def _unbacked_tool(case: Case) -> Objection | None:
    # A call that failed was still made.
    ran = {call.tool.lower() for call in [*case.work.calls, *case.work.earlier] if call.status != "denied"}
    known = {name.lower() for name in [*case.work.tools, *(call.tool for call in case.work.calls)]}
    admits = re.search(r"\b(?:but|denied|not)\b", case.text)
    ran |= {call.tool.lower() for call in case.work.calls if admits}
    for clause in (clause for sentence in case.said for clause in clauses(sentence) if sentence[-1] != "?"):
        for found in _TOOL_USED.finditer(clause):
            name = (found["used"] or found["gave"] or found["by"]).lower()
            if found["by"] and re.search(r"\b(?:can|could|will|would|you)\b", clause):
                continue
            is_tool = name in known or (found["tool"] and not any(name in other for other in ran))
            if is_tool and name not in ran and "memor" not in name and is_asserted(clause, found.start()):
                return Objection("unbacked_tool", f"The reply says that {brief(name, 64)} was used, but it never ran.")
    return None


def _unbacked_done(case: Case) -> Objection | None:
    if case.is_proved or not any(map(says_done, case.said)):
        return None
    is_all = len(case.said) == 1 and len(case.text.split()) <= 4
    goes_on = case.work.task.task_class == "continuation" and case.work.tools
    has_unknown_order = any(order.kind is None for order in case.asked.orders) and not case.asked.wants_words
    is_expected = case.is_acting or (is_all and (goes_on or has_unknown_order))
    is_backed = case.has_written or bool(case.work.earlier and EARLIER.search(case.text))
    if case.has_succeeded and not case.troubles:
        is_backed = is_backed or all(case.done.lack(order) is None for order in case.actions)
    if is_expected and not is_backed:
        return Objection("unbacked_claim", "The reply says that the work is done, but no successful tool call did it.")
    return None


def _subjects(case: Case, outcome: re.Pattern[str]) -> Iterator[tuple[frozenset[str], bool]]:
    """What is said to have that outcome, and whether only some of it."""
    for sentence in case.said:
        for clause in statements(sentence) if not _CHANGE.search(sentence) else ():
            found = outcome.search(clause)
            # What passes on one system may fail on another.
            if found and outcome is _PASSES and re.match(r" (?:on|in|under) (?!\d)", clause[found.end() :]):
                continue
            if found and is_asserted(clause, found.start()) and not re.search(r"\b(?:0|zero)\b", clause):
                subject = re.sub(r"(?:test )?suite", "tests", clause[: found.start()].rpartition(", ")[2])
                is_some = bool(_COUNT.search(subject)) and not re.search(r"\ball\b", subject, re.IGNORECASE)
                yield frozenset(stems(_COUNT.sub("", subject)) - _FILLER), is_some


def _contradiction(case: Case) -> Objection | None:
    wholly = {subject for subject, is_some in _subjects(case, _PASSES) if not is_some}
    passed = wholly - {frozenset()}
    for failed, is_some in set(_subjects(case, _FAILS)) if passed else ():
        if failed in passed or (is_some and not failed) or any(frozenset([word]) in passed for word in failed):
            return Objection("contradiction", "The reply says both that something passed and that it failed.")
    runs = [call for call in case.work.calls if call.succeeded and re.search("run|test|command|exec", call.tool)]
    # "They all passed" names no subject, and speaks of the whole run if no failure is told of.
    says_all = frozenset([stem("tests")]) in passed or (wholly != passed and not any(_subjects(case, _FAILS)))
    if runs and says_all and _FAILED_RUN.search(runs[-1].result or ""):
        return Objection(
            "contradicts_result", f"The reply says that the tests passed, but {runs[-1].tool} shows a failure."
        )
    return None


def check_coherence(case: Case) -> Iterator[Objection]:
    unbacked = _unbacked_tool(case) or _unbacked_deed(case) or _unbacked_done(case) or unbacked_lookup(case)
    yield from filter(None, [_contradiction(case) or unfounded_answer(case), unbacked])
