"""Recall in one context of a million memories: beside a tenth of that, and an exhaustive search."""

import sys
from collections.abc import Iterator

import psycopg

from benchmarks.phases import AFTER, BEFORE, consolidate
from benchmarks.scratch import new_database, tidy
from benchmarks.speed.corpus import CorpusEmbedder
from benchmarks.speed.lab import TENANT, Lab, print_latencies, recaller
from benchmarks.speed.large import agreement
from benchmarks.speed.targets import Target
from benchmarks.timing import interleaved

_GRAPH = "comind_private.vectors_graph_384"


def _consolidated(lab: Lab, size: int) -> str:
    """The graph is built in one go, in minutes. The job would take hours over it."""
    url = new_database(lab.url, copy_of=lab.database(size, BEFORE))
    print(f"Consolidating {size:,} memories", file=sys.stderr)
    with psycopg.connect(url, autocommit=True) as admin:
        [definition] = admin.execute("SELECT pg_get_indexdef(%s::regclass)", [_GRAPH]).fetchone()
        admin.execute(f"DROP INDEX {_GRAPH}")
        consolidate(url, lab.home, CorpusEmbedder(), [TENANT])
        admin.execute("SET maintenance_work_mem = '3GB'; SET max_parallel_maintenance_workers = 0")
        admin.execute(definition)
    tidy(url)
    return url


def measure(lab: Lab) -> Iterator[Target]:
    huge, large = lab.sizes.huge, lab.sizes.large
    asked, asked_of_large = lab.questions(huge), lab.questions(large)
    url, large_url = _consolidated(lab, huge), lab.database(large, AFTER)
    with (
        lab.client(url, AFTER) as db,
        lab.client(large_url, AFTER) as large_db,
        psycopg.connect(url, autocommit=True) as admin,
    ):
        in_huge, in_large = recaller(db.tenant(TENANT)), recaller(large_db.tenant(TENANT))
        contenders = {
            f"at {huge:,}": lambda n: in_huge(asked[n]),
            f"at {large:,}": lambda n: in_large(asked_of_large[n]),
        }
        timed = interleaved(contenders, range(len(asked)))
        ours, ours_in_large = timed.values()
        same = agreement(db.tenant(TENANT), admin, asked, ours.results)
    print_latencies("Recall in one context", timed)

    growth, unjudged = ours.p50 / ours_in_large.p50, lab.unless_full("huge", "large")
    yield Target(f"recall p50 at {huge:,}, over ours at {large:,}", AFTER, growth, "at most", 2, unjudged)
    yield Target(f"top 10 at {huge:,}, shared with the exhaustive ranking", AFTER, same, "at least", 0.95, unjudged)
