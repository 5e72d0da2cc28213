"""Read event times as people and programs write them, and refuse to guess.

dateutil parses them, behind the checks here, because alone it reads "March 5-7" as a day in 2007 and "GMT+2" as two
hours behind, and cannot read Unix time or 2024年1月31日.
"""

import re
import time
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from typing import Literal
from zoneinfo import ZoneInfo

from dateutil import parser

from comind_pg.errors import InvalidInputError
from comind_pg.importing.records import FileError, RowError, shown

DateOrder = Literal["dmy", "mdy", "ymd"]
"""How to read 01/02/03: the order of the day, the month and the year."""

_MAX_CHARS = 100
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Seconds, milliseconds, microseconds and nanoseconds, told apart by their number of digits.
_EPOCH_UNITS_A_SECOND = {9: 1, 10: 1, 12: 10**3, 13: 10**3, 16: 10**6, 19: 10**9}
_NUMBER = re.compile(r"\d+([.,]\d+)?(e\+?\d\d?)?", re.IGNORECASE)
_COMPACT = re.compile(r"(19|20)\d{6}(T?\d{4}(\d\d)?(Z|[+-][\d:]+)?)?")
_YEAR_FIRST = re.compile(r"(?<![\d:])(\d{4}) ?[./年-] ?(\d\d?) ?[./月-] ?(\d\d?)(?!\d)日?")
_NUMERIC_DATE = re.compile(r"(?<![\d:./-])(\d\d?) ?([./-]) ?(\d\d?) ?\2 ?(\d{4}|\d\d)(?![\d:])")
_MONTH_NAME = re.compile(r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.IGNORECASE)
# Any other short number may be an hour or the end of a range, which dateutil would take for the year.
_YEAR = re.compile(r"(?<!\d)\d{4}(?!\d)|\d[ /-][a-z]+[ /-]\d\d(?![\d:])", re.IGNORECASE)
_CLOCK = re.compile(r"\d:\d\d|\d ?[ap]\.? ?m", re.IGNORECASE)
_DOTTED_CLOCK = re.compile(r"(?<= )\d\d?\.\d\d(\.\d\d)?(?= |$)")
_RESPELLINGS = [
    # dateutil reads "GMT+2" the POSIX way, as two hours behind.
    (re.compile(r"\b(?:UTC|GMT) ?(?=[+-]\d)"), ""),
    (re.compile(r"([+-]\d\d:?\d\d) (?:\(.*\)|[A-Z]{3,5})$"), r"\1"),
    (re.compile(r"(?<![a-z])([ap])\. ?m\b\.?", re.IGNORECASE), r"\1m"),
]
# dateutil fills what is missing from a default, so a partial date reads differently with these two.
_DEFAULTS = (datetime(2000, 1, 1), datetime(2004, 12, 20))  # noqa: DTZ001


def find_zone(name: str) -> tzinfo:
    try:
        if re.fullmatch(r"[+-]\d\d:?\d\d", name):
            return timezone(datetime.strptime(name, "%z").utcoffset() or timedelta())
        if name.upper() == "UTC":
            return UTC
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise InvalidInputError(
            f"--timezone {name!r} is unknown. Use a name like Europe/Oslo or an offset like +02:00."
        ) from None


