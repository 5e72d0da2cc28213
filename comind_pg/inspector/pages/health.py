"""The doctor's findings, the calls that wait for the owner, and the tenant's figures."""

from datetime import UTC, datetime, timedelta
from typing import get_args

from comind_pg import Mind, doctor
from comind_pg.inspector import charts
from comind_pg.inspector.pages.common import ROWS, Given, Values, next_cursor
from comind_pg.results import Finding
from comind_pg.types.memory import Tier

_DAYS = 30
_AUDIT_ENTRIES = 5
# Checking the chain reads all of it, so a large tenant's is checked on request.
_MOST_VERIFIED_UNASKED = 5000


def health(mind: Mind, given: Given) -> Values:
    status, today = mind.status(), datetime.now(UTC).date()
    days = [today - timedelta(days=ago) for ago in reversed(range(_DAYS))]
    stats = mind.stats(since=days[0])
    audit = None
    entries = []
    if "verify" in given or status.memories <= _MOST_VERIFIED_UNASKED:
        audit = mind.verify_audit(seal=False)
        entries = mind.audit_log(after=max(audit.entries - _AUDIT_ENTRIES, 0), limit=_AUDIT_ENTRIES)
    approvals = mind.approvals(after=given.get("after"), limit=ROWS + 1)
    return {
        "findings": _findings(mind.tenant),
        "approvals": approvals[:ROWS],
        "later": next_cursor(approvals),
        "status": status,
        "stats": stats,
        "days": _DAYS,
        "tiers": {tier: stats.tiers.get(tier, 0) for tier in get_args(Tier)},
        "decay": charts.decay(mind.profile()),
        "efficiency": charts.efficiency(mind.daily_stats(since=days[0]), days),
        "audit": audit,
        "entries": entries,
    }


def _findings(tenant: str) -> list[Finding]:
    # The check of the whole database's queue names other tenants. This tenant's queue has a check of its own.
    return [each for each in doctor(tenants=[tenant]).findings if each.tenant or each.check != "queue"]
