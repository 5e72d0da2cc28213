"""Read the dates of a WhatsApp chat, which is in order and never in the future."""

import itertools
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import get_args

from comind_pg.importing.records import FileError, RowError, shown
from comind_pg.importing.times import DateOrder

_FIRST_YEAR = 2009
# Thai phones count years in the Buddhist era.
_BUDDHIST_YEARS_AHEAD = 543
# A phone's zone may be ahead of ours, and a delayed message may follow one of the next day.
_LEEWAY = timedelta(days=1)


def day_of(written: str, order: DateOrder) -> date:
    numbers = re.findall(r"\d+", written)
    parts = dict(zip("ymd" if len(numbers[0]) == 4 else order, numbers, strict=True))
    latest = datetime.now(UTC).date() + _LEEWAY
    year = int(parts["y"])
    usual, buddhist = (2000 + year, 2500 + year) if len(parts["y"]) == 2 else (year, year)
    year = buddhist - _BUDDHIST_YEARS_AHEAD if usual > latest.year else usual
    with suppress(ValueError):
        day = date(year, int(parts["m"]), int(parts["d"]))
        if year >= _FIRST_YEAR and day <= latest:
            return day
    raise RowError(f"{shown(written)} is not a date between {_FIRST_YEAR} and today in the order {order}")


def find_order(dates: Iterable[tuple[int, str]]) -> DateOrder:
    """The order in which the dates, each given with its line, can be a chat's. Several that differ stop the import."""
    changes = [next(same) for _, same in itertools.groupby(dates, key=lambda dated: dated[1])]
    orders: tuple[DateOrder, ...] = get_args(DateOrder)
    days = {order: _days(changes, order) for order in orders}
    least = min(map(_faults, days.values()))
    fitting: list[DateOrder] = [order for order in days if _faults(days[order]) == least]
    # Nearly every short date can be read year first too. That is rare, so it counts only if it gives fewer years.
    year_last: list[DateOrder] = [order for order in fitting if order != "ymd"]
    if year_last and _years(days["ymd"]) >= min(_years(days[order]) for order in year_last):
        fitting = year_last
    for index, (line, written) in enumerate(changes):
        if len({days[order][index] for order in fitting}) > 1:
            choices = " or ".join(f"--date-order {order}" for order in fitting)
            raise FileError(
                line, f"{shown(written)} can be read in several orders, and no other date settles it. Pass {choices}."
            )
    return fitting[0]


def _days(dates: list[tuple[int, str]], order: DateOrder) -> list[date | None]:
    days: list[date | None] = []
    for _, written in dates:
        try:
            days.append(day_of(written, order))
        except RowError:
            days.append(None)
    return days


def _faults(days: list[date | None]) -> tuple[int, bool]:
    """How many dates are impossible, and whether the others ever go back."""
    goes_back = any(later < earlier - _LEEWAY for earlier, later in itertools.pairwise(filter(None, days)))
    return days.count(None), goes_back


def _years(days: list[date | None]) -> int:
    return len({day.year for day in days if day})
