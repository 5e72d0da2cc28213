"""Small things that many tests need."""

import multiprocessing
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

from comind_pg.testing import HashEmbedder


def day(spelled):
    return datetime.fromisoformat(spelled).replace(tzinfo=UTC)


def contents(memories):
    return [memory.content for memory in memories]


def ids(memories):
    return [memory.id for memory in memories]


def at_once(count, work):
    """Runs work(index) in that many threads, released together."""
    barrier = threading.Barrier(count)

    def run(index):
        barrier.wait()
        return work(index)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))


def eventually(check, seconds=60):
    """Waits for background work. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


class Clock:
    """The real time, and as much more as a test has let pass."""

    ahead = timedelta()

    def __call__(self):
        return datetime.now(UTC) + self.ahead

    def advance(self, **span):
        self.ahead += timedelta(**span)


def events(admin, action):
    query = "SELECT tenant, payload::jsonb FROM comind_private.audit_events WHERE action = %s ORDER BY id"
    return admin.execute(query, [action]).fetchall()


class ScriptedEmbedder:
    """Gives each text the vector that a function chooses."""

    def __init__(self, vector_of, name="scripted"):
        self.vector_of, self.name = vector_of, name

    def embed_documents(self, texts):
        return [self.vector_of(text) for text in texts]

    embed_queries = embed_documents


class WatchedEmbedder(HashEmbedder):
    """Records the documents that it embeds, and can be switched off."""

    is_down = False

    def __init__(self, **options):
        super().__init__(**options)
        self.seen = []

    def embed_documents(self, texts):
        self._answer()
        self.seen += texts
        return super().embed_documents(texts)

    def embed_queries(self, texts):
        self._answer()
        return HashEmbedder.embed_documents(self, texts)

    def _answer(self):
        if self.is_down:
            raise ConnectionError("scripted outage")


def tables(admin):
    query = (
        "SELECT oid::regclass::text FROM pg_class WHERE relkind = 'r' AND relnamespace::regnamespace::text ~ '^comind'"
    )
    return [name for [name] in admin.execute(query)]


def activity(admin):
    """The view of every session: on Citus, a call waits on its worker."""
    return admin.execute("SELECT coalesce(to_regclass('citus_stat_activity'), 'pg_stat_activity')::text").fetchone()[0]


def columns_holding(admin, marker, *, regex=False):
    """Searches every column of every table in the catalogue, so a table added later is searched too."""
    query = "SELECT DISTINCT c.key FROM {} t, jsonb_each_text(to_jsonb(t)) c WHERE c.value {} %s"
    operator, pattern = ("~*", marker) if regex else ("ILIKE", f"%{marker}%")
    return {
        f"{table.split('.')[1]}.{column}"
        for table in tables(admin)
        for [column] in admin.execute(query.format(table, operator), [pattern])
    }


def notes(count, **fields):
    return [{"content": f"note number {number}", **fields} for number in range(count)]


def in_child(work):
    process = multiprocessing.get_context("fork").Process(target=work)
    process.start()
    return process
