"""Bytes on disk for each memory written, by table."""

from collections import Counter
from collections.abc import Iterator

import psycopg

from benchmarks.phases import PHASES
from benchmarks.speed.lab import SMALL, Lab
from benchmarks.speed.targets import Target
from benchmarks.tables import print_table

# Enough that whole pages and free-space maps do not count for much.
_SMALL_TENANTS = 10
_LEAST_BYTES_SHOWN = 10

_SIZES = """
    SELECT c.relname, pg_table_size(c.oid), pg_indexes_size(c.oid) FROM pg_class c
    WHERE c.relnamespace = 'comind_private'::regnamespace AND c.relkind = 'r'"""


def bytes_by_table(url: str) -> tuple[Counter[str], Counter[str]]:
    """Of each table's rows, and of its indexes."""
    with psycopg.connect(url) as admin:
        sizes = admin.execute(_SIZES).fetchall()
    return Counter({name: rows for name, rows, _ in sizes}), Counter({name: indexes for name, _, indexes in sizes})


def measure(lab: Lab) -> Iterator[Target]:
    empty = bytes_by_table(lab.empty_database())
    for size, tenants in ((SMALL, _SMALL_TENANTS), (lab.sizes.large, 1)):
        for phase in PHASES:
            filled, written = bytes_by_table(lab.database(size, phase, tenants)), size * tenants
            rows, indexes = (now - at_first for now, at_first in zip(filled, empty, strict=True))
            both = rows + indexes
            lines = [
                (table, rows[table], indexes[table], total)
                for table, total in both.most_common()
                if total >= _LEAST_BYTES_SHOWN * written
            ]
            lines.append(("all tables", rows.total(), indexes.total(), both.total()))
            print_table(
                f"Bytes a memory in a tenant of {size:,}, {phase} consolidation",
                ["Table", "Rows", "Indexes", "Both"],
                ([table, *(f"{part / written:,.0f}" for part in parts)] for table, *parts in lines),
            )
            unjudged = lab.unless_full("large") if tenants == 1 else None
            yield Target(f"kB a memory at {size:,}", phase, both.total() / written / 1000, "at most", 5, unjudged)
