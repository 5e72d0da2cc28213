"""Recall in one context of a million memories: beside a tenth of that, and an exhaustive search."""

from collections.abc import Iterator

import psycopg

from benchmarks.phases import AFTER
from benchmarks.speed.lab import TENANT, Lab, print_latencies, recaller
from benchmarks.speed.large import agreement
from benchmarks.speed.targets import Target
from benchmarks.timing import interleaved


def measure(lab: Lab) -> Iterator[Target]:
    huge, large = lab.sizes.huge, lab.sizes.large
    asked, asked_of_large = lab.questions(huge), lab.questions(large)
    url, large_url = lab.database(huge, AFTER), lab.database(large, AFTER)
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
