"""The six fixed roles of a turn. Each is a plain function, which the owner can replace."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from comind_pg.criteria import Work
from comind_pg.runtime.english.intent import read_task
from comind_pg.runtime.recovery import Remedy, Trouble, plan
from comind_pg.runtime.store import Request
from comind_pg.runtime.toolcalls import gate as gating
from comind_pg.runtime.verification import verify
from comind_pg.tools import Tool
from comind_pg.types.action import ToolCall, Verdict
from comind_pg.types.memory import Hit
from comind_pg.types.trace import Task


def execute(tool: Tool, arguments: Mapping[str, Any]) -> object:
    return tool.function(**arguments)


@dataclass(frozen=True)
class Roles:
    """`Roles()` holds the shipped functions, for a replacement to call. With no `retriever`, a turn uses `recall`."""

    normaliser: Callable[[str], Task] = read_task
    retriever: Callable[[Request, str, int], Sequence[Hit]] | None = None
    gate: Callable[[ToolCall, gating.Permissions], gating.Decision] = gating.decide
    executor: Callable[[Tool, Mapping[str, Any]], object] = execute
    verifier: Callable[[Work], Sequence[Verdict]] = verify
    planner: Callable[[Trouble], Remedy] = plan
