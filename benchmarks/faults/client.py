"""A client process: it notes each intent, tries it, and notes the answer. It takes up what the one before it left."""

import os
import random
import time
from pathlib import Path

import psycopg

from benchmarks.faults.faults import BEFORE_ACK, Saboteur
from benchmarks.faults.intents import ERASURES, NOT_RETRIED, Intents
from benchmarks.faults.journal import Event, Journal, Reader, of_kind
from benchmarks.faults.operations import Backend
from benchmarks.faults.proxy import Proxy
from comind_pg import DatabaseError, DatabaseUnavailableError, InvalidInputError, NotFoundError, TurnError
from comind_pg.settings import load_settings

STOP = "stop"
OVERTAKEN = "overtaken by an erasure"
BLOCKED = "erasure timed out behind a transaction"
_PAUSE_SECONDS = 0.1


def cause_of(error: BaseException, intent: Event, is_retry: bool) -> str:
    # First, since psycopg's deadlock is an OperationalError too.
    if "deadlock" in str(error):
        return "deadlock"
    # Only an error that names its cause counts as this.
    is_erasure = intent["kind"] in ERASURES
    if is_erasure and isinstance(error, DatabaseError) and "transaction" in str(error):
        return BLOCKED
    # psycopg lets a Rollback out of its block when the connection is too far gone to take the ROLLBACK.
    if isinstance(error, DatabaseUnavailableError | psycopg.OperationalError | psycopg.Rollback):
        return "unavailable"
    if intent["kind"] == "turn" and isinstance(error, InvalidInputError) and "erased" in str(error):
        return OVERTAKEN
    if intent["kind"] == "erase a memory" and isinstance(error, NotFoundError) and is_retry:
        return "erased already"
    return "turn failed" if isinstance(error, TurnError) else "unexpected"


def unfinished(events: list[Event]) -> list[Event]:
    ended = {event["id"] for event in events if event["event"] in ("ack", "dropped")}
    return [intent for intent in of_kind(events, "intent") if intent["id"] not in ended]


class Client:
    def __init__(self, url: str, folder: Path, seed: int, tenants: int, slot: int, life: int) -> None:
        self._journal = Journal(folder, f"client-{slot}-{life}")
        self._saboteur = Saboteur(self._journal, random.Random(f"faults {seed} {slot} {life}"))
        self.intents = Intents(random.Random(f"intents {seed} {slot} {life}"), tenants, slot, life)
        self._lease_seconds = load_settings().turn_lease_seconds
        self._supervisor = os.getppid()
        # Intents in doubt, each with the time of its next try.
        self._retries: list[tuple[float, Event]] = []
        for intent in unfinished(Reader(folder, f"client-{slot}-*").events()):
            self._put_off(intent, is_cut_off=True)
        self._backend = self._connect(url, self._route(url))

    def run(self) -> None:
        intents = iter(self.intents)
        self._journal.write("ready")
        while os.getppid() == self._supervisor:
            if self._retries and self._retries[0][0] <= time.monotonic():
                self.retry()
            elif not (self._journal.folder / STOP).exists():
                self.begin(next(intents))
            elif self._retries:
                time.sleep(_PAUSE_SECONDS)
            else:
                break
        self.close()

    def begin(self, intent: Event) -> None:
        self._try(self._journal.write("intent", **intent), is_retry=False)

    def retry(self) -> None:
        self._try(self._retries.pop(0)[1], is_retry=True)

    def close(self) -> None:
        self._backend.close()
        self._journal.write("closed")

    def _route(self, url: str) -> str:
        return Proxy(url, self._saboteur.goes_silent).url

    def _connect(self, url: str, proxied_url: str) -> Backend:
        """A client cannot be made during an outage. Once made, it is never made again."""
        while True:
            try:
                return Backend(url, proxied_url, self._journal, self._saboteur)
            except DatabaseUnavailableError:
                if os.getppid() != self._supervisor:
                    raise
                time.sleep(_PAUSE_SECONDS)

    def _try(self, intent: Event, is_retry: bool) -> None:
        note = {"id": intent["id"], "kind": intent["kind"], "began": time.monotonic(), "is_retry": is_retry}
        try:
            answer = self._backend.perform(intent)
        except Exception as error:
            cause = cause_of(error, intent, is_retry)
            self._journal.write("error", cause=cause, message=repr(error), **note)
            if cause == "erased already":
                self._journal.write("ack", **note)
            elif cause in ("unavailable", "turn failed", BLOCKED):
                time.sleep(_PAUSE_SECONDS)
                self._put_off(intent, is_cut_off=cause == "unavailable")
            else:
                self._journal.write("dropped", id=intent["id"])
            return
        if intent["kind"] in ("write", "bulk write"):
            self._saboteur.may_die(BEFORE_ACK)
        self._journal.write("ack", **note, **answer)
        self.intents.note(intent, answer.get("ids", {}))

    def _put_off(self, intent: Event, is_cut_off: bool) -> None:
        if intent["kind"] in NOT_RETRIED:
            self._journal.write("dropped", id=intent["id"])
            return
        # An earlier try of a turn would only wait for the lease, and do no other work meanwhile.
        is_leased = is_cut_off and intent["kind"] == "turn"
        if is_leased:
            self.intents.leave_thread()
        self._retries.append((time.monotonic() + self._lease_seconds if is_leased else 0, intent))
        self._retries.sort(key=lambda retry: retry[0])
