"""A caller that keeps a write open, while its context is erased and others are written to."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import count
from typing import Any

import psycopg

from benchmarks.faults.client import cause_of
from benchmarks.faults.faults import LONG_TRANSACTION
from benchmarks.faults.intents import SHARED_CONTEXT
from benchmarks.faults.journal import Event, Journal, new_mark
from benchmarks.faults.operations import note
from comind_pg import Comind, ComindError
from comind_pg.testing import HashEmbedder

_LEAST_SECONDS = 2
# For the erasure to take its place in the queue, before the writes that must not queue behind it.
_HEAD_START_SECONDS = 0.5
_TICK_SECONDS = 0.05
_WRITES_HELD_UP = """
    WITH RECURSIVE behind (pid) AS (
        SELECT pg_backend_pid()
        UNION
        SELECT waiting.pid FROM behind, pg_locks waiting
        WHERE NOT waiting.granted AND behind.pid = ANY (pg_blocking_pids(waiting.pid))
    )
    SELECT application_name FROM behind JOIN pg_stat_activity USING (pid)
    WHERE pid <> pg_backend_pid() AND query ~ 'remember_many|conclude|begin_turn|finish_turn'
"""
# On Citus the waits are on the workers, whose processes go by the global id of their client's on the coordinator.
_WRITES_HELD_UP_ON_CITUS = """
    WITH RECURSIVE behind (global_pid) AS (
        SELECT citus_backend_gpid()
        UNION
        SELECT waits.waiting_gpid FROM behind JOIN citus_lock_waits waits ON waits.blocking_gpid = behind.global_pid
    )
    SELECT application_name FROM behind JOIN pg_stat_activity ON pid = citus_pid_for_gpid(global_pid)
    WHERE pid <> pg_backend_pid() AND query ~ 'remember_many|conclude|begin_turn|finish_turn'
"""


def writers_behind(connection: psycopg.Connection[Any]) -> set[str]:
    """The processes whose writes wait for this connection's locks, directly or behind another that waits."""
    connection.execute("SELECT pg_stat_clear_snapshot()")
    has_citus = connection.execute("SELECT FROM pg_extension WHERE extname = 'citus'").rowcount > 0
    return {name for [name] in connection.execute(_WRITES_HELD_UP_ON_CITUS if has_citus else _WRITES_HELD_UP)}


class LongTransaction:
    """It writes to a context of its own in the busiest tenant, so no other write has a reason to wait for it."""

    def __init__(self, url: str, journal: Journal, tenants: int, life: int, most_seconds: float) -> None:
        self._url, self._journal, self._life, self._most_seconds = url, journal, life, most_seconds
        self._context, self._other_tenant = f"vault-{life}", tenants - 1
        self._numbers = count()
        self._db = Comind(url, embedder=HashEmbedder(), autonomy=False)

    def run(self) -> None:
        with self._db, ThreadPoolExecutor() as threads, psycopg.connect(self._url) as connection:
            held = self._intend("held write", 0, self._context)
            [mark] = held["marks"]
            memory = self._db.tenant(held["tenant"]).using(connection).remember(note(mark), context=self._context)
            self._journal.write("fault", fault=LONG_TRANSACTION)

            erasure = self._intend("erase a context", 0, self._context)
            calls = {"the erasure of its context": threads.submit(self._try, erasure)}
            time.sleep(_HEAD_START_SECONDS)
            for name, tenant in (("a write to another context", 0), ("a write to another tenant", self._other_tenant)):
                calls[name] = threads.submit(self._try, self._intend("write beside it", tenant, SHARED_CONTEXT))
            self._hold(connection, calls)

            connection.commit()
            self._acknowledge(held, held["at"], ids={mark: memory.id})
            for call in calls.values():
                call.result()
            self._try(self._intend("erase a context", 0, self._context))
        self._journal.write("closed")

    def _hold(self, connection: psycopg.Connection[Any], calls: dict[str, Future[None]]) -> None:
        """Until every call has ended, which each must do without the commit."""
        began = time.monotonic()
        held_up: set[str] = set()
        while True:
            held_up |= writers_behind(connection)
            unended = [name for name, call in calls.items() if not call.done()]
            if time.monotonic() - began > (self._most_seconds if unended else _LEAST_SECONDS):
                break
            time.sleep(_TICK_SECONDS)
        self._journal.write("held", seconds=time.monotonic() - began, held_up=sorted(held_up), unended=unended)

    def _intend(self, kind: str, tenant: int, context: str) -> Event:
        number = next(self._numbers)
        marks = [] if kind == "erase a context" else [new_mark(tenant, self._life, number)]
        place = {"tenant": f"tenant-{tenant}", "context": context}
        return self._journal.write(
            "intent", id=f"long-{self._life}-{number}", kind=kind, marks=marks, erases=[], **place
        )

    def _try(self, intent: Event) -> None:
        mind, began = self._db.tenant(intent["tenant"]), time.monotonic()
        try:
            if intent["kind"] == "erase a context":
                self._acknowledge(intent, began, erased=mind.forget(context=intent["context"]).erased)
            else:
                [mark] = intent["marks"]
                self._acknowledge(intent, began, ids={mark: mind.remember(note(mark), context=intent["context"]).id})
        except ComindError as error:
            cause = cause_of(error, intent, is_retry=False)
            self._journal.write(
                "error", id=intent["id"], kind=intent["kind"], began=began, cause=cause, message=repr(error)
            )

    def _acknowledge(self, intent: Event, began: float, **answer: object) -> None:
        self._journal.write("ack", id=intent["id"], kind=intent["kind"], began=began, is_retry=False, **answer)
