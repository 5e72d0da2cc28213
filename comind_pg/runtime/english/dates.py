"""Turns "yesterday" into a date, as the speaker's own calendar had it."""

import re
from datetime import date, timedelta

from dateutil.relativedelta import relativedelta

from comind_pg.runtime.english.words import NUMBER_WORDS
from comind_pg.types.trace import Note

_WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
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


def _shifted(today: date, count: int, unit: str) -> str:
    day = today + relativedelta(
        days=count * {"day": 1, "week": 7}.get(unit, 0), months=count * {"month": 1, "year": 12}.get(unit, 0)
    )
    monday = day - timedelta(days=day.weekday())
    return {"day": f"on {day}", "week": f"in the week of {monday}", "month": f"in {day:%Y-%m}"}.get(
        unit, f"in {day.year}"
    )


def _absolute(match: re.Match[str], today: date) -> str:
    part = {name: value.lower() for name, value in match.groupdict().items() if value}
    if "day" in part:
        return _shifted(today, _DAYS_AWAY[part["day"]], "day")
    for name, sign in (("back", -1), ("ahead", 1)):
        if count := part.get(name):
            number = int(count) if count.isdigit() else NUMBER_WORDS.index(count) if count in NUMBER_WORDS else 1
            return _shifted(today, sign * number, part[f"{name}_unit"])
    side = {"last": -1, "this": 0, "next": 1}[part["side"]]
    if part["period"] not in _WEEKDAYS:
        return _shifted(today, side, part["period"])
    ahead = (_WEEKDAYS.index(part["period"]) - today.weekday()) % 7
    return _shifted(today, ahead - 7 if side < 0 else ahead or 7 * side, "day")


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
