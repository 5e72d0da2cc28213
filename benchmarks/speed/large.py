"""Recall in a large tenant: beside the bare queries, a tenant of a tenth the size, and an exhaustive search."""

from collections.abc import Iterator
from statistics import mean

import psycopg

from benchmarks.phases import AFTER, BEFORE
from benchmarks.speed.bare import BareQueries
from benchmarks.speed.lab import TENANT, Lab, print_latencies, recaller
from benchmarks.speed.targets import Target
from benchmarks.timing import interleaved
from comind_pg import Mind

_MOST_EXHAUSTIVE_CALLS = 200


def agreement(mind: Mind, admin: psycopg.Connection, asked: list[str], found: list[list[str]]) -> float:
    """The mean share of the exhaustive top ten that the default search found too."""
    names = ["exact_below", "postings_budget"]
    highest = dict(admin.execute("SELECT name, high FROM comind_private.ranking_weights").fetchall())
    mind.set_profile("exhaustive", {name: highest[name] for name in names})
    # The search's budgets were tuned on the first questions.
    last = slice(-_MOST_EXHAUSTIVE_CALLS, None)
    exhaustive = map(recaller(mind, profile="exhaustive"), asked[last])
    return mean(len({*best} & {*ids}) / len(best) for best, ids in zip(exhaustive, found[last], strict=True))


def measure(lab: Lab) -> Iterator[Target]:
    large, medium = lab.sizes.large, lab.sizes.medium
    asked, asked_of_medium = lab.questions(large), lab.questions(medium)
    url, medium_url = lab.database(large, AFTER), lab.database(medium, AFTER)
    with (
        lab.client(url, AFTER) as db,
        lab.client(medium_url, AFTER) as medium_db,
        lab.client(lab.database(large, BEFORE), BEFORE) as before,
        psycopg.connect(url, autocommit=True) as admin,
    ):
        bare = BareQueries(admin, TENANT, lab.embedder, asked)
        in_large, in_medium = recaller(db.tenant(TENANT)), recaller(medium_db.tenant(TENANT))
        contenders = {
            f"comind-pg at {large:,}": lambda n: in_large(asked[n]),
            f"comind-pg, a tenant of {medium:,}": lambda n: in_medium(asked_of_medium[n]),
            "bare HNSW, top 100": lambda n: bare.nearest(asked[n]),
            "bare postings, top 100": lambda n: bare.by_words(asked[n]),
        }
        timed = interleaved(contenders, range(len(asked)))
        ours, ours_in_medium, nearest, by_words = timed.values()
        same = agreement(db.tenant(TENANT), admin, asked, ours.results)
        # By itself, since its scans of every vector would push the others' pages out of the cache.
        unindexed = {f"comind-pg at {large:,}, before any job has run": recaller(before.tenant(TENANT))}
        timed |= interleaved(unindexed, asked[:_MOST_EXHAUSTIVE_CALLS])
    print_latencies(f"Recall in a tenant of {large:,}", timed)

    name, unjudged = f"recall p50 at {large:,}", lab.unless_full("large")
    over_bare, growth = ours.p50 / (nearest.p50 + by_words.p50), ours.p50 / ours_in_medium.p50
    yield Target(f"{name}, over the two bare queries", AFTER, over_bare, "at most", 2.5, unjudged)
    yield Target(f"{name}, over ours at {medium:,}", AFTER, growth, "at most", 3, lab.unless_full("large", "medium"))
    yield Target(f"top 10 at {large:,}, shared with the exhaustive ranking", AFTER, same, "at least", 0.95, unjudged)
