"""Turns "yesterday" into a date, as the speaker's own calendar had it.

dateutil does the arithmetic but reads no such phrase, and dateparser's search takes "we", "may" and "sat" for dates.
"""

import re
from datetime import date, timedelta

from dateutil.relativedelta import FR, MO, SA, SU, TH, TU, WE, relativedelta

from comind_pg.runtime.english.words import NUMBER_WORDS
from comind_pg.types.trace import Note

_WEEKDAYS = {"monday": MO, "tuesday": TU, "wednesday": WE, "thursday": TH, "friday": FR, "saturday": SA, "sunday": SU}
_DAYS_AWAY = {
    "the day before yesterday": -2,
    "the day after tomorrow": 2,
    "yesterday": -1,
    "last night": -1,
    "today": 0,
    "tonight": 0,
    "this morning": 0,
    "this afternoon": 0,
    "this evening": 0,
    "tomorrow": 1,
}
_COUNT = rf"\d{{1,3}}|an?|{'|'.join(NUMBER_WORDS)}"
_UNIT = "day|week|month|year"
RELATIVE = re.compile(
    rf"\b(?:(?P<day>{'|'.join(_DAYS_AWAY)})"
    rf"|(?P<back>{_COUNT}) (?P<back_unit>{_UNIT})s? ago"
    rf"|in (?P<ahead>{_COUNT}) (?P<ahead_unit>{_UNIT})s?(?:' time| from now)"
    rf"|(?<!the )(?P<side>last|next|this) (?P<period>week|month|year|{'|'.join(_WEEKDAYS)}))\b(?!['’]s)",
    re.IGNORECASE | re.ASCII,
)


def local_date(note: Note) -> date:
    return (note.at + timedelta(seconds=note.utc_offset)).date()


def _shifted(today: date, *, count: int, unit: str) -> str:
    if unit == "day":
        return f"on {today + relativedelta(days=count)}"
    if unit == "week":
        return f"in the week of {today + relativedelta(weeks=count, weekday=MO(-1))}"
    if unit == "month":
        return f"in {today + relativedelta(months=count):%Y-%m}"
    return f"in {(today + relativedelta(years=count)).year}"


def _number(count: str) -> int:
    if count in ("a", "an"):
        return 1
    if count in NUMBER_WORDS:
        return NUMBER_WORDS.index(count)
    return int(count)


def _absolute(match: re.Match[str], today: date) -> str:
    part = {name: value.lower() for name, value in match.groupdict().items() if value}
    if "day" in part:
        return _shifted(today, count=_DAYS_AWAY[part["day"]], unit="day")
    if "back" in part:
        return _shifted(today, count=-_number(part["back"]), unit=part["back_unit"])
    if "ahead" in part:
        return _shifted(today, count=_number(part["ahead"]), unit=part["ahead_unit"])
    side = {"last": -1, "this": 0, "next": 1}[part["side"]]
    if part["period"] not in _WEEKDAYS:
        return _shifted(today, count=side, unit=part["period"])
    # The search starts a day away, since on a Friday only "this Friday" is today.
    nearest = _WEEKDAYS[part["period"]](-1 if side < 0 else 1)
    return f"on {today + relativedelta(days=side, weekday=nearest)}"


def with_absolute_dates(text: str, sources: list[Note]) -> str:
    """Each phrase counts from the source that has it, or else from the latest."""

    def replace(match: re.Match[str]) -> str:
        # With a capital in mid-sentence it is a name, as in "USA Today".
        if match[0][0].isupper() and re.search(r"[^.!?:\s]\s*$", text[: match.start()]):
            return match[0]
        saying = [source for source in sources if match[0].lower() in source.text.lower()]
        try:
            absolute = _absolute(match, local_date(max(saying or sources, key=lambda source: source.at)))
        except (ValueError, OverflowError):
            return match[0]
        if re.search(r"\b(?:by|until|since|from|before|after|for|of) $", text[: match.start()], re.IGNORECASE):
            return absolute.split(" ", 1)[1]
        return absolute.capitalize() if match[0][0].isupper() else absolute

    return RELATIVE.sub(replace, text)
