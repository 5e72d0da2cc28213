"""A tenant's figures, and the analysts of a database."""

from collections.abc import Iterable
from typing import Annotated
from uuid import UUID

from pydantic import PlainValidator

from comind_pg.client.session import Services, Session, tenant_names
from comind_pg.effects import Plan
from comind_pg.store.calls import Call, Query
from comind_pg.types.analytics import Analyst, DayStats, Stats
from comind_pg.types.values import Moment, Name

_SCHEMA = "comind_analytics"


Tenants = Annotated[str | int | UUID | Iterable[str | int | UUID], PlainValidator(tenant_names)]


def stats(session: Session, *, since: Moment | None = None, context: Name = "") -> Plan[Stats]:
    """The headline figures of a context and those below it, for the turns from `since` on."""
    return (yield from session.one(Stats, "stats", since=since, context=context))


def daily_stats(session: Session, *, since: Moment | None = None, context: Name = "") -> Plan[list[DayStats]]:
    """The figures that `stats` gives for turns, for each day in UTC that had one, oldest first."""
    return (yield from session.all(DayStats, "daily_stats", since=since, context=context))


def grant_analyst(services: Services, role: Name, tenants: Tenants) -> Plan[Analyst]:
    """Let a database role read these tenants in comind_analytics, beside those that it has.

    Only a superuser, or a member of comind_owner, manages analysts.
    """
    [held] = yield from Query([Call("grant_analyst", {"role": role, "tenants": tenants}, _SCHEMA)])
    return Analyst(role=role, tenants=held)


def revoke_analyst(services: Services, role: Name, tenants: Tenants | None = None) -> Plan[Analyst]:
    """Take these tenants from an analyst, or with none named all of them."""
    [held] = yield from Query([Call("revoke_analyst", {"role": role, "tenants": tenants}, _SCHEMA)])
    return Analyst(role=role, tenants=held)


def analysts(services: Services) -> Plan[list[Analyst]]:
    """Each analyst role, with its tenants."""
    rows = yield from Query([Call("analysts", {}, _SCHEMA)])
    return [Analyst.model_validate(row) for row in rows]
