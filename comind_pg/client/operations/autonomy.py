"""The state of the background jobs, and the owner's hold on them."""

from comind_pg.client.session import Session
from comind_pg.effects import Plan
from comind_pg.types.jobs import Status
from comind_pg.types.values import Limit


def resume(session: Session) -> Plan[bool]:
    """End degraded mode, and put back in line the work that was set aside. False if there was neither."""
    [has_resumed] = yield from session.write("resume")
    return bool(has_resumed)


def set_spend_cap(session: Session, daily_tokens: Limit | None) -> Plan[None]:
    """The most tokens that background jobs may spend on this tenant in a UTC day. None restores the setting."""
    yield from session.write("set_spend_cap", daily_tokens=daily_tokens)


def status(session: Session) -> Plan[Status]:
    """How much the tenant holds, and what waits to be done."""
    return (yield from session.one(Status, "status"))
