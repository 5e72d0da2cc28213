"""The six fixed roles of a turn. Each is a plain function, which the owner can replace."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from comind_pg.criteria import Work
from comind_pg.models.action import ToolCall, Verdict
from comind_pg.models.memory import Hit
from comind_pg.models.trace import Task
from comind_pg.runtime import gate as gating
from comind_pg.runtime.healing import Remedy, Trouble, plan
from comind_pg.runtime.intent import read_task
from comind_pg.runtime.store import Request
from comind_pg.runtime.verification import verify
from comind_pg.tools import Tool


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
