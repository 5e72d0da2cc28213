"""The kinds of fault, and those that strike from inside a client."""

import os
import random
import signal
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks.faults.journal import Journal
from comind_pg.testing import HashEmbedder

OUTAGE = "PostgreSQL stopped in immediate mode"
WORKER_KILL = "worker killed"
CLIENT_KILL = "client killed at any point"
IN_TOOL = "client killed in a tool, after its effect"
AFTER_TOOL = "client killed after a tool had finished"
IN_TRANSACTION = "client killed in its own transaction"
BEFORE_ACK = "client killed after a commit, before noting it"
SILENCE = "connection went silent in a write"
LONG_TRANSACTION = "caller held a transaction open"
KILLS_FROM_INSIDE = (IN_TOOL, AFTER_TOOL, IN_TRANSACTION, BEFORE_ACK)
FROM_INSIDE = (*KILLS_FROM_INSIDE, "embedder failed", "embedder hung", "model failed", "model hung")
QUICK_FAULTS = (OUTAGE, WORKER_KILL, CLIENT_KILL, *FROM_INSIDE)
# Each can last as long as a call's deadline.
SLOW_FAULTS = (SILENCE, LONG_TRANSACTION)
FAULTS = (*QUICK_FAULTS, *SLOW_FAULTS)
# How long after its deadline a call may take to end, on a busy machine.
LATE_SECONDS = 10

_FAILING_SHARE = 0.03
# Long enough for the client to rest its embedder afterwards.
_HANG_SECONDS = 2.1


def arm(folder: Path, fault: str) -> None:
    """The next client that comes to the fault's place suffers it."""
    (folder / fault).touch()


class Saboteur:
    def __init__(self, journal: Journal, chance: random.Random) -> None:
        self._journal, self._chance = journal, chance

    def may_die(self, fault: str) -> None:
        if self._takes(fault):
            self._journal.write("fault", fault=fault, victim=self._journal.process)
            os.kill(os.getpid(), signal.SIGKILL)

    def may_fail(self, provider: str) -> None:
        if self._takes(fault := f"{provider} hung"):
            self._journal.write("fault", fault=fault)
            time.sleep(_HANG_SECONDS)
            raise TimeoutError("a scripted hang")
        if self._takes(fault := f"{provider} failed") or self._chance.random() < _FAILING_SHARE:
            self._journal.write("fault", fault=fault)
            raise ConnectionError("a scripted failure")

    def goes_silent(self, request: bytes) -> bool:
        if b"remember_many" in request and self._takes(SILENCE):
            self._journal.write("fault", fault=SILENCE)
            return True
        return False

    def _takes(self, fault: str) -> bool:
        try:
            (self._journal.folder / fault).unlink()
        except FileNotFoundError:
            return False
        return True


class FailingEmbedder(HashEmbedder):
    def __init__(self, saboteur: Saboteur) -> None:
        super().__init__()
        self._saboteur = saboteur

    def embed_documents(self, texts: Sequence[str]) -> list[list[float]]:
        self._saboteur.may_fail("embedder")
        return super().embed_documents(texts)

    def embed_queries(self, texts: Sequence[str]) -> list[list[float]]:
        return self.embed_documents(texts)
