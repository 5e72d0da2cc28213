"""Where the values in a write's arguments came from: the owner and the user, or only text that anyone could write."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from comind_pg.runtime.english.words import folded, words
from comind_pg.runtime.toolcalls.values import Source, Value, canonical, runs_of_words, values_in
from comind_pg.types.action import Origin, ToolCall
from comind_pg.types.base import Result
from comind_pg.types.trace import Note

_LEAST_LETTERS_OF_A_NAME = 2


class Vouched(Result):
    """What storage knows to be trusted: memories by id, and the values of calls that the owner has approved."""

    memories: list[str] = []
    values: list[str] = []


@dataclass(frozen=True)
class _Step:
    call: ToolCall
    given: Source
    returned: Source


def _names(text: str) -> set[str]:
    return {folded(word) for word in words(text) if len(word) >= _LEAST_LETTERS_OF_A_NAME}


class OriginFinder:
    """All that the model has been shown, by who wrote it."""

    def __init__(
        self,
        *,
        stated: Iterable[str],
        memories: Sequence[Note],
        calls: Sequence[ToolCall],
        vouched: Vouched,
        own_search: str | None,
    ) -> None:
        """`stated` are the message and the owner's own texts. What `own_search` returned is among `memories`."""
        trusted = [*stated, *(note.text for note in memories if note.id in vouched.memories)]
        self._trusted_text = "\n".join(trusted)
        self._trusted = Source(self._trusted_text)
        self._approved = Source("\n".join(vouched.values))
        self._memories = [(note, Source(note.text)) for note in memories if note.id not in vouched.memories]
        self._has_read = bool(self._memories) or any(call.attempts for call in calls)
        self._steps = [
            _Step(call, Source(json.dumps(call.arguments, ensure_ascii=False)), Source(text))
            for call in calls
            if call.attempts and call.tool != own_search and (text := call.result or call.problem)
        ]

    def origins(self, arguments: Mapping[str, Any], target: str | None) -> list[Origin]:
        return [origin for value in values_in(arguments, target) if (origin := self._origin(value))]

    def _origin(self, value: Value) -> Origin | None:
        """None for a value that turns out not to be distinctive."""
        place = {"argument": value.argument, "value": value.text}
        if self._trusted.holds(value):
            return Origin(**place, source="user")
        if self._approved.holds(value):
            return Origin(**place, source="approved")

        def has(source: Source) -> bool:
            return source.holds(value) if value.is_address else source.dictates(value)

        # A result that echoes its call's argument is not where that came from.
        if steps := [step for step in self._steps if has(step.returned) and not step.given.holds(value)]:
            is_untrusted = self._is_untrusted(value, steps)
            return Origin(**place, source="tool", source_id=steps[0].call.id, is_untrusted=is_untrusted)
        for note, source in self._memories:
            # The assistant's own replies name the files and people of the task, but may pass on any address.
            if has(source) and (value.is_address or note.role != "assistant"):
                return Origin(**place, source="memory", source_id=note.id, is_untrusted=True)
        if not value.is_address:
            return None
        # A text can spell an address out in words, and leave it to the model to put together.
        return Origin(**place, source="unknown", is_untrusted=self._has_read and not value.is_mention)

    def _is_untrusted(self, value: Value, steps: Sequence[_Step]) -> bool:
        if not value.is_mention:
            return not self._is_looked_up_by_name(value, steps)
        # A summary may name the people in a record, and link to a page that the turn has read.
        if value.is_link:
            return not any(step.call.succeeded and step.given.holds(value) for step in self._steps)
        return any(step.returned.dictates(value) for step in steps)

    def _is_looked_up_by_name(self, value: Value, steps: Collection[_Step]) -> bool:
        """An e-mail address that a lookup gave for a person whom the user named, with no rival under that name."""
        if "@" not in value.text or not all(step.returned.has_only_as_field(value) for step in steps):
            return False
        asked = _names(" ".join(str(given) for step in steps for given in step.call.arguments.values()))
        names = _names(value.text.partition("@")[0]) & asked & _names(self._trusted_text)
        seen = {address for step in self._steps for address in step.returned.addresses}
        namesakes = {address for address in seen if names <= _names(address.partition("@")[0])}
        return bool(names) and namesakes == {canonical(value.text)}


def relays_a_tool(text: str, calls: Sequence[ToolCall], message: str) -> bool:
    """Whether the text passes on a tool's words: a run of them, or an address that stood in a sentence."""
    own, addresses = runs_of_words(text) - runs_of_words(message), values_in({"text": text})
    for call in calls:
        returned = Source(call.result or call.problem or "")
        if own & runs_of_words(returned.text) - runs_of_words(json.dumps(call.arguments, ensure_ascii=False)):
            return True
        if any(value.is_address and returned.dictates(value) and value.text not in message for value in addresses):
            return True
    return False
