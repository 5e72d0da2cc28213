"""What the pages share."""

from collections.abc import Callable, Mapping
from typing import Any

from comind_pg import Mind

# A request's parameters, without those that were left blank.
Given = Mapping[str, str]
Values = dict[str, Any]
Page = Callable[[Mind, Given], Values]

ROWS = 25
_MOST_SUGGESTIONS = 500


def suggested_contexts(mind: Mind) -> list[str]:
    """For a field's list of completions. Any other context can be typed, or found on the page of users."""
    return mind.contexts()[:_MOST_SUGGESTIONS]


def end_of_day(day: str | None) -> str | None:
    return f"{day}T23:59:59.999999Z" if day else None
