"""Running one permitted tool: its timeout, its retries, and the reading of what it gave."""

import inspect
import json
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from pydantic_core import to_jsonable_python

from comind_pg.effects import Plan, Spawn, start
from comind_pg.models.action import CallStatus
from comind_pg.runtime.lease import Lease
from comind_pg.runtime.meter import Meter
from comind_pg.runtime.secrets import MASK, masked
from comind_pg.runtime.tokens import shortened
from comind_pg.tools import Tool, ToolError

_MOST_RESULT_CHARACTERS = 20_000
_MOST_PROBLEM_CHARACTERS = 2000
_FIRST_BACKOFF_SECONDS = 0.1
_LONGEST_BACKOFF_SECONDS = 5
# These say that the request was wrong, and not that the tool is unwell.
_REQUEST_ERRORS = (ToolError, ValueError, LookupError, FileNotFoundError, FileExistsError, PermissionError)
_REPORTS_AN_ERROR = re.compile(r"\s*(?:error|failed|failure)\s*:", re.IGNORECASE)


@dataclass(frozen=True)
class Ran:
    """`is_fault` counts towards the circuit breaker."""

    status: CallStatus
    result: str | None = None
    problem: str | None = None
    had_secret: bool = False
    is_fault: bool = False
    attempts: int = 1
    milliseconds: float = 0


def _safe(text: str, most: int) -> tuple[str, bool]:
    """Masked before it is cut, so that no cut leaves half a key."""
    safe = masked(text)
    return shortened(safe, most) if len(safe) > most else safe, safe.count(MASK) > text.count(MASK)


def _failure(status: CallStatus, problem: str, *, is_fault: bool) -> Ran:
    problem, had_secret = _safe(problem, _MOST_PROBLEM_CHARACTERS)
    return Ran(status, problem=problem, had_secret=had_secret, is_fault=is_fault)


def _spelled(value: object) -> str:
    if isinstance(value, str):
        return value
    try:
        return json.dumps(to_jsonable_python(value, fallback=str), ensure_ascii=False)
    except (ValueError, RecursionError):
        return repr(value)


def _is_an_error(tool: Tool, value: object) -> bool:
    if isinstance(value, Mapping):
        return bool(value.get("error")) or value.get("ok") is False or value.get("success") is False
    if isinstance(value, str):
        return bool(_REPORTS_AN_ERROR.match(value))
    return isinstance(value, Exception) or (value is False and tool.effect != "read")


def read_result(tool: Tool, value: object) -> Ran:
    if value is None:
        return Ran("succeeded") if tool.may_return_none else Ran("empty", problem="it returned nothing")
    if not tool.returns_data and _is_an_error(tool, value):
        return _failure("failed", f"it returned {_spelled(value)}", is_fault=False)
    result, had_secret = _safe(_spelled(value), _MOST_RESULT_CHARACTERS)
    return Ran("succeeded", result=result, had_secret=had_secret)


def _try_once(tool: Tool, work: Callable[[], object], lease: Lease, seconds: float) -> Plan[Ran]:
    deadline = time.monotonic() + seconds
    # A write that was cut off may have taken effect all the same.
    cut_off: CallStatus = "failed" if tool.effect == "read" else "unknown"
    call = start(work)
    is_done = yield from lease.wait(seconds, call)
    if is_done and call.exception() is None and inspect.isawaitable(pending := call.result()):
        call = yield Spawn(pending, deadline - time.monotonic())
        is_done = yield from lease.wait(deadline - time.monotonic(), call)
    if not is_done:
        return _failure(cut_off, f"it did not finish within {seconds:.3g} seconds", is_fault=seconds >= tool.timeout)
    if (error := call.exception()) is None:
        return read_result(tool, call.result())
    problem = str(error) if isinstance(error, ToolError) else f"{type(error).__name__}: {error}".removesuffix(": ")
    status = cut_off if isinstance(error, TimeoutError) else "failed"
    return _failure(status, problem, is_fault=not isinstance(error, _REQUEST_ERRORS))


def run_tool(tool: Tool, work: Callable[[], object], lease: Lease, meter: Meter) -> Plan[Ran]:
    started, attempts, backoff = time.monotonic(), 1, _FIRST_BACKOFF_SECONDS
    while True:
        ran = yield from _try_once(tool, work, lease, min(tool.timeout, meter.left.seconds))
        if ran.status != "failed" or not ran.is_fault or attempts > tool.retries or meter.left.seconds <= backoff:
            return replace(ran, attempts=attempts, milliseconds=(time.monotonic() - started) * 1000)
        yield from lease.wait(backoff)
        attempts, backoff = attempts + 1, min(backoff * 3, _LONGEST_BACKOFF_SECONDS)
