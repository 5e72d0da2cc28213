"""Whether what a tool returned says that the call failed."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic_core import to_jsonable_python

from comind_pg.runtime.english.words import stem, stems
from comind_pg.tools import Tool

_REPORTS_AN_ERROR = re.compile(r"\s*(?:error|failed|failure)\s*:", re.IGNORECASE)
_FAILED = ("fail", "failed", "failure", "error", "errored", "declined", "denied", "rejected", "refused", "unsuccessful")
# These speak of the call. Any other key is part of a record.
_ABOUT_THE_CALL = {"status", "error", "errors", "message", "reason", "detail", "details", "code", "ok", "success"}


def spelled(value: object) -> str:
    if isinstance(value, str):
        return value
    try:
        return json.dumps(to_jsonable_python(value, fallback=str), ensure_ascii=False)
    except (ValueError, RecursionError):
        return repr(value)


def _fields(tool: Tool, value: object) -> Mapping[Any, Any]:
    """A write may also report in a model, a dataclass or JSON text."""
    if tool.effect != "read":
        with suppress(ValueError, RecursionError):
            value = json.loads(spelled(value))
    return value if isinstance(value, Mapping) else {}


def is_an_error(tool: Tool, value: object, arguments: Mapping[str, Any]) -> bool:
    if isinstance(value, Exception) or (isinstance(value, str) and _REPORTS_AN_ERROR.match(value)):
        return True
    fields = _fields(tool, value)
    if fields.get("ok") is False or fields.get("success") is False:
        return True
    status, has_error = spelled(fields.get("status")).strip('"').lower(), bool(fields.get("error"))
    if tool.effect == "read":
        # A payment that failed is a sound answer to a question about that payment.
        is_record = bool(fields.keys() - _ABOUT_THE_CALL)
        if status == "error":
            return has_error or not is_record
        return has_error and not (is_record and status in _FAILED)
    # `decline_invitation` and `set_status("failed")` end as they were meant to.
    is_meant = stem(status) in stems(tool.name) or status in (str(given).lower() for given in arguments.values())
    return value is False or has_error or (status in _FAILED and not is_meant)
