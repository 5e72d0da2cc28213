"""Noticing that a run goes nowhere, and choosing what to try next."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from comind_pg.runtime.verification import has_evidence, worth_revising
from comind_pg.types.action import ToolCall, Verdict

Remedy = Literal["revise", "escalate", "branch", "stop"]


@dataclass(frozen=True)
class Trouble:
    """What the planner is told when an answer has failed.

    Attributes:
        verdicts: The checks of that answer.
        calls: The receipts of the tool calls so far.
        failures: How many answers of the model in use have failed.
        remedies: The remedies that are possible now. The planner returns one of them.
    """

    verdicts: Sequence[Verdict]
    calls: Sequence[ToolCall]
    failures: int
    remedies: Sequence[Remedy]


def plan(trouble: Trouble) -> Remedy:
    """One revision, then a stronger model, then a fresh start."""
    if not worth_revising(trouble.verdicts):
        return "stop"
    if trouble.failures == 1:
        return "revise"
    # More effort would only be a search for a way round the owner's word.
    if any(call.status == "denied" and call.effect for call in trouble.calls):
        return "stop"
    # A fresh start urges the model to act, which a mere doubt about wording must not do.
    remedies: list[Remedy] = ["escalate", "branch"] if has_evidence(trouble.verdicts) else ["escalate"]
    return next((remedy for remedy in remedies if remedy in trouble.remedies), "stop")


def is_looping(calls: Sequence[ToolCall]) -> bool:
    """The same call with the same result three times running, or two such calls by turns."""
    marks = [(call.tool, call.arguments, call.result, call.problem) for call in calls[-4:]]
    is_repeating = len(marks) >= 3 and marks[-1] == marks[-2] == marks[-3]
    return is_repeating or (len(marks) == 4 and marks[:2] == marks[2:])


def repeated_tools(calls: Sequence[ToolCall]) -> set[str]:
    """The tools of the latest calls that only repeated earlier ones. They are not offered until something new comes."""
    marks = [(call.tool, call.arguments, call.result) for call in calls]
    repeated = set()
    for place in reversed(range(len(calls))):
        if not calls[place].succeeded or marks[place] not in marks[:place]:
            break
        repeated.add(calls[place].tool)
    return repeated
