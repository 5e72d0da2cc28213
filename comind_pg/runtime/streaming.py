"""The text of an answer as its reader gets it: early, masked, and taken back if it does not stand."""

import re
from collections.abc import Collection
from contextlib import suppress

from pydantic_core import from_json

from comind_pg.effects import Plan, Publish
from comind_pg.runtime.prompt.citations import without_citations
from comind_pg.secrets import StreamMasker
from comind_pg.types.trace import TurnEvent

_THINKING = re.compile(r"\s*<think>.*?(?:</think>|\Z)", re.DOTALL)
_FENCE = re.compile(r"\A```(?:json)?\s*")
_START_OF_CITATION = re.compile(r"\[(?:[ms]\d*)?\Z")
_LONGEST_CITATION = 8


def _said_so_far(raw: str, *, is_form: bool) -> str:
    """The part of an unfinished reply that is for the user: in a form, its `response`, unless it calls a tool."""
    thinking = _THINKING.match(raw)
    text = raw[thinking.end() if thinking else 0 :].lstrip()
    if "<think>".startswith(text):
        return ""
    if not is_form or text[0] not in "{[`<":
        return text
    with suppress(ValueError):
        fields = from_json(_FENCE.sub("", text), allow_partial="trailing-strings")
        if isinstance(fields, dict) and not fields.get("tool") and isinstance(said := fields.get("response"), str):
            return said.lstrip()
    return ""


class Draft:
    """One request's reply, as it arrives."""

    def __init__(self, labels: Collection[str], *, is_form: bool) -> None:
        self._labels, self._is_form = labels, is_form
        self._raw = self._read = self._masked = self._given = ""
        self._masker = StreamMasker()

    def feed(self, piece: str) -> str:
        """The further text that can be shown."""
        self._raw += piece
        said = _said_so_far(self._raw, is_form=self._is_form)
        if not said.startswith(self._read):
            return ""
        further, self._read = self._masker.feed(said[len(self._read) :]), said
        if not further:
            return ""
        self._masked += further
        # White space waits too, since a citation takes the space before it, and the answer ends with none.
        unfinished = _START_OF_CITATION.search(self._masked, max(len(self._masked) - _LONGEST_CITATION, 0))
        ready = without_citations(self._masked[: unfinished and unfinished.start()], self._labels).rstrip()
        given, self._given = self._given, ready
        return ready[len(given) :]


class AnswerStream:
    """What the reader has been shown. With no reader it does nothing."""

    def __init__(self, *, has_reader: bool) -> None:
        self.has_reader = has_reader
        self._shown = ""

    def add(self, text: str) -> Plan[None]:
        if text and self.has_reader:
            self._shown += text
            yield from Publish(TurnEvent(type="text", text=text))

    def take_back(self, reason: str) -> Plan[None]:
        if self._shown:
            self._shown = ""
            yield from Publish(TurnEvent(type="revised", reason=reason))

    def settle(self, answer: str, reason: str | None = None) -> Plan[None]:
        """Brings what was shown to exactly this answer."""
        if not answer.startswith(self._shown):
            yield from self.take_back(reason or "The finished reply reads differently.")
        yield from self.add(answer[len(self._shown) :])
