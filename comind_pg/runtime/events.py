"""What happens during a turn, reported as it happens.

A step returns its result, and emits events on the way. So a turn that fails half way still has its history.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from comind_pg.effects import LocalEffect, Plan
from comind_pg.runtime.store import Record, SideRun, resolved
from comind_pg.types.action import Escalation, Verdict
from comind_pg.types.trace import ModelCall, Trace

R = TypeVar("R")


@dataclass(frozen=True)
class RoundEnded:
    """The tool loop has stopped, with this model in charge."""

    model: str


# A SideRun is emitted when it opens, and again when it ends.
Event = ModelCall | Escalation | Verdict | SideRun | RoundEnded


@dataclass(frozen=True)
class Emit(LocalEffect[None]):
    """It passes every `observed` around it on its way to the driver, which has nothing to do for it."""

    event: Event

    def perform(self) -> None:
        pass

    async def perform_async(self) -> None:
        pass


def observed(plan: Plan[R], on_event: Callable[[Event], object]) -> Plan[R]:
    """The same plan, with each of its events shown to `on_event`. If that returns a plan, it is run."""
    resume: Callable[[Any], Any] = plan.send
    result: object = None
    while True:
        try:
            effect = resume(result)
        except StopIteration as finished:
            value: R = finished.value
            return value
        try:
            if isinstance(effect, Emit):
                yield from resolved(on_event(effect.event))
            result = yield effect
            resume = plan.send
        except GeneratorExit:
            plan.close()
            raise
        except BaseException as error:
            resume, result = plan.throw, error


def without_texts(event: Event) -> Event:
    """For the calls on a prompt that was given up. Erasure follows only the memories of the one that is stored."""
    if not isinstance(event, ModelCall):
        return event
    attempts = [attempt.model_copy(update={"reply": None}) for attempt in event.attempts]
    return event.model_copy(update={"prompt": [], "attempts": attempts})


def with_events(record: Record, events: Iterable[Event], earlier: Trace | None) -> Record:
    """The record with the turn's history, which for a resumed turn begins with that of its `earlier` runs."""
    history = [*earlier.model_calls, *earlier.escalations, *earlier.verdicts] if earlier else []
    every = [*history, *events]
    rounds = [event for event in every if isinstance(event, RoundEnded)]
    side_runs = {event.id: event for event in every if isinstance(event, SideRun)}
    return replace(
        record,
        model=rounds[-1].model if rounds else None,
        model_calls=[event for event in every if isinstance(event, ModelCall)],
        escalations=[event for event in every if isinstance(event, Escalation)],
        verdicts=[event for event in every if isinstance(event, Verdict)],
        side_runs=list(side_runs.values()),
    )
