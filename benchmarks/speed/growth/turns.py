"""Bytes on disk for each turn of one long thread, by table, before and after its trace is archived."""

from collections import Counter
from collections.abc import Iterator

import psycopg

from benchmarks.phases import AFTER, BEFORE, consolidate
from benchmarks.speed.corpus import NOW, messages
from benchmarks.speed.lab import SMALL, TENANT, Lab
from benchmarks.speed.storage import bytes_by_table
from benchmarks.speed.targets import Target
from benchmarks.tables import print_table
from comind_pg.testing import ScriptedLLM

# Enough that whole pages and free-space maps do not count for much.
_TURNS = 500
_MESSAGE_BYTES = 140
_REPLY_BYTES = 300
_LEAST_BYTES_SHOWN = 50

_MEMORIES = "its memories, with their postings and vectors"
_AUDIT = "its audit events"
_TRACE = "its trace and its uses of memories"


def _texts(size: int, seed: int) -> Iterator[str]:
    """Chat about the tenant's own topics, cut to length."""
    text = ""
    for message in messages(10 * _TURNS, seed):
        text += message["content"] + " "
        if len(text) >= size:
            yield text[: size - 1] + "."
            text = ""


def _run_turns(lab: Lab, url: str) -> None:
    asked, replies = _texts(_MESSAGE_BYTES, seed=1), _texts(_REPLY_BYTES, seed=2)
    llm = ScriptedLLM(lambda prompt: next(replies))
    with lab.client(url, BEFORE, llm=llm) as db:
        for _ in range(_TURNS):
            db.tenant(TENANT).run_agent(next(asked), thread="long", at=NOW)


def _part_of(table: str, of_memories: set[str]) -> str:
    if table.startswith("audit_"):
        return _AUDIT
    return _MEMORIES if table in of_memories else _TRACE


def _sizes(url: str) -> Counter[str]:
    rows, indexes = bytes_by_table(url)
    return rows + indexes


def _live_sizes(url: str) -> Counter[str]:
    """Without the free space that a burst of turns leaves, and that later rows would fill."""
    with psycopg.connect(url, autocommit=True) as admin:
        admin.execute("VACUUM FULL")
    return _sizes(url)


def measure(lab: Lab) -> Iterator[Target]:
    url = lab.copy(SMALL, AFTER)
    at_first = _sizes(url)
    of_memories = set(at_first - _sizes(lab.empty_database()))
    _run_turns(lab, url)

    grown = []
    for options in ({}, {"trace_retention_days": 0}):
        consolidate(url, lab.home, lab.embedder, [TENANT], **options)
        grown.append(_sizes(url) - at_first)
    stored, archived = grown
    grown.append(_live_sizes(url) - _live_sizes(lab.copy(SMALL, AFTER)))

    lines = {}
    for part in (_TRACE, _MEMORIES, _AUDIT):
        tables = [table for table, _ in stored.most_common() if _part_of(table, of_memories) == part]
        lines |= {table: [table] for table in tables if stored[table] >= _LEAST_BYTES_SHOWN * _TURNS}
        lines[f"all of {part}"] = tables
    print_table(
        f"Bytes a turn with {_MESSAGE_BYTES + _REPLY_BYTES} bytes of text, indexes included",
        ["Table", "Stored", "Archived", "Archived, with no free space"],
        (
            [name, *(f"{sum(sizes[table] for table in tables) / _TURNS:,.0f}" for sizes in grown)]
            for name, tables in lines.items()
        ),
    )
    yield Target("kB a turn", AFTER, stored.total() / _TURNS / 1000, "at most", 20)
    yield Target("kB an archived turn", AFTER, archived.total() / _TURNS / 1000, "at most", 6)
