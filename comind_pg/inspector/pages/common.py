"""What the pages share."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from comind_pg import Mind

# A request's parameters, without those that were left blank.
Given = Mapping[str, str]
Values = dict[str, Any]
Page = Callable[[Mind, Given], Values]

ROWS = 25
_MOST_SUGGESTIONS = 500


class _Row(Protocol):
    @property
    def id(self) -> str: ...


def next_cursor(found: Sequence[_Row]) -> str | None:
    """Where the next page starts, if there is one. Ask for `ROWS + 1` rows."""
    return found[ROWS - 1].id if len(found) > ROWS else None


def suggested_contexts(mind: Mind) -> list[str]:
    """For a field's list of completions. Any other context can be typed, or found on the page of users."""
    return mind.contexts()[:_MOST_SUGGESTIONS]


def end_of_day(day: str | None) -> str | None:
    return f"{day}T23:59:59.999999Z" if day else None
