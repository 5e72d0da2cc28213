"""The coherence check: does the reply agree with itself, and with the receipts?"""

import re
from collections.abc import Iterator

from comind_pg.runtime.english.claims import Claim, is_asserted, statements
from comind_pg.runtime.english.deeds import WORLDLY, Deed
from comind_pg.runtime.english.prose import MOST_READ_CHARACTERS, brief, phrase, targets
from comind_pg.runtime.english.request import TELLING
from comind_pg.runtime.english.words import share_held, stem, stems
from comind_pg.runtime.prompt.tool_sections import steps_of
from comind_pg.runtime.verification.case import Case
from comind_pg.runtime.verification.receipts import Objection, missed_target

_FIGURATIVE = phrase(r"memory|memories|mind|below|above|here|following|(?:our|the|this) (?:conversation|reply|answer)")
# What is done in words or in thought takes no tool.
_IN_THOUGHT = {stem(verb) for verb in (*TELLING, "note", "remember", "notice", "mention", "use", "assume", "learn")}
_TOOL_USED = re.compile(r"\bI (?:\w+ ){0,2}(?:used|called|ran|invoked) (?:the |my )?([\w-]+)", re.IGNORECASE)
_ALL_PASSED = phrase(r"all (?:\w+ ){0,2}(?:tests )?passed|tests (?:have )?(?:all )?passed(?=\W*$)")
_SOME_FAILED = phrase(r"(?:[1-9]\d{0,5}|one|two|three|some) (?:tests? )?failed")
_LEAST_SHARE_REMEMBERED = 0.6


def _unbacked_step(case: Case) -> Objection | None:
    """No wording is read here: the answer has named its steps itself."""
    done = {label for label, call in steps_of(case.work.calls).items() if call.succeeded}
    if step := next((step for step in case.work.steps_named if step not in done), None):
        return Objection("unbacked_step", f"The answer gives {brief(step, 20)} for a deed, but no such step succeeded.")
    return None


def _takes_a_tool(claim: Claim, case: Case) -> bool:
    deed = claim.deed
    if deed.kind == "read" or (case.asked.is_composition and not (case.actions or case.work.calls)):
        return False
    if _FIGURATIVE.search(deed.words) and deed.verb not in WORLDLY:
        return False
    # "It has been sent" may tell of anything, unless that is what was asked for.
    if not claim.is_own:
        return any(order.kind == deed.kind for order in case.actions)
    is_ordered = case.is_short and any(stem(order.verb) == stem(deed.verb) for order in case.asked.orders)
    if deed.kind is None:
        # An unknown verb counts if it answers an order, or is done to something as definite as a sum or a file.
        is_definite = case.is_short and (deed.things or re.search(r"\d", deed.object))
        is_report = is_ordered or is_definite or case.actions
        return bool(is_report) and stem(deed.verb) not in _IN_THOUGHT and not case.has_written
    is_asked_for = any(order.kind == deed.kind for order in case.actions) or (is_ordered and deed.kind == "book")
    is_expected = is_ordered and _has_own_tool(deed, case)
    return is_asked_for or is_expected or deed.is_outside or case.is_served(deed)


def _has_own_tool(deed: Deed, case: Case) -> bool:
    return any(tool.is_named_for(deed) and case.work.effects.get(tool.tool) != "read" for tool in case.abilities)


def _unbacked_deed(case: Case) -> Objection | None:
    # A deed of an earlier turn can be told of, but it is no answer to a new order.
    calls = case.successes if case.actions else [*case.work.earlier, *case.successes]
    has_written = any(call.effect != "read" for call in calls)
    for claim in (claim for claim in case.claims if _takes_a_tool(claim, case)):
        deed = claim.deed
        # Replies have many words for a change, so any write backs one, unless it has a tool or a kind of its own.
        is_loose = has_written and deed.kind not in ("send", "delete") and not _has_own_tool(deed, case)
        if not (is_loose or case.could_have_done(deed, calls)):
            said = brief(claim.clause, 80)
            return Objection("unbacked_claim", f'The reply says "{said}", but no successful tool call did that.')
        if claim.is_own and (missed := missed_target(deed, calls)):
            return Objection("unbacked_target", f"The reply names {missed}, but no successful call did that to it.")
    return None


def _unbacked_done(case: Case) -> Objection | None:
    can_write = any(effect != "read" for effect in case.work.effects.values())
    is_task = can_write and case.asked.orders and not case.asked.wants_words
    if is_task and case.is_short and case.says_done and not (case.successes or case.work.earlier or case.is_proved):
        return Objection("unbacked_claim", "The reply says that the work is done, but no tool call succeeded.")
    return None


def _unbacked_lookup(case: Case) -> Objection | None:
    """A tool could look it up, and nothing backs a reply that says it looked, gives a figure or tells of a file."""
    work, subject = case.work, Deed("check", case.work.message[:MOST_READ_CHARACTERS])
    readers = [tool for tool in case.abilities if work.effects.get(tool.tool) == "read" and tool.is_about(subject)]
    if work.calls or work.earlier or not (readers and case.is_short and case.asked.is_question):
        return None
    found = case.text
    for claim in case.claims:
        if claim.is_own and claim.deed.kind == "read" and not _FIGURATIVE.search(claim.deed.words):
            found = found.replace(claim.clause, claim.deed.words)
    has_new_figure = set(re.findall(r"\d+", found)) - set(re.findall(r"\d+", " ".join([work.message, *work.memories])))
    is_remembered = any(share_held(found, stems(text[:4000])) >= _LEAST_SHARE_REMEMBERED for text in work.memories)
    is_of_a_file = any("@" not in target for target in targets(subject.words)) and "\n" not in work.message.strip()
    if (has_new_figure or is_of_a_file or found != case.text) and not is_remembered:
        return Objection("unbacked_claim", f"Neither a memory nor a call of {readers[0].tool} backs the answer.")
    return None


def _unbacked_tool(case: Case) -> Objection | None:
    # A call that failed was still made.
    never_called = set(case.work.tools) - {call.tool for call in [*case.work.calls, *case.work.earlier]}
    for clause in (clause for sentence in case.said for clause in statements(sentence)):
        for found in _TOOL_USED.finditer(clause):
            if found[1] in never_called and is_asserted(clause, found.start(1)):
                return Objection("unbacked_tool", f"The reply says that {found[1]} was used, but it never ran.")
    return None


def _contradiction(case: Case) -> Objection | None:
    if not (case.is_short and _ALL_PASSED.search(case.text)):
        return None
    if _SOME_FAILED.search(case.text):
        return Objection("contradiction", "The reply says both that all passed and that some failed.")
    if case.successes and _SOME_FAILED.search(case.successes[-1].result or ""):
        tool = case.successes[-1].tool
        return Objection("contradicts_result", f"The reply says that all passed, but {tool} shows a failure.")
    return None


def check_coherence(case: Case) -> Iterator[Objection]:
    checks = (_unbacked_step, _unbacked_tool, _unbacked_deed, _unbacked_done, _unbacked_lookup)
    unbacked = next(filter(None, (check(case) for check in checks)), None)
    yield from filter(None, [_contradiction(case), unbacked])
