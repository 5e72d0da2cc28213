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
    """The functions that fill the six roles of a turn. `Roles()` holds the shipped ones, for a replacement to call.

    Attributes:
        normaliser: Reads a message as a task. The shipped one goes by English rules, and classes what they do not cover
            as reasoning.
        retriever: Finds the hits for a request, a query and a limit, from the same tenant's `recall`. With None, the
            turn calls `recall` itself.
        gate: Decides whether a tool call may run. In the shipped one, the strictest policy wins.
        executor: Makes one attempt at a tool with validated arguments, and returns its result.
        verifier: Checks an answer. The shipped one gives at least one verdict of each check, and one for each criterion
            that code can check.
        planner: Chooses one of the possible remedies after an answer has failed. The shipped one tries one revision,
            then a stronger model, then a fresh start in a branch.
    """

    normaliser: Callable[[str], Task] = read_task
    retriever: Callable[[Request, str, int], Sequence[Hit]] | None = None
    gate: Callable[[ToolCall, gating.Permissions], gating.Decision] = gating.decide
    executor: Callable[[Tool, Mapping[str, Any]], object] = execute
    verifier: Callable[[Work], Sequence[Verdict]] = verify
    planner: Callable[[Trouble], Remedy] = plan
