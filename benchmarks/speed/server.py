"""What the HTTP server adds to a recall, and whether it fails any of 64 clients that never pause."""

import json
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from itertools import count
from multiprocessing import get_context
from multiprocessing.connection import Connection
from urllib.parse import urlsplit

from benchmarks.phases import AFTER, options_of
from benchmarks.speed.corpus import NOW
from benchmarks.speed.lab import SMALL, TENANT, Lab, print_latencies, recaller
from benchmarks.speed.targets import Target
from benchmarks.tables import print_table
from benchmarks.timing import Timed, interleaved
from comind_pg import AsyncComind
from comind_pg.providers import EmbeddingProvider
from comind_pg.server.running import serve

_CLIENTS = 64
_MOST_ADDED_MILLISECONDS = 3
_RECALLS_TO_A_WRITE = 4


def _serve(url: str, home: str, embedder: EmbeddingProvider, parent: Connection) -> None:
    serve(AsyncComind(url, home=home, embedder=embedder, **options_of(AFTER)), "127.0.0.1", 0, parent.send)


@contextmanager
def _server(lab: Lab, url: str) -> Iterator[str]:
    """As `comind-pg serve` with its default limits, but with the corpus's embedder."""
    context = get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(url, lab.home, lab.embedder, theirs))
    process.start()
    theirs.close()
    try:
        yield urlsplit(ours.recv()).netloc
    finally:
        process.terminate()
        process.join()


def _post(connection: HTTPConnection, key: str, path: str, body: object) -> tuple[int, dict]:
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    connection.request("POST", path, json.dumps(body).encode(), headers)
    response = connection.getresponse()
    return response.status, json.loads(response.read())


def _crowd(address: str, keys: list[str], asked: list[str], seconds: float) -> tuple[Counter[object], Timed]:
    """Gives the count of each status, or of each failure to get one."""
    deadline = time.monotonic() + seconds
    timed = Timed([], [])

    def client(number: int) -> None:
        with closing(HTTPConnection(address, timeout=60)) as connection:
            for step in count(number):
                if time.monotonic() > deadline:
                    return
                text, started = asked[step % len(asked)], time.perf_counter()
                is_write = step % (_RECALLS_TO_A_WRITE + 1) == 0
                request = ("/v1/memories", {"content": text}) if is_write else ("/v1/recall", {"query": text})
                try:
                    timed.results.append(_post(connection, keys[number], *request)[0])
                except (OSError, ValueError) as error:
                    timed.results.append(type(error).__name__)
                    connection.close()
                timed.milliseconds.append((time.perf_counter() - started) * 1000)

    with ThreadPoolExecutor(len(keys)) as pool:
        list(pool.map(client, range(len(keys))))
    return Counter(timed.results), timed


def measure(lab: Lab) -> Iterator[Target]:
    url, asked, seconds = lab.copy(SMALL, AFTER), lab.questions(SMALL), 4 * lab.sizes.seconds
    with lab.client(url, AFTER) as db, _server(lab, url) as address, closing(HTTPConnection(address)) as connection:
        mind = db.tenant(TENANT)
        key = mind.create_key().secret
        keys = [mind.create_key(context=f"users/{number}").secret for number in range(_CLIENTS)]

        def over_http(query: str) -> list[str]:
            _, answer = _post(connection, key, "/v1/recall", {"query": query, "now": NOW.isoformat()})
            return [hit["id"] for hit in answer["hits"]]

        timed = interleaved({"direct": recaller(mind), "over HTTP": over_http}, asked)
        statuses, crowd = _crowd(address, keys, asked, seconds)
    if timed["direct"].results != timed["over HTTP"].results:
        raise SystemExit("The server recalled other memories than the client, so the figures would mean nothing")

    print_latencies(f"A recall among {SMALL}, and a request beside {_CLIENTS - 1} others", timed | {"crowded": crowd})
    print_table(
        f"Requests of {_CLIENTS} clients in {seconds} s, a fifth of them writes",
        ["Outcome", "Count"],
        ([str(status), f"{times:,}"] for status, times in statuses.items()),
    )
    added = timed["over HTTP"].p50 - timed["direct"].p50
    yield Target("HTTP recall p50 less the direct one, ms", AFTER, added, "at most", _MOST_ADDED_MILLISECONDS)
    yield Target(f"errors with {_CLIENTS} HTTP clients", AFTER, statuses.total() - statuses[200], "at most", 0)
