"""Run with the released package first on the path. It imports nothing else of today's, but the corpus."""

import json
import sys
import threading
import time
from collections.abc import Callable
from itertools import count, islice

import comind_pg
from benchmarks.speed.corpus import NOW, CorpusEmbedder, messages, questions
from comind_pg import Comind

TENANT = "tenant-0"
_BATCH = 1000
_PAUSE_SECONDS = 0.02


def fill(url: str, home: str, size: int) -> None:
    comind_pg.migrate(url)
    remaining = messages(size)
    with Comind(url, home=home, embedder=CorpusEmbedder(), llm="none", autonomy=False) as db:
        while batch := list(islice(remaining, _BATCH)):
            db.tenant(TENANT).remember_many(batch)


def use(url: str, home: str, size: int) -> None:
    """Reads and writes, with jobs on, until its input ends. Then prints the kind, times and error of each call."""
    asked = [question.text for question in questions(list(messages(size)), 500)]
    calls, stop = [], threading.Event()

    def repeat(kind: str, call: Callable[[int], object]) -> None:
        for number in count():
            started, error = time.time(), None
            try:
                call(number)
            except Exception as failure:
                error = repr(failure)
            calls.append([kind, started, time.time(), error])
            if stop.wait(_PAUSE_SECONDS):
                return

    with Comind(url, home=home, embedder=CorpusEmbedder(), llm="none") as db:
        mind = db.tenant(TENANT)
        kinds = {
            "recall": lambda number: mind.recall(asked[number % len(asked)], now=NOW)[0],
            "write": lambda number: mind.remember(f"{asked[number % len(asked)]} ({number})"),
        }
        threads = [threading.Thread(target=repeat, args=kind) for kind in kinds.items()]
        for thread in threads:
            thread.start()
        print("started", flush=True)
        sys.stdin.read()
        stop.set()
        for thread in threads:
            thread.join()
    print(json.dumps(calls))


if __name__ == "__main__":
    step, url, home, size = sys.argv[1:]
    {"fill": fill, "use": use}[step](url, home, int(size))
