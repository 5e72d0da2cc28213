"""Recall in a small tenant among many others, and alone."""

import math
import sys
from collections.abc import Iterator

import psycopg
from psycopg.sql import SQL, Identifier

from benchmarks.phases import PHASES
from benchmarks.scratch import drop_database, tidy
from benchmarks.speed.lab import SMALL, TENANT, Lab, print_latencies, recaller
from benchmarks.speed.targets import Target
from benchmarks.timing import interleaved

# Without the audit log, which recall never reads, and the queues, which would give the engine work.
_TENANT_TABLES = """
    SELECT c.relname, array_agg(a.attname::text ORDER BY a.attnum) FILTER (WHERE a.attname <> 'tenant')
    FROM pg_policy p JOIN pg_class c ON c.oid = p.polrelid JOIN pg_attribute a ON a.attrelid = c.oid
    WHERE p.polname = 'one_tenant' AND a.attnum > 0 AND NOT a.attisdropped AND a.attgenerated = ''
        AND c.relname !~ '^(audit_|un|jobs$|episodes$|schedule$)'
    GROUP BY c.relname"""

_COPY = """
    INSERT INTO comind_private.{table} (tenant, {columns}) OVERRIDING SYSTEM VALUE
    SELECT other.name, copied.* FROM unnest(%s::text[]) other (name), LATERAL (
        SELECT {columns} FROM comind_private.{table} WHERE tenant = %s OFFSET 0) copied"""


def _add_copies(url: str, names: list[str]) -> None:
    print(f"Copying the small tenant to {len(names):,} others", file=sys.stderr)
    with psycopg.connect(url, autocommit=True) as admin:
        # Foreign keys go unchecked: they held in the original.
        admin.execute("SET session_replication_role = replica")
        for table, columns in admin.execute(_TENANT_TABLES).fetchall():
            copy = SQL(_COPY).format(table=Identifier(table), columns=SQL(", ").join(map(Identifier, columns)))
            admin.execute(copy, [names, TENANT])
    tidy(url)


def measure(lab: Lab) -> Iterator[Target]:
    asked, total = lab.questions(SMALL), lab.sizes.crowd
    # On both sides of the measured tenant in every index.
    others = sorted(f"{'az'[number % 2]}-{number}" for number in range(max(math.ceil(total / SMALL) - 1, 1)))
    for phase in PHASES:
        _add_copies(url := lab.copy(SMALL, phase), others)
        with lab.client(url, phase) as crowded, lab.client(lab.database(SMALL, phase), phase) as lone:
            contenders = {"alone": recaller(lone.tenant(TENANT)), "among the others": recaller(crowded.tenant(TENANT))}
            timed = interleaved(contenders, asked)
            alone, among = timed.values()
            if recaller(crowded.tenant(others[-1]))(asked[0]) != alone.results[0] or among.results != alone.results:
                sys.exit("The tenant or its copies answer differently in the crowd, so the figures would mean nothing.")
        drop_database(lab.url, url)
        print_latencies(f"Recall in a tenant of {SMALL} among {total:,} memories, {phase} consolidation", timed)
        name = f"recall p50 at {SMALL} among {total:,}, over its time alone"
        yield Target(name, phase, among.p50 / alone.p50, "at most", 1.5, lab.unless_full("crowd"))
