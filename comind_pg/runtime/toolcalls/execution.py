"""Running one permitted tool: its timeout, its retries, and the reading of what it gave."""

import inspect
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from comind_pg.effects import Plan, Spawn, start
from comind_pg.providers.retry import RetryPolicy
from comind_pg.runtime.lease import Lease
from comind_pg.runtime.meter import Meter
from comind_pg.runtime.prompt.tokens import shortened
from comind_pg.runtime.toolcalls.results import is_an_error, spelled
from comind_pg.secrets import MASK, masked
from comind_pg.tools import Tool, ToolError
from comind_pg.types.action import CallStatus

_MOST_RESULT_CHARACTERS = 20_000
_MOST_PROBLEM_CHARACTERS = 2000
_RETRY = RetryPolicy(first_delay=0.1, factor=3, longest_delay=5)
# These say that the request was wrong, and not that the tool is unwell.
_REQUEST_ERRORS = (ToolError, ValueError, LookupError, FileNotFoundError, FileExistsError, PermissionError)


@dataclass(frozen=True)
class Execution:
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


def _failure(status: CallStatus, problem: str, *, is_fault: bool) -> Execution:
    problem, had_secret = _safe(problem, _MOST_PROBLEM_CHARACTERS)
    return Execution(status, problem=problem, had_secret=had_secret, is_fault=is_fault)


def read_result(tool: Tool, value: object, arguments: Mapping[str, Any]) -> Execution:
    if value is None and not tool.may_return_none:
        return Execution("empty", problem="it returned nothing")
    # From a read, None is the answer that there is no such thing.
    if value is None and tool.effect != "read":
        return Execution("succeeded")
    if not tool.returns_data and is_an_error(tool, value, arguments):
        return _failure("failed", f"it returned {spelled(value)}", is_fault=False)
    result, had_secret = _safe(spelled(value), _MOST_RESULT_CHARACTERS)
    return Execution("succeeded", result=result, had_secret=had_secret)


def _try_once(
    tool: Tool, work: Callable[[], object], arguments: Mapping[str, Any], lease: Lease, seconds: float
) -> Plan[Execution]:
    deadline = time.monotonic() + seconds
    # A write that was cut off may have taken effect all the same.
    cut_off: CallStatus = "failed" if tool.effect == "read" else "unknown"
    call = start(work)
    is_done = yield from lease.wait(seconds, call)
    if is_done and call.exception() is None and inspect.isawaitable(pending := call.result()):
        call = yield from Spawn(pending, deadline - time.monotonic())
        is_done = yield from lease.wait(deadline - time.monotonic(), call)
    if not is_done:
        return _failure(cut_off, f"it did not finish within {seconds:.3g} seconds", is_fault=seconds >= tool.timeout)
    if (error := call.exception()) is None:
        return read_result(tool, call.result(), arguments)
    problem = str(error) if isinstance(error, ToolError) else f"{type(error).__name__}: {error}".removesuffix(": ")
    status = cut_off if isinstance(error, TimeoutError) else "failed"
    return _failure(status, problem, is_fault=not isinstance(error, _REQUEST_ERRORS))


def run_tool(
    tool: Tool, work: Callable[[], object], arguments: Mapping[str, Any], lease: Lease, meter: Meter
) -> Plan[Execution]:
    started, attempts = time.monotonic(), 0
    delays = replace(_RETRY, retries=tool.retries).delays()
    while True:
        attempts += 1
        execution = yield from _try_once(tool, work, arguments, lease, min(tool.timeout, meter.left.seconds))
        is_worth_retrying = execution.status == "failed" and execution.is_fault
        delay = next(delays, None)
        if not is_worth_retrying or delay is None or meter.left.seconds <= delay:
            return replace(execution, attempts=attempts, milliseconds=(time.monotonic() - started) * 1000)
        yield from lease.wait(delay)
