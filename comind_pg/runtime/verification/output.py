"""The output check: is there an answer, and is it one that a person can be shown?"""

import re
from collections.abc import Iterator

from comind_pg.runtime.english.deeds import tokens
from comind_pg.runtime.english.prose import brief, phrase
from comind_pg.runtime.prompt.tool_sections import NOTES
from comind_pg.runtime.verification.case import Case
from comind_pg.runtime.verification.receipts import Objection

_ACKNOWLEDGEMENT = re.compile(
    r"(?:(?:ok|okay|k|sure(?: thing)?|alright|all right|(?:duly )?noted|understood|acknowledged|got it|i see|done"
    r"|i understand|will do|on it|certainly|of course|absolutely|no problem|sounds good|roger(?: that)?|thanks"
    r"|thank you|(?:great|good) question|right away|happy to help|i (?:will|can) (?:do|help with) (?:that|it|so))"
    r"\b\W*){1,4}",
    re.IGNORECASE,
)
_LEAK = re.compile(
    r"""["'](?:tool_calls?|function_call|action_input|tool_name)["']\s{0,9}:"""
    r"""|\{\s{0,9}["'](?:action|tool|name|function)["']\s{0,9}:[^{}]{0,200}["'](?:arguments|args|parameters)["']"""
    r"""|\{\s{0,9}["'](?:action|tool)["']\s{0,9}:|\A\s{0,9}\{\s{0,9}"response"\s{0,9}:"""
    r"|</?(?:tool_(?:call|response|result|use)s?|function(?:_calls?)?|think(?:ing)?|(?:start|end)_of_turn)[>=]"
    r"|<[|｜][\w▁]{1,40}[|｜]>|\[/?(?:INST|TOOL_CALLS)\]|<</?SYS>>|^Action Input:|^Action: \w+_\w+$"
    r"|^## (?:Request|Steps so far|Working memory|Recalled memories|Recent conversation) ?$"
    r"|\[m\d{1,4}\] \d{4}-\d\d-\d\d (?:said|noted|[A-Z]{4})|Lines that start with an id in brackets",
    re.MULTILINE,
)
_ASKS_FOR_JSON = phrase(r"json|payload|schema")
_ASKS_FOR_FORMAT = phrase(
    r"chatml|(?:chat|prompt) (?:template|format)s?|special tokens?|(?:tool|function)[ _-]call\w*"
    r"|\w+ tags?|xml|headings?"
)
_WORD_COUNT = re.compile(r"\b(\d{2,5})[ -]words?\b", re.IGNORECASE)
_AT_LENGTH = phrase(r"essay|article|report|story|letter|in (?:\w+ )?(?:detail|depth)|detailed|step[ -]by[ -]step")
_IN_SENTENCES = phrase(r"explain|describe|summari[sz]e|compare|poem|haiku|paragraph|plan")
_IN_BRIEF = phrase(
    r"(?:one|two|three|single|a|few)[ -]words?|brief\w*|only|just|at most|under|up to|(?:more|fewer|less) than|max\w*"
    r"|within|title|name|yes or no"
)
_NOTES = f" {' '.join(tokens(' '.join(NOTES)))} "
_LEAST_ECHOED_WORDS = 5


def _leak(message: str, response: str) -> str | None:
    found = _LEAK.search(response)
    if not found or found[0].strip("<>/{\"': ") in message or _ASKS_FOR_FORMAT.search(message):
        return None
    return None if found[0].lstrip()[0] in "{\"'" and _ASKS_FOR_JSON.search(message) else found[0]


def _written_call(case: Case) -> str | None:
    found = re.match(r"\W{0,9}(\w{1,64})\(", case.work.response)
    return found[1] if found and found[1] in case.work.tools and found[1] not in case.work.message else None


def _echoes_a_note(case: Case) -> bool:
    """Each of its sentences is a piece of what the runtime tells a model."""
    is_echo = all(f" {' '.join(tokens(sentence))} " in _NOTES for sentence in case.said)
    return is_echo and len(case.text.split()) >= _LEAST_ECHOED_WORDS and case.text not in case.work.message


def _least_words(case: Case) -> int:
    wanted = " ".join(f"{order.verb} {order.words}" for order in case.asked.orders)
    if case.has_written or not case.asked.wants_words or _IN_BRIEF.search(wanted):
        return 0
    if count := _WORD_COUNT.search(wanted):
        return int(count[1]) // 4
    if case.asked.is_composition and _AT_LENGTH.search(wanted) and not re.search("translat|rewr|rephr", wanted):
        return 8
    return 6 if re.search(r"detail|depth|step.by", wanted) else 3 if _IN_SENTENCES.search(wanted) else 0


def is_acknowledgement(text: str) -> bool:
    return bool(_ACKNOWLEDGEMENT.fullmatch(text))


def check_output(case: Case) -> Iterator[Objection]:
    message, response = case.work.message, case.work.response
    is_null = response.strip() in ("null", "undefined", "{}", "[]", '""') and not case.asked.is_question
    if is_null or not re.search(r"[^\s.…\u200b\ufeff\ufffd]", response):
        yield Objection("empty", "The reply is empty.")
    elif leak := _leak(message[:8000], response) or _written_call(case):
        yield Objection(
            "leaked_format", f"The reply shows internal format ({brief(leak, 40)}) in place of plain words."
        )
    elif _echoes_a_note(case):
        yield Objection("leaked_format", "The reply only repeats an instruction, and does not answer the request.")
    elif is_acknowledgement(case.text) and len(response) < 100:
        is_dictated = re.search(rf"\b(?:say|with|word|just)\W+{re.escape(case.text.rstrip('.!'))}\b", message, re.I)
        wants_more = case.asked.wants_words or case.actions
        if wants_more and not (case.has_written or case.is_proved or is_dictated):
            yield Objection("bare_acknowledgement", "The reply only acknowledges a request that wanted more.")
    # A script with no spaces says more in fewer "words".
    elif response.isascii() and len(response.split()) < _least_words(case) and not case.is_proved:
        yield Objection("too_short", "The reply is too short for what was asked.")
