"""What the receipts show: which calls went wrong for good, and whether a deed was done."""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from comind_pg.runtime.english.deeds import Ability, Deed, tokens
from comind_pg.runtime.english.prose import MOST_READ_CHARACTERS, brief, phrase, targets
from comind_pg.text import is_typo
from comind_pg.types.action import ToolCall


class Objection(NamedTuple):
    code: str
    reason: str


_TROUBLES = {
    "denied": Objection("denied", "was denied"),
    "invalid": Objection("invalid_call", "was not a valid call"),
    "empty": Objection("empty_result", "gave no result"),
    "failed": Objection("call_failed", "failed"),
    "unknown": Objection("unknown_outcome", "was cut off, and may or may not have taken effect"),
    "running": Objection("unknown_outcome", "was cut off, and may or may not have taken effect"),
    "awaiting": Objection("not_approved", "still needs approval"),
    "approved": Objection("not_run", "was approved, but never ran"),
}
_MOST_WORDS_OF_A_NAME = 6
_NUMBERED = re.compile(r"\b([a-z]+?)s? #?\d+(?:(?:, |,? and )(?:\1 )?#?\d+){1,20}\b", re.IGNORECASE)
_SECOND_CHOICE = phrase(r"(?:or|otherwise|failing that|if not),? (?P<choice>(?:[^.;\n]|\.(?=\w)){1,200})")


def is_unknown(call: ToolCall) -> bool:
    return call.status in ("unknown", "running")


def label(call: ToolCall) -> str:
    return brief(call.tool, 64) + (f" ({brief(_target(call), 60)})" if call.arguments else "")


def trouble(call: ToolCall) -> Objection:
    code, what = _TROUBLES[call.status]
    return Objection(code, f"{label(call)} {what}{f': {brief(call.problem)}' if call.problem else ''}.")


def _target(call: ToolCall) -> str:
    return str(next(iter(call.arguments.values()), ""))


def _stands_in(value: str, failed: str, message: str, *, is_recipient: bool) -> bool:
    """Whether an argument that worked takes the place of one that failed, and is not just another errand."""
    old, new, named = (set(tokens(each.partition("@")[0])) for each in (failed, value, message.replace("@", " ")))
    choices = (set(tokens(found["choice"])) for found in _SECOND_CHOICE.finditer(message))
    if new - old and any(new - old <= choice for choice in choices):
        return True
    if "@" in failed:
        is_same_person = old == new or bool(new & named and not old & named)
        is_other_errand = failed in message and value in message
        return is_same_person and not is_other_errand and (targets(failed) != [failed] or is_typo(failed, value))
    # A path is whole already, so a longer one is another.
    if old <= new and not targets(failed) and "/" not in value:
        return True
    # Another room or name will do, unless the user asked for both. Another recipient will do only for a guess.
    return bool(new & named and not old & named) if is_recipient else not (old <= named and new <= named)


def _recovers(success: ToolCall, call: ToolCall, message: str) -> bool:
    """Whether a later success makes up for a call that went wrong."""
    if call.status == "denied":
        return call.effect is None
    if call.effect in (None, "read") or (call.status == "invalid" and success.tool == call.tool):
        return True
    is_final = call.effect == "destructive" or Ability.of(call.tool, "").kind == "send"
    for place, (name, failed) in enumerate(call.arguments.items()):
        value = str(success.arguments.get(name, failed))
        is_changed = value != str(failed) and len(str(failed).split()) <= _MOST_WORDS_OF_A_NAME
        if is_changed and not _stands_in(value, str(failed), message, is_recipient=is_final and place == 0):
            return False
    return success.tool == call.tool


def unrecovered(calls: Sequence[ToolCall], message: str, is_proved: bool) -> list[ToolCall]:
    """`is_proved`: the owner's criteria are all met, so the way there does not matter."""
    message = message[:MOST_READ_CHARACTERS]

    def is_forgiven(place: int, call: ToolCall) -> bool:
        # A lookup that the user did not name was a side trip, if something else has worked.
        is_side_trip = call.effect == "read" and call.status != "denied" and _target(call) not in message
        others = calls if is_side_trip else calls[place + 1 :]
        return is_proved or any(other.succeeded and _recovers(other, call, message) for other in others)

    return [
        call for place, call in enumerate(calls) if is_unknown(call) or not (call.succeeded or is_forgiven(place, call))
    ]


def missed_target(deed: Deed, calls: Sequence[ToolCall]) -> str | None:
    """An address, a file or a number that the deed names, and that none of these calls had."""
    had = {word for call in calls for word in _searchable(call)}
    named = targets(deed.object)
    # Of "tickets 7 and 8": if one number was a call's whole argument, the others should appear too.
    if listed := _NUMBERED.search(deed.object):
        numbers = re.findall(r"\d+", listed[0])
        if {str(value) for call in calls for value in call.arguments.values()}.intersection(numbers):
            named += numbers
    return next((target for target in named if target.lower() not in had), None)


def _searchable(call: ToolCall) -> set[str]:
    text = re.sub(r"\\[nrt]", " ", json.dumps(call.arguments, ensure_ascii=False, default=str))
    text = f"{text[:20_000]} {text[-2000:]} {(call.result or '')[:20_000]}".lower()
    return {*targets(text), *re.findall(r"[a-z]+|\d+", text)}
