"""The output check: is there an answer, and is it one that a person can be shown?"""

import re
from collections.abc import Iterator

from comind_pg.runtime.english.prose import MOST_READ_CHARACTERS, brief, phrase
from comind_pg.runtime.verification.case import Case
from comind_pg.runtime.verification.receipts import Objection

_ACKNOWLEDGEMENT = re.compile(
    r"(?:(?:ok|okay|k|sure(?: thing)?|alright|all right|(?:duly )?noted|understood|acknowledged|got it|i see|done"
    r"|i understand|will do|on it|certainly|of course|absolutely|no problem|sounds good|let me check"
    r"|i (?:will|can) (?:do|help with) (?:that|it|so))\b\W*){1,4}",
    re.IGNORECASE,
)
_LEAK = re.compile(
    r"""\A[\s\[]{0,9}\{\s{0,9}["']"""
    r"|</?(?:tool_(?:call|response|result|use)s?|function(?:_calls?)?|think)[>=]"
    r"|<[|｜][\w▁]{1,40}[|｜]>|\[/?(?:INST|TOOL_CALLS)\]"
    r"|^## (?:Request|Steps so far|Working memory|Recalled memories|Recent conversation) ?$"
    r"|\[m\d{1,4}\] \d{4}-\d\d-\d\d (?:said|noted|[A-Z]{4})|Lines that start with an id in brackets",
    re.MULTILINE,
)
_ASKS_FOR_FORMAT = phrase(r"json|xml|chatml|(?:chat|prompt) (?:template|format)s?|special tokens?|\w+ tags?|headings?")
_AT_LENGTH = phrase(r"essay|article|report|story|letter|in (?:\w+ )?(?:detail|depth)|detailed|step[ -]by[ -]step")
_LEAST_WORDS_AT_LENGTH = 6


def _leak(case: Case) -> str | None:
    message, response = case.work.message[:MOST_READ_CHARACTERS], case.work.response
    written_call = re.match(r"\W{0,9}(\w{1,64})\(", response)
    if written_call and written_call[1] in case.work.tools and written_call[1] not in message:
        return written_call[1]
    found = _LEAK.search(response)
    is_wanted = not found or found[0].strip("<>/: ") in message or _ASKS_FOR_FORMAT.search(message)
    return None if is_wanted or not found else found[0]


def _is_too_short(case: Case) -> bool:
    wanted = any(order.verb in ("write", "explain") and _AT_LENGTH.search(order.words) for order in case.asked.orders)
    # A script with no spaces says more in fewer "words".
    return wanted and case.work.response.isascii() and len(case.work.response.split()) < _LEAST_WORDS_AT_LENGTH


def check_output(case: Case) -> Iterator[Objection]:
    if case.work.is_structured:
        return
    if not re.search(r"[^\s.…\u200b\ufeff\ufffd]", case.work.response):
        yield Objection("empty", "The reply is empty.")
    elif leak := _leak(case):
        yield Objection("leaked_format", f"The reply shows internal format ({brief(leak, 40)}) in place of words.")
    elif case.has_written or case.is_proved:
        return
    elif _ACKNOWLEDGEMENT.fullmatch(case.text) and case.is_short:
        is_dictated = re.search(rf"\b{re.escape(case.text.rstrip('.!'))}\b", case.work.message, re.IGNORECASE)
        if case.asked.wants_words and not is_dictated:
            yield Objection("bare_acknowledgement", "The reply only acknowledges a request that wanted more.")
    elif _is_too_short(case):
        yield Objection("too_short", "The reply is too short for what was asked.")
