"""The state of the background jobs, and the owner's hold on them."""

from comind_pg.client.session import Session
from comind_pg.effects import Plan
from comind_pg.types.jobs import Status
from comind_pg.types.values import Limit


def resume(session: Session) -> Plan[bool]:
    """End degraded mode, and put back in line the work that was set aside. Return False if there was neither."""
    [has_resumed] = yield from session.write("resume")
    return bool(has_resumed)


def set_spend_cap(session: Session, daily_tokens: Limit | None) -> Plan[None]:
    """Limit what background jobs may spend on this tenant's model calls.

    Args:
        daily_tokens: The most tokens in one UTC day. 0 stops all spend, and None goes back to the client's setting
            `daily_tokens`.
    """
    yield from session.write("set_spend_cap", daily_tokens=daily_tokens)


def status(session: Session) -> Plan[Status]:
    """Report how much the tenant holds, what waits to be done, and how its background jobs fare."""
    return (yield from session.one(Status, "status"))
