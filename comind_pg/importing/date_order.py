"""Decide whether 01/02/2024 is in January or February."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Literal

from comind_pg.importing.records import FileError, shown

DateOrder = Literal["dmy", "mdy", "ymd"]

NUMERIC_DATE = re.compile(r"(?<![\d:./-])(\d\d?) ?([./-]) ?(\d\d?) ?\2 ?(\d{4}|\d\d)(?![\d:])")


def evident_order(date: re.Match[str]) -> DateOrder | None:
    """The order that a `NUMERIC_DATE` shows by itself, with a number too large for a month."""
    first, second = int(date[1]), int(date[3])
    if second <= 12 < first <= 31:
        return "dmy"
    if first <= 12 < second <= 31:
        return "mdy"
    return None


def is_ambiguous(date: re.Match[str]) -> bool:
    first, second = int(date[1]), int(date[3])
    return first != second and 1 <= first <= 12 and 1 <= second <= 12


def order_of_file(times: Iterable[tuple[int, str]], line: int, ambiguous: str) -> DateOrder:
    """The one order that the file's other times show. Without one, the ambiguous value stops the import."""
    evidence: dict[DateOrder, str] = {}
    for other_line, text in times:
        date = NUMERIC_DATE.search(unicodedata.normalize("NFKC", text))
        if date and (order := evident_order(date)):
            evidence.setdefault(order, f"line {other_line} has {shown(text)}")
    if len(evidence) == 1:
        return next(iter(evidence))
    why = f"the file uses both ({' and '.join(evidence.values())})" if evidence else "no other date settles it"
    raise FileError(
        line,
        f"{shown(ambiguous)} could have the day or the month first, and {why}. "
        "Pass --date-order dmy or --date-order mdy.",
    )
