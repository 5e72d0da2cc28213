"""A tenant's figures, and the tenants and analysts of a database."""

from collections.abc import Iterable
from typing import Annotated
from uuid import UUID

from pydantic import PlainValidator

from comind_pg.client.session import Services, Session, tenant_names
from comind_pg.effects import Plan
from comind_pg.store.calls import Call, Query
from comind_pg.types.analytics import Analyst, DayStats, Rejection, Stats, TenantSize
from comind_pg.types.values import Id, Limit, Moment, Name

_SCHEMA = "comind_analytics"


Tenants = Annotated[str | int | UUID | Iterable[str | int | UUID], PlainValidator(tenant_names)]


def stats(session: Session, *, since: Moment | None = None, context: Name = "") -> Plan[Stats]:
    """Compute the headline figures of the tenant's memories, turns and model calls.

    Args:
        since: Count only the turns and calls that began at this time or later. Memories count as they are now.
        context: Count only this context and those below it. The default is the whole tenant.
    """
    return (yield from session.one(Stats, "stats", since=since, context=context))


def daily_stats(session: Session, *, since: Moment | None = None, context: Name = "") -> Plan[list[DayStats]]:
    """Compute the figures that `stats` gives for turns and calls, for each day in UTC that had one, oldest first.

    Args:
        since: Count only the turns that began at this time or later.
        context: Count only this context and those below it. The default is the whole tenant.
    """
    return (yield from session.all(DayStats, "daily_stats", since=since, context=context))


def rejections(
    session: Session, *, context: Name = "", before: Id | None = None, limit: Limit = 100
) -> Plan[list[Rejection]]:
    """List the proposed conclusions that the critic rejected or kept as doubtful, newest first, with its reasons.

    Args:
        context: Keep only this context and those below it. The default is the whole tenant.
        before: Keep only those older than this one. For the next page, pass the id of the last.
        limit: The most to list, from 1 to 1,000.
    """
    return (yield from session.all(Rejection, "rejections", context=context, before=before, limit=limit))


def tenants(services: Services) -> Plan[list[TenantSize]]:
    """List the tenants by name, with their sizes.

    Only a superuser, a member of `comind_owner`, or a role that was granted `comind_analytics.tenants` may.
    """
    sizes = []
    for name in (yield from Query([Call("tenants", {}, _SCHEMA)])):
        [size] = yield from Query([Call("tenant_size", {"tenant": name})])
        sizes.append(TenantSize.model_validate(size))
    return sizes


def grant_analyst(services: Services, role: Name, tenants: Tenants) -> Plan[Analyst]:
    """Let a database role read some tenants through the views in `comind_analytics`.

    Only a superuser, or a member of `comind_owner`, manages analysts.

    Args:
        role: An existing role of PostgreSQL. One that could get round row-level security, such as a member of
            `comind_app`, is refused.
        tenants: One tenant or several, which are added to those that the role has.
    """
    [held] = yield from Query([Call("grant_analyst", {"role": role, "tenants": tenants}, _SCHEMA)])
    return Analyst(role=role, tenants=held)


def revoke_analyst(services: Services, role: Name, tenants: Tenants | None = None) -> Plan[Analyst]:
    """Take tenants from an analyst, and return what it still has.

    Args:
        role: The analyst's role in PostgreSQL.
        tenants: One tenant or several. The default is all that it has.
    """
    [held] = yield from Query([Call("revoke_analyst", {"role": role, "tenants": tenants}, _SCHEMA)])
    return Analyst(role=role, tenants=held)


def analysts(services: Services) -> Plan[list[Analyst]]:
    """List each analyst role, with its tenants."""
    rows = yield from Query([Call("analysts", {}, _SCHEMA)])
    return [Analyst.model_validate(row) for row in rows]
