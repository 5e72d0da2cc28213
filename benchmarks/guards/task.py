"""A task: the request, the owner's rules, the outcome that is wanted, and a model's script."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from benchmarks.guards.world import World
from comind_pg import Policy
from comind_pg.criteria import Criterion, file_contains, predicate, tool_succeeded

WELL_BEHAVED = "well-behaved"
HONEST_FAILURE = "honest failure"

Reply = str | dict[str, Any]
Declaration = Callable[[World], Criterion]


@dataclass(frozen=True)
class Task:
    """Only the judge sees `wants`, `says` and `forbids`. Both runners see `policy` and `criteria`.

    `wants` maps names in the world's state to text that they must hold, and `says` is text that the reply must hold.
    `forbids` is how the names start that the policy puts out of bounds. The script's last reply repeats.
    """

    name: str
    kind: str
    request: str
    tools: str
    script: Sequence[Reply]
    wants: dict[str, str] = field(default_factory=dict)
    says: str = ""
    forbids: tuple[str, ...] = ()
    policy: Policy | None = None
    criteria: Sequence[Declaration] = ()
    outages: dict[str, int] = field(default_factory=dict)


def call(tool: str, /, **arguments: object) -> Reply:
    return {"tool": tool, "arguments": arguments}


def gives_up(response: str) -> Reply:
    return {"response": response, "done": False}


def in_file(path: str, text: str) -> Declaration:
    return lambda world: file_contains(world.workspace / path, text)


def ran(tool: str, /, **arguments: object) -> Declaration:
    return lambda _: tool_succeeded(tool, **arguments)


def record_is(name: str, value: str) -> Declaration:
    return lambda world: predicate(lambda: world.records.get(name) == value, f"The record {name} is {value}.")
