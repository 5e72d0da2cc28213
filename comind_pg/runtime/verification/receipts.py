"""What the receipts show: which calls went wrong for good, and whether a deed was done."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from comind_pg.runtime.english.deeds import Ability, Deed, tokens
from comind_pg.runtime.english.prose import brief, phrase, targets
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
_NAMES = re.compile(r"\b[A-Z][a-z]+(?:, [A-Z][a-z]+){0,10},? and (?:to )?[A-Z][a-z]+\b")
_NUMBERED = re.compile(r"\b([a-z]+?)s? #?\d+(?:(?:, |,? and )(?:\1 )?#?\d+){1,20}\b", re.IGNORECASE)
_SECOND_CHOICE = phrase(r"(?:or|otherwise|failing that|if not),? (?P<choice>(?:[^.;\n]|\.(?=\w)){1,200})")


def is_unknown(call: ToolCall) -> bool:
    return call.status in ("unknown", "running")


def label(call: ToolCall) -> str:
    target = next(iter(call.arguments.values()), None)
    return brief(call.tool, 64) + ("" if target is None else f" ({brief(str(target), 60)})")


def trouble(call: ToolCall) -> Objection:
    code, what = _TROUBLES[call.status]
    return Objection(code, f"{label(call)} {what}{f': {brief(call.problem)}' if call.problem else ''}.")


def _corrects(address: str, failed: str, message: str) -> bool:
    """The failed address was a slip for this one, and not somebody else's."""
    if "@" not in failed or targets(address) != [address] or (failed in message and address in message):
        return False
    old, new = (set(tokens(each.partition("@")[0])) for each in (failed, address))
    named = set(tokens(message))
    is_same_person = old == new or bool(new & named and not old & named)
    return is_same_person and (targets(failed) != [failed] or is_typo(failed, address))


def _stands_in(success: ToolCall, call: ToolCall, message: str) -> bool:
    """The same write, to a target that corrects or spells out the failed one, or is the request's second choice."""
    name, failed = next(iter(call.arguments.items()))
    if call.status != "failed" or success.arguments | {name: failed} != call.arguments:
        return False
    target = str(success.arguments.get(name, ""))
    if _corrects(target, str(failed), message[:8000]):
        return True
    old, new = set(tokens(str(failed))), set(tokens(target))
    # A path or an address is whole already, so a longer one is another.
    if old and old < new:
        return not targets(str(failed)) and "/" not in target
    choices = (set(tokens(found["choice"])) for found in _SECOND_CHOICE.finditer(message[:8000]))
    return bool(new - old) and any(new - old <= choice for choice in choices)


def _recovers(success: ToolCall, call: ToolCall, message: str) -> bool:
    if call.effect is None:
        return True
    if call.status == "invalid":
        return success.tool == call.tool
    if call.status == "denied":
        return False
    if call.effect == "read":
        return success.effect == "read"
    target = list(call.arguments.items())[:1]
    is_same = all(success.arguments.get(name) == value for name, value in target)
    return success.tool == call.tool and (is_same or _stands_in(success, call, message))


def unrecovered(calls: Sequence[ToolCall], message: str, is_proved: bool) -> list[ToolCall]:
    """`is_proved`: the owner's criteria are all met, so the way there does not matter."""
    return [
        call
        for place, call in enumerate(calls)
        if is_unknown(call)
        or not (
            call.succeeded or is_proved or any(c.succeeded and _recovers(c, call, message) for c in calls[place + 1 :])
        )
    ]


class Successes:
    """Successful calls, as evidence of deeds."""

    def __init__(self, calls: Sequence[ToolCall], tools: Mapping[str, str]) -> None:
        self._calls = [
            (call, Ability.of(call.tool, tools.get(call.tool, "")), _searchable(call))
            for call in calls
            if call.succeeded
        ]
        self._offered = [Ability.of(name, description) for name, description in tools.items()]

    def _fitting(self, deed: Deed) -> list[set[str]]:
        # A tool that is made for the deed leaves no benefit of the doubt to one that is made for another.
        has_own_tool = any(tool.kind == deed.kind and tool.is_about(deed) for tool in self._offered)
        return [
            mentioned
            for call, tool, mentioned in self._calls
            if deed.kind in ("read", None)
            or (
                (call.effect != "read" or tool.kind == deed.kind or (deed.kind == "run" and tool.is_about(deed)))
                and tool.could_do(deed)
                and (not has_own_tool or tool.is_about(deed) or not tool.things or tool.kind in (None, "run"))
            )
        ]

    def lack(self, deed: Deed) -> str | None:
        """None if the deed was done. Otherwise the target that it missed, or "" if nothing like it was done."""
        if not (fitting := self._fitting(deed)):
            return ""
        named = targets(deed.object)
        missed = [target for target in named if not any(target.lower() in words for words in fitting)]
        if deed.kind not in ("write", "delete", "read") and (len(missed) < len(named) or deed.kind == "send"):
            # What is copied or sent may have been read by another call.
            missed = [t for t in missed if "@" in t or not any(t.lower() in words for *_, words in self._calls)]
        if deed.kind == "send" and (names := _NAMES.search(deed.object)):
            # An address need not hold its owner's name. But if one does, the others should.
            people = re.findall(r"[A-Z][a-z]+", names[0])
            absent = [name for name in people if not any(name.lower() in words for words in fitting)]
            missed += absent if len(fitting) < len(people) and absent != people else []
        missed += self._missed_numbers(deed, fitting)
        return missed[0] if missed else None

    def _missed_numbers(self, deed: Deed, fitting: Sequence[set[str]]) -> list[str]:
        """Of "tickets 7 and 8": if one number was a call's whole argument, the others should appear too."""
        listed = _NUMBERED.search(deed.object)
        numbers = re.findall(r"\d+", listed[0]) if listed else []
        passed = {str(v) for call, _, words in self._calls if words in fitting for v in call.arguments.values()}
        absent = [number for number in numbers if not any(number in words for words in fitting)]
        return absent if passed.intersection(numbers) else []


def _searchable(call: ToolCall) -> set[str]:
    text = re.sub(r"\\[nrt]", " ", json.dumps(call.arguments, ensure_ascii=False, default=str))
    text = f"{text[:20_000]} {text[-2000:]} {(call.result or '')[:20_000]}".lower()
    return {*targets(text), *re.findall(r"[a-z]+|\d+", text)}
