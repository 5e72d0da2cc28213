"""Turns "yesterday" into a date, as the speaker's own calendar had it. SQL finds the phrases, as it does for recall."""

import re
from collections.abc import Callable, Sequence
from datetime import date, timedelta
from typing import Literal

from comind_pg.effects import Plan
from comind_pg.types.base import Result
from comind_pg.types.trace import Note


class RelativeDate(Result):
    """A phrase in a text, in lower case, and the period that it names."""

    start: int
    phrase: str
    unit: Literal["day", "week", "month", "year"]
    first_day: date

    @property
    def end(self) -> int:
        return self.start + len(self.phrase)

    @property
    def absolute(self) -> str:
        day = self.first_day.isoformat()
        spellings = {"day": f"on {day}", "week": f"in the week of {day}", "month": f"in {day[:7]}"}
        return spellings.get(self.unit, f"in {self.first_day.year}")


# Gives the relative dates of each text, counted from the day that comes with it.
DateReader = Callable[[Sequence[tuple[str, date]]], Plan[list[list[RelativeDate]]]]


def local_date(note: Note) -> date:
    return (note.at + timedelta(seconds=note.utc_offset)).date()


def replaced(text: str, dates: Sequence[RelativeDate], wording: Callable[[RelativeDate], str]) -> str:
    for found in reversed(dates):
        text = text[: found.start] + wording(found) + text[found.end :]
    return text


def _in_its_place(found: RelativeDate, text: str) -> str:
    before, written, after = text[: found.start], text[found.start : found.end], text[found.end :]
    # With a capital in mid-sentence it is a name, as in "USA Today".
    is_name = written[0].isupper() and re.search(r"[^.!?:\s]\s*$", before)
    if is_name or after.startswith(("'s", "’s")):
        return written
    if re.search(r"\b(?:by|until|since|from|before|after|for|of) $", before, re.IGNORECASE):
        return found.absolute.split(" ", 1)[1]
    return found.absolute.capitalize() if written[0].isupper() else found.absolute


def with_dates(text: str, dates: Sequence[RelativeDate]) -> str:
    return replaced(text, dates, lambda found: _in_its_place(found, text))


def with_absolute_dates(text: str, sources: Sequence[Note], read_dates: DateReader) -> Plan[str]:
    """Each phrase counts from the source that has it, or else from the latest."""
    readings = yield from read_dates([(text, local_date(source)) for source in sources])
    counted: dict[int, RelativeDate] = {}
    newest_first = sorted(zip(sources, readings, strict=True), key=lambda pair: pair[0].at, reverse=True)
    for must_have_it in (True, False):
        for source, dates in newest_first:
            for found in dates:
                if not must_have_it or found.phrase in source.text.lower():
                    counted.setdefault(found.start, found)
    return with_dates(text, [counted[start] for start in sorted(counted)])