class TimeReader:
    """`all_times` gives the line and text of every time in the file. It is called once at most."""

    def __init__(
        self, *, zone: tzinfo, order: DateOrder | None, all_times: Callable[[], Iterable[tuple[int, str]]]
    ) -> None:
        self._zone = zone
        self._given_order = order
        self._file_order: DateOrder | None = None
        self._all_times = all_times
        self.has_local_times = False
        """Whether a time of day has named no zone."""

    def read(self, value: object, line: int) -> datetime:
        try:
            moment = self._parse(str(value), line)
            if moment.tzinfo is None:
                self.has_local_times |= bool(moment.hour or moment.minute or _CLOCK.search(str(value)))
                moment = moment.replace(tzinfo=self._zone)
            # Its offset says which day it was there. By way of UTC, a time out of range raises.
            return moment.astimezone(UTC).astimezone(timezone(moment.utcoffset() or timedelta()))
        except FileError:
            raise
        except (ValueError, ArithmeticError):
            order = f" in the order {self._given_order}" if self._given_order else ""
            raise RowError(
                f"{shown(value)} is not a whole, valid date{order}: write it like 2024-01-31 14:30"
            ) from None

    def _parse(self, written: str, line: int) -> datetime:
        if len(written) > _MAX_CHARS:
            raise ValueError(written)
        text = " ".join(unicodedata.normalize("NFKC", written).split())
        if _COMPACT.fullmatch(text):
            return datetime.fromisoformat(f"{text[:8]}T{text[8:].lstrip('T') or '00'}")
        if _NUMBER.fullmatch(text):
            return _from_epoch(Decimal(text.replace(",", "."))).astimezone(self._zone)

        if date := _YEAR_FIRST.search(text):
            day = "{}-{:0>2}-{:0>2}".format(*date.groups())
        elif date := _NUMERIC_DATE.search(text):
            day = self._iso_day(date, written=written, line=line)
        elif _MONTH_NAME.search(text) and _YEAR.search(text):
            return self._parse_freely(_with_colons(text), written)
        else:
            raise ValueError(text)

        # Checked alone, or dateutil would swap an impossible month with the day.
        datetime.fromisoformat(day)
        before = text[: date.start()]
        after = _with_colons(text[date.end() :])
        if re.search(r"\d", before + after) and not _CLOCK.search(f"{before} {after}"):
            raise ValueError(text)
        if not before and re.match(r"[T ]\d\d:|$", after):
            with suppress(ValueError):
                return datetime.fromisoformat(day + after)
        return self._parse_freely(f"{before} {day} {after.lstrip('.,T ')}", written)

    def _iso_day(self, date: re.Match[str], written: str, line: int) -> str:
        order = self._given_order or _evident_order(date)
        if order is None and _is_ambiguous(date):
            if self._file_order is None:
                self._file_order = _order_of_file(self._all_times(), line=line, ambiguous=written)
            order = self._file_order
        parts = dict(zip(order or "dmy", (date[1], date[3], date[4]), strict=True))
        year = parts["y"]
        if len(year) != 4:
            year = str(time.strptime(year, "%y").tm_year)
        return f"{year}-{parts['m']:0>2}-{parts['d']:0>2}"

    def _parse_freely(self, text: str, written: str) -> datetime:
        for pattern, replacement in _RESPELLINGS:
            text = pattern.sub(replacement, text)
        abbreviation = None

        def zone_of(name: str | None, offset: int | None) -> tzinfo | None:
            nonlocal abbreviation
            if name and offset != 0:
                abbreviation = name
                return self._zone
            if offset is None:
                return None
            return timezone(timedelta(seconds=offset))

        moment, other = (parser.parse(text, default=default, tzinfos=zone_of) for default in _DEFAULTS)
        if moment.date() != other.date():
            raise ValueError(text)
        # Many abbreviations name several zones, so only those of the chosen zone are understood.
        if abbreviation and moment.tzname() != abbreviation:
            raise RowError(f"{shown(written)} names the zone {abbreviation}: say where that is with --timezone")
        return moment


def _evident_order(date: re.Match[str]) -> DateOrder | None:
    """The order that a `_NUMERIC_DATE` shows by itself, with a number too large for a month."""
    first, second = int(date[1]), int(date[3])
    if second <= 12 < first <= 31:
        return "dmy"
    if first <= 12 < second <= 31:
        return "mdy"
    return None


def _is_ambiguous(date: re.Match[str]) -> bool:
    first, second = int(date[1]), int(date[3])
    return first != second and 1 <= first <= 12 and 1 <= second <= 12


def _order_of_file(times: Iterable[tuple[int, str]], line: int, ambiguous: str) -> DateOrder:
    """The one order that the file's other times show. Without one, the ambiguous value stops the import."""
    evidence: dict[DateOrder, str] = {}
    for other_line, text in times:
        date = _NUMERIC_DATE.search(unicodedata.normalize("NFKC", text))
        if date and (order := _evident_order(date)):
            evidence.setdefault(order, f"line {other_line} has {shown(text)}")
    if len(evidence) == 1:
        return next(iter(evidence))
    why = "no other date settles it"
    if evidence:
        why = f"the file uses both ({' and '.join(evidence.values())})"
    raise FileError(
        line,
        f"{shown(ambiguous)} could have the day or the month first, and {why}. "
        "Pass --date-order dmy or --date-order mdy.",
    )


def _with_colons(text: str) -> str:
    return _DOTTED_CLOCK.sub(lambda clock: clock[0].replace(".", ":"), text)


def _from_epoch(number: Decimal) -> datetime:
    units = _EPOCH_UNITS_A_SECOND.get(number.adjusted() + 1)
    if units is None:
        raise ValueError(number)
    return _EPOCH + timedelta(microseconds=int(number * 10**6 / units))
