"""The CPU of a write and a recall on Citus, over that of an undistributed database. Exits with 1 if a ratio is over 3.

The nodes must run on Linux, and have no other work: all the CPU time of their processes counts.
"""

import argparse
import secrets
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import count, cycle, islice
from typing import Any

import psycopg

import comind_pg
from benchmarks.cluster import database_on, distributed_database, nodes_of
from benchmarks.scratch import tidy
from benchmarks.speed.corpus import CorpusEmbedder, messages, questions
from benchmarks.speed.targets import Target, judge
from benchmarks.tables import print_table
from comind_pg import Comind, Mind

MOST_TIMES = 3
SINGLE, CITUS = "One server", "Citus"
# The databases take turns, so that the machine's noise falls on both alike.
_ROUNDS = 4
# PostgreSQL plans a statement five times before it keeps a generic plan.
_WARM_UP_CALLS = 8
_MILLISECONDS_PER_TICK = 10
# Fields 14 to 17 of /proc/PID/stat are the ticks of a process, and of its children that have ended.
_TICKS = """
    WITH processes (pid) AS (
        SELECT split_part(pg_read_file('postmaster.pid'), E'\\n', 1)::integer
        UNION
        SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid()
    )
    SELECT coalesce(sum(ticks::bigint), 0)::bigint
    FROM processes,
        split_part(pg_read_file(format('/proc/%s/stat', pid), 0, 1000, true), ') ', -1) from_third_field,
        unnest((string_to_array(from_third_field, ' '))[12:15]) ticks
"""
_SHARD = "SELECT get_shard_id_for_distribution_column('comind_private.memories', %s::text)"

Call = Callable[[Mind, int], object]


def options(arguments: Sequence[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.citus", description=__doc__)
    parser.add_argument("url", help="a superuser's URL of a coordinator that has workers")
    parser.add_argument("--shards", type=int, default=32, help="each gets one tenant (default: 32)")
    parser.add_argument("--memories", type=int, default=600, help="in each tenant (default: 600)")
    parser.add_argument("--calls", type=int, default=256, help="of each kind (default: 256)")
    chosen = parser.parse_args(arguments)
    for name in ("shards", "memories", "calls"):
        if getattr(chosen, name) < 1:
            parser.error(f"--{name} must be at least 1")
    return chosen


def one_tenant_a_shard(url: str, shards: int) -> list[str]:
    names, tenants = (f"tenant-{number}" for number in count()), {}
    with psycopg.connect(url) as admin:
        while len(tenants) < shards:
            name = next(names)
            tenants.setdefault(admin.execute(_SHARD, [name]).fetchone(), name)
    return list(tenants.values())


def cpu_milliseconds(nodes: Sequence[psycopg.Connection[Any]]) -> int:
    return _MILLISECONDS_PER_TICK * sum(ticks for node in nodes for [ticks] in node.execute(_TICKS))


class Contender:
    """A client with new connections, and the servers whose CPU it uses."""

    def __init__(self, db: Comind, tenants: Sequence[str], nodes: Sequence[psycopg.Connection[Any]]) -> None:
        self._minds, self._nodes, self._numbers = cycle([db.tenant(tenant) for tenant in tenants]), nodes, count()

    def spend(self, call: Call, times: int) -> int:
        before = cpu_milliseconds(self._nodes)
        for mind in islice(self._minds, times):
            call(mind, next(self._numbers))
        return cpu_milliseconds(self._nodes) - before


def compare(contenders: dict[str, Contender], call: Call, tenants: int, calls: int) -> list[float]:
    """The milliseconds of a call on one server and on Citus, and then what warming each up for a tenant took."""
    warming = {name: each.spend(call, _WARM_UP_CALLS * tenants) for name, each in contenders.items()}
    spent: Counter[str] = Counter()
    times = -(-calls // _ROUNDS)
    for _ in range(_ROUNDS):
        for name, each in contenders.items():
            spent[name] += each.spend(call, times)
    steady = {name: spent[name] / (times * _ROUNDS) for name in contenders}
    return [*steady.values(), *(warming[name] / tenants - _WARM_UP_CALLS * steady[name] for name in contenders)]


def benchmark(chosen: argparse.Namespace) -> int:
    stored = list(messages(chosen.memories))
    asked = questions(stored, chosen.calls)
    new = [{**message, "source_id": None} for message in messages(chosen.calls, seed=1)]
    calls: dict[str, Call] = {
        "recall": lambda mind, number: mind.recall(asked[number % len(asked)].text),
        "write": lambda mind, number: mind.remember(**new[number % len(new)]),
    }
    rows, targets = [], []
    with ExitStack() as stack:
        home = stack.enter_context(tempfile.TemporaryDirectory(prefix="comind-bench-"))
        client = partial(
            Comind, home=home, embedder=CorpusEmbedder(), autonomy=False, audit_hmac_secret=secrets.token_hex()
        )
        nodes = [stack.enter_context(psycopg.connect(url, autocommit=True)) for url in nodes_of(chosen.url)]
        [single] = stack.enter_context(database_on([chosen.url]))
        comind_pg.migrate(single)
        distributed = stack.enter_context(distributed_database(chosen.url, chosen.shards))
        tenants = one_tenant_a_shard(distributed, chosen.shards)
        for url in (single, distributed):
            with client(url) as db:
                for tenant in tenants:
                    db.tenant(tenant).remember_many(stored)
            tidy(url)
        for kind, call in calls.items():
            for who, called in (("in one tenant", tenants[:1]), (f"in {len(tenants)} tenants by turns", tenants)):
                with client(single) as on_one, client(distributed) as on_citus:
                    contenders = {
                        SINGLE: Contender(on_one, called, nodes[:1]),
                        CITUS: Contender(on_citus, called, nodes),
                    }
                    figures = compare(contenders, call, len(called), chosen.calls)
                rows.append([f"A {kind} {who}", *(f"{figure:.1f}" for figure in figures)])
                ratio = figures[1] / figures[0] if figures[0] else float("inf")
                measure = f"CPU for a {kind} {who}, over one server's"
                targets.append(Target(measure, "before", ratio, "at most", MOST_TIMES))
    sizes = f"{len(nodes) - 1} workers, {chosen.shards} shards, tenants of {chosen.memories}"
    print_table(
        f"Milliseconds of the servers' CPU: {sizes}",
        ["Call", SINGLE, CITUS, f"{SINGLE}, to warm up for a tenant", f"{CITUS}, to warm up for a tenant"],
        rows,
    )
    return judge(targets)


if __name__ == "__main__":
    sys.exit(benchmark(options()))
