"""A tenant's figures, and the analysts of a database."""

from collections.abc import Iterable
from typing import Annotated
from uuid import UUID

from pydantic import PlainValidator

from comind_pg.client.driver import operation
from comind_pg.client.session import TenantOperations, tenant_name
from comind_pg.effects import Plan
from comind_pg.store.calls import Call
from comind_pg.types.analytics import Analyst, DayStats, Stats
from comind_pg.types.values import Moment, Name

_SCHEMA = "comind_analytics"


def tenant_names(value: object) -> list[str]:
    names = value if isinstance(value, Iterable) and not isinstance(value, str | bytes) else [value]
    return [tenant_name(name) for name in names]


Tenants = Annotated[str | int | UUID | Iterable[str | int | UUID], PlainValidator(tenant_names)]


class StatsOperations(TenantOperations):
    @operation
    def stats(self, *, since: Moment | None = None, context: Name = "") -> Plan[Stats]:
        """The headline figures of a context and those below it, for the turns from `since` on."""
        return (yield from self._one(Stats, "stats", since=since, context=context))

    @operation
    def daily_stats(self, *, since: Moment | None = None, context: Name = "") -> Plan[list[DayStats]]:
        """The figures that `stats` gives for turns, for each day in UTC that had one, oldest first."""
        return (yield from self._all(DayStats, "daily_stats", since=since, context=context))


class AnalystOperations:
    """For a superuser, or a member of comind_owner."""

    @operation
    def grant_analyst(self, role: Name, tenants: Tenants) -> Plan[Analyst]:
        """Let a database role read these tenants in comind_analytics, beside those that it has."""
        [held] = yield [Call("grant_analyst", {"role": role, "tenants": tenants}, _SCHEMA)]
        return Analyst(role=role, tenants=held)

    @operation
    def revoke_analyst(self, role: Name, tenants: Tenants | None = None) -> Plan[Analyst]:
        """Take these tenants from an analyst, or with none named all of them."""
        [held] = yield [Call("revoke_analyst", {"role": role, "tenants": tenants}, _SCHEMA)]
        return Analyst(role=role, tenants=held)

    @operation
    def analysts(self) -> Plan[list[Analyst]]:
        """Each analyst role, with its tenants."""
        rows = yield [Call("analysts", {}, _SCHEMA)]
        return [Analyst.model_validate(row) for row in rows]
