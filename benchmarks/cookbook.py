"""Times each query of the cookbook as an analyst of one large tenant. Exits with 1 if one takes a second."""

import argparse
import math
import sys
import time
from typing import Any

import psycopg

from benchmarks import help_desk
from benchmarks.scratch import scratch_database
from comind_pg.testing import HashEmbedder
from scripts.cookbook import queries

SAMPLE_TURNS = 250
MOST_SECONDS = 1
RUNS = 3
DAYS = 90

# What the views read.
TABLES = ["memories", "edges", "goals", "goal_links", "turns", "turn_texts", "candidate_packs", "model_calls"]
TABLES += ["tool_calls", "verdicts", "escalations", "branches", "audit_events"]
COLUMNS = """
    SELECT quote_ident(attname), atttypid::regtype::text FROM pg_attribute
    WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped AND attidentity = '' ORDER BY attnum
"""
# An id starts with its time in milliseconds, so one that is moved back with its row keeps its order and its links.
EARLIER = """
    CREATE FUNCTION pg_temp.earlier(id uuid, milliseconds bigint) RETURNS uuid LANGUAGE sql IMMUTABLE
    RETURN (right(lpad(to_hex(('x' || encode(substr(uuid_send(id), 1, 6), 'hex'))::bit(48)::bigint - milliseconds),
        12, '0'), 12) || encode(substr(uuid_send(id), 7), 'hex'))::uuid
"""


def _copied(column: str, kind: str) -> str:
    if column == "context":
        return "rtrim('desk' || %(copy)s || '/' || context, '/')"
    moved = {
        "uuid": "pg_temp.earlier({}, %(back)s)",
        "uuid[]": "ARRAY(SELECT pg_temp.earlier(id, %(back)s) FROM unnest({}) id)",
        "timestamp with time zone": "{} - %(back)s * interval '1 ms'",
    }
    return moved.get(kind, "{}").format(column)


def multiply(admin: psycopg.Connection[Any], times: int) -> None:
    """Repeats the sample over the past months, each copy with ids and contexts of its own."""
    admin.execute(EARLIER)
    # The copies are whole, so checking their foreign keys would only take time.
    admin.execute("SET session_replication_role = replica")
    for table in TABLES:
        columns = admin.execute(COLUMNS, [f"comind_private.{table}"]).fetchall()
        admin.execute(f"CREATE TEMP TABLE sample AS TABLE comind_private.{table}")
        admin.cursor().executemany(
            f"INSERT INTO comind_private.{table} ({', '.join(name for name, _ in columns)})"
            f" SELECT {', '.join(_copied(*column) for column in columns)} FROM sample",
            [{"copy": copy, "back": copy * DAYS * 86_400_000 // times} for copy in range(times - 1, 0, -1)],
        )
        admin.execute("DROP TABLE sample")
    admin.execute("VACUUM ANALYZE")
    admin.execute("CHECKPOINT")


def slowest(analyst: psycopg.Connection[Any], query: str) -> tuple[float, int]:
    seconds = []
    for _ in range(RUNS):
        started = time.perf_counter()
        rows = analyst.execute(query).fetchall()
        seconds.append(time.perf_counter() - started)
    return max(seconds), len(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=100_000, help=f"rounded up to a multiple of {SAMPLE_TURNS}")
    times = max(math.ceil(parser.parse_args().turns / SAMPLE_TURNS), 1)
    print(f"Running {SAMPLE_TURNS} turns with scripted models, and multiplying them by {times} in SQL.", flush=True)
    with scratch_database(embedder=HashEmbedder(), models=help_desk.models(), autonomy=False) as db:
        variables = help_desk.run(db.tenant("desk"), SAMPLE_TURNS)
        with psycopg.connect(db.url, autocommit=True) as admin:
            multiply(admin, times)
            admin.execute("CREATE ROLE analyst LOGIN")
        db.grant_analyst("analyst", "desk")
        with psycopg.connect(db.url, user="analyst", autocommit=True) as analyst:
            timings = {question: slowest(analyst, query) for question, query in queries(**variables).items()}
            for view in ("turns", "recalls", "model_calls", "tool_calls", "verdicts", "memories", "audit_events"):
                [(count,)] = analyst.execute(f"SELECT count(*) FROM comind_analytics.{view}")
                print(f"{count:>10,} {view}")

    print(f"The slowest of {RUNS} runs:")
    for question, (seconds, rows) in timings.items():
        print(f"{seconds * 1000:>7.0f} ms {rows:>5} rows  {question}")
    problems = [f"Too slow: {question}" for question, (seconds, _) in timings.items() if seconds >= MOST_SECONDS]
    print("\n".join(problems) or f"Each took under {MOST_SECONDS} s.")
    sys.exit(int(bool(problems)))


if __name__ == "__main__":
    main()
