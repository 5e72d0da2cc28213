"""Recall in a large tenant: beside the bare queries, a tenant of a tenth the size, and an exhaustive search."""

from collections.abc import Iterator
from statistics import mean

import psycopg

from benchmarks.phases import PHASES
from benchmarks.speed.bare import BareQueries
from benchmarks.speed.lab import TENANT, Lab, print_latencies, recaller
from benchmarks.speed.targets import Target
from benchmarks.timing import interleaved
from comind_pg import Mind

_MOST_EXHAUSTIVE_CALLS = 200


def _agreement(mind: Mind, admin: psycopg.Connection, asked: list[str], found: list[list[str]]) -> float:
    """The mean share of the exhaustive top ten that the default search found too."""
    names = ["exact_below", "postings_budget"]
    highest = dict(admin.execute("SELECT name, high FROM ranking_weights WHERE name = ANY (%s)", [names]).fetchall())
    mind.set_profile("exhaustive", {name: highest[name] for name in names})
    exhaustive = map(recaller(mind, profile="exhaustive"), asked[:_MOST_EXHAUSTIVE_CALLS])
    return mean(len({*best} & {*ids}) / len(best) for best, ids in zip(exhaustive, found, strict=False))


def measure(lab: Lab) -> Iterator[Target]:
    large, medium = lab.sizes.large, lab.sizes.medium
    asked, asked_of_medium = lab.questions(large), lab.questions(medium)
    for phase in PHASES:
        url, medium_url = lab.database(large, phase), lab.database(medium, phase)
        with (
            lab.client(url, phase) as db,
            lab.client(medium_url, phase) as medium_db,
            psycopg.connect(url, autocommit=True) as admin,
        ):
            bare = BareQueries(admin, TENANT, lab.embedder, asked)
            in_large, in_medium = recaller(db.tenant(TENANT)), recaller(medium_db.tenant(TENANT))
            contenders = {
                f"comind-pg at {large:,}": lambda n, recall=in_large: recall(asked[n]),
                f"comind-pg, a tenant of {medium:,}": lambda n, recall=in_medium: recall(asked_of_medium[n]),
                "bare HNSW, top 100": lambda n, bare=bare: bare.nearest(asked[n]),
                "bare postings, top 100": lambda n, bare=bare: bare.by_words(asked[n]),
            }
            timed = interleaved(contenders, range(len(asked)))
            print_latencies(f"Recall in a tenant of {large:,}, {phase} consolidation", timed)
            ours, ours_in_medium, nearest, by_words = timed.values()
            same = _agreement(db.tenant(TENANT), admin, asked, ours.results)

        name, unjudged = f"recall p50 at {large:,}", lab.unless_full("large")
        over_bare, growth = ours.p50 / (nearest.p50 + by_words.p50), ours.p50 / ours_in_medium.p50
        yield Target(f"{name}, over the two bare queries", phase, over_bare, "at most", 3, unjudged)
        yield Target(
            f"{name}, over ours at {medium:,}", phase, growth, "at most", 3, lab.unless_full("large", "medium")
        )
        yield Target(
            f"top 10 at {large:,}, shared with the exhaustive ranking", phase, same, "at least", 0.95, unjudged
        )
