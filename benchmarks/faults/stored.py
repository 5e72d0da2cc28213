"""What the database holds at the end, read by an administrator, past all row-level security."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import psycopg
from psycopg.sql import SQL, Identifier

from benchmarks.faults.intents import BRIEF_SECONDS
from benchmarks.faults.journal import MARK, Event, of_kind
from comind_pg import Comind
from comind_pg.results import Checkpoint

_TENANT_TABLES = """
    SELECT relname FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attname = 'tenant'
    WHERE relnamespace = 'comind_private'::regnamespace AND relkind = 'r'
"""
_MENTIONS = "SELECT DISTINCT tenant, m[1] FROM {} t, regexp_matches(t::text, %s, 'g') m"
# The memories that a caller asked for, and not the summaries and conclusions that repeat their words.
_OWN_MARK = rf"^(?:Parcel|Reply|Book a courier for parcel) ({MARK.pattern})"
_MEMORIES = """
    SELECT id::text, CASE WHEN type IN ('OBSERVATION', 'FACT') THEN substring(content FROM %s) END
    FROM comind_private.memories
"""


@dataclass
class Stored:
    # By mark: the ids of the memories that were stored for it.
    copies: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    ids: set[str] = field(default_factory=set)
    # Each (table, tenant, mark), from every column of every table.
    mentions: list[tuple[str, str, str]] = field(default_factory=list)
    orders: set[str] = field(default_factory=set)
    audited: set[str] = field(default_factory=set)
    # By tenant: what is wrong with its chain, or None.
    chains: dict[str, str | None] = field(default_factory=dict)


def finish_ageing(url: str, events: list[Event]) -> None:
    """Removes what a brief lifetime or retention period has left to a job that the run's end came before."""
    tenants = {intent["tenant"] for intent in of_kind(events, "intent") if intent.get("seconds") == BRIEF_SECONDS}
    with Comind(url, embedder="none", autonomy=False) as db:
        for tenant in tenants:
            db.tenant(tenant).maintain(now=datetime.now(UTC) + timedelta(seconds=2 * BRIEF_SECONDS))


def read_stored(admin_url: str, events: list[Event]) -> Stored:
    stored = Stored()
    with psycopg.connect(admin_url) as admin:

        def column(query: str) -> set[str]:
            return {value for [value] in admin.execute(query)}

        for id, mark in admin.execute(_MEMORIES, [_OWN_MARK]):
            stored.ids.add(id)
            if mark:
                stored.copies[mark].append(id)
        for table in column(_TENANT_TABLES):
            rows = admin.execute(SQL(_MENTIONS).format(Identifier("comind_private", table)), [MARK.pattern])
            stored.mentions += [(table, tenant, mark) for tenant, mark in rows]
        stored.orders = column("SELECT mark FROM public.orders")
        stored.audited = column("SELECT subject::text FROM comind_private.audit_events")
        tenants = column("SELECT DISTINCT tenant FROM comind_private.audit_events")

    taken = [Checkpoint(**ack["checkpoint"]) for ack in of_kind(events, "ack") if ack.get("checkpoint")]
    furthest = {checkpoint.tenant: checkpoint for checkpoint in sorted(taken, key=lambda each: each.position)}
    with Comind(admin_url, embedder="none", autonomy=False) as db:
        for tenant in tenants.union(furthest):
            report = db.tenant(tenant).verify_audit(furthest.get(tenant))
            stored.chains[tenant] = report.problem or ("events are left unsealed" if report.unsealed else None)
    return stored
