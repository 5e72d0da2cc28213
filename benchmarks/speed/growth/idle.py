"""What a client holds once it is idle, and what is left of clients that are made for one request and never closed."""

import threading
import time
from collections.abc import Iterator

import psycopg
from psycopg.conninfo import conninfo_to_dict

from benchmarks.phases import AFTER
from benchmarks.scratch import drop_database
from benchmarks.speed.lab import TENANT, Lab
from benchmarks.speed.targets import Target
from benchmarks.tables import print_table
from benchmarks.timing import milliseconds

# In place of the default minute. The engine polls at its default rate.
_IDLE_SECONDS = 3
_SETTLING_SECONDS = 4 * _IDLE_SECONDS
_WATCHED_SECONDS = 10
_REQUESTS = 100
# What one client may hold: its pool, and its engine's.
_MOST_CONNECTIONS = 11

_CONNECTIONS = """
    SELECT (SELECT count(*) FROM pg_stat_activity a WHERE a.datid = d.datid AND a.backend_type = 'client backend'),
        d.sessions
    FROM pg_stat_database d WHERE d.datname = %s"""


def _connections(admin: psycopg.Connection, url: str) -> tuple[int, int]:
    """Those that are open, and those that have ever been made."""
    return admin.execute(_CONNECTIONS, [conninfo_to_dict(url)["dbname"]]).fetchone()


def _idle(lab: Lab, admin: psycopg.Connection, url: str) -> Iterator[Target]:
    with lab.client(url, AFTER, idle_seconds=_IDLE_SECONDS) as db:
        mind = db.tenant(TENANT)
        mind.remember("The last thing before a quiet night")
        time.sleep(_SETTLING_SECONDS)
        held, made_before = _connections(admin, url)
        time.sleep(_WATCHED_SECONDS)
        made = _connections(admin, url)[1] - made_before
        first, second = (milliseconds(mind.recall, "night") for _ in range(2))
    header = ["Connections held", f"Made in {_WATCHED_SECONDS} s", "First recall after, ms", "Second, ms"]
    print_table("An idle client", header, [[held, made, f"{first:.0f}", f"{second:.0f}"]])
    # With no connection there is no query either.
    yield Target("an idle client: connections held or made", "", held + made, "at most", 0)


def _never_closed(lab: Lab, admin: psycopg.Connection, url: str) -> Iterator[Target]:
    threads_before, most = set(threading.enumerate()), 0
    for number in range(_REQUESTS):
        lab.client(url, AFTER).tenant(TENANT).remember(f"Request {number}")
        most = max(most, _connections(admin, url)[0])
    time.sleep(_IDLE_SECONDS)
    left, threads = _connections(admin, url)[0], len(set(threading.enumerate()) - threads_before)
    header = ["Most connections at once", "Connections left", "Threads left"]
    print_table(f"{_REQUESTS} clients that are never closed", header, [[most, left, threads]])
    yield Target("clients that are never closed: connections at once", "", most, "at most", _MOST_CONNECTIONS)
    yield Target("clients that are never closed: connections and threads left", "", left + threads, "at most", 0)


def measure(lab: Lab) -> Iterator[Target]:
    url = lab.empty_database()
    with psycopg.connect(lab.url, autocommit=True) as admin:
        yield from _idle(lab, admin, url)
        yield from _never_closed(lab, admin, url)
    drop_database(lab.url, url)
