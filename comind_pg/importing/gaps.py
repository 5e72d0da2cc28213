"""Count the rows that got no speaker or time, and name the unused fields that may hold one."""

import re
from collections.abc import Iterator
from typing import Any

from comind_pg.importing.field_names import snake_case
from comind_pg.importing.report import ImportReport
from comind_pg.importing.rows import Row

_MAX_NAMES = 5
# These only suggest a field. Nothing is stored by them.
_PERSON_WORD = re.compile(r"(^|[._])(from|by|who|user|person|participant|nick|name|author|sender|speaker|creator)")
_TIME_WORD = re.compile(r"(^|[._])(ts|at|when|sent|created|posted|published)($|[._])|date|time|stamp")
_USER_WORD = re.compile(r"(^|[._])(user|customer|client|account|owner|member|patient)_?(id|uuid|email|key)?$")
_DATE = re.compile(r"\d{1,4}[./-]\d\d?[./-]\d{2,4}\b|1\d{9}(\d{3})?(\.\d+)?$")


def note_gaps(row: Row, report: ImportReport, *, suggests: bool) -> None:
    has_no_speaker = "speaker" not in row.item and "role" not in row.item
    has_no_time = "at" not in row.item
    report.no_speaker += has_no_speaker
    report.no_time += has_no_time
    if not suggests:
        return
    for name, value in _plain_values(row.item.get("metadata", {})):
        words = snake_case(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name))
        if has_no_speaker and value.strip() != row.user and _PERSON_WORD.search(words):
            _suggest(report, "speaker", name)
        if has_no_time and (_TIME_WORD.search(words) or _DATE.match(value)):
            _suggest(report, "at", name)
        if row.user is None and _USER_WORD.search(words):
            _suggest(report, "user", name)


def _suggest(report: ImportReport, field: str, name: str) -> None:
    names = report.unused_fields.setdefault(field, [])
    if name not in names and len(names) < _MAX_NAMES:
        names.append(name)


def _plain_values(metadata: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in metadata.items():
        if isinstance(value, dict) and not prefix:
            yield from _plain_values(value, prefix=f"{name}.")
        elif isinstance(value, str | int | float) and not isinstance(value, bool):
            yield f"{prefix}{name}", str(value)
