"""Counting the model calls that are made outside turns."""

from collections.abc import Sequence
from typing import TypeVar

from comind_pg.client.session import Session
from comind_pg.effects import Plan
from comind_pg.runtime.events import Event, observed
from comind_pg.store.calls import Jsonb
from comind_pg.types.trace import ModelCall

R = TypeVar("R")


def counted(
    plan: Plan[R], session: Session, *, origin: str, context: str, shown: Sequence[str] | None = None
) -> Plan[R]:
    """The same plan, with the figures of each model call stored as it ends, so that a later crash loses none."""

    def record(event: Event) -> Plan[None]:
        if isinstance(event, ModelCall):
            figures = Jsonb(event.model_dump(mode="json", exclude={"prompt", "attempts", "error"}))
            yield from session.rows("record_model_call", origin=origin, call=figures, context=context, shown=shown)

    return observed(plan, record)
