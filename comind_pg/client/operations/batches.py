"""Storing more memories than fit one transaction, with the embedder and the database at work side by side."""

import concurrent.futures
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic import SkipValidation

from comind_pg.client.operations.memories import checked_batches, writes_of
from comind_pg.client.session import EmbeddedWrite, Session
from comind_pg.effects import Offload, Plan, Publish, start
from comind_pg.providers.embedders.embedder import Embedder, Passages
from comind_pg.types.memory import Embed, Remembered


def remember_batches(
    session: Session,
    batches: SkipValidation[Iterable[Iterable[Mapping[str, Any]]]],
    *,
    skip_erased: bool = True,
    embed: Embed = "now",
) -> Plan[list[Remembered]]:
    """Store each batch as `remember_many` does, in order, and give its memories once it has committed.

    The next batch is embedded while one is stored, so only two are in memory. Nothing happens until you iterate. After
    an error, or if you stop, the batches that you have been given are stored, and no others.

    Args:
        batches: Lists of dicts, as for `remember_many`. A few hundred memories make a good batch.
        skip_erased: Leave out a memory whose `source_id` has been forgotten. Its outcome is then "erased".
        embed: With "later", the memories are found by words at once, and a background job embeds them.

    Raises:
        InvalidInputError: A memory breaks a rule. The message gives its index in its batch.

    Example:
        days = ([{"content": f"Parcel {number} left on day {day}"} for number in range(3)] for day in range(2))
        assert [len(stored) for stored in mind.remember_batches(days)] == [3, 3]
    """
    previous: _Batch | None = None
    for memories in batches:
        writes = writes_of(session, (yield from checked_batches(session, memories)), skip_erased=skip_erased)
        batch = _Batch(session, writes, embed)
        yield from session.with_embedder(batch.find_passages)
        if previous:
            yield from previous.wait_for_vectors()
        batch.start_embedding()
        if previous:
            yield from Publish((yield from previous.store()))
        previous = batch
    if previous:
        yield from previous.wait_for_vectors()
        yield from Publish((yield from previous.store()))
    return []


class _Batch:
    """Its passages are embedded ahead. The write embeds whatever that has missed, and so meets any failure itself."""

    def __init__(self, session: Session, writes: list[EmbeddedWrite], embed: Embed) -> None:
        self._session, self._writes, self._is_deferred = session, writes, embed == "later"
        self._work: list[Any] = []
        self._ahead: dict[Embedder, Passages] = {}
        self._embedding: list[concurrent.futures.Future[Any]] = []

    def find_passages(self, embedder: Embedder | None) -> Plan[None]:
        if embedder is None or self._is_deferred:
            return
        work = []
        for write in self._writes:
            work += yield from self._session.texts_to_embed(write, embedder)
        self._work, self._ahead = work, {embedder: {}}

    def start_embedding(self) -> None:
        for embedder, done in self._ahead.items():
            self._embedding.append(start(partial(embedder.accepted_documents, self._work, done)))

    def wait_for_vectors(self) -> Plan[None]:
        yield from Offload(partial(concurrent.futures.wait, self._embedding))

    def store(self) -> Plan[list[Remembered]]:
        if not self._writes:
            return []
        writes = [replace(write, ahead=self._ahead, is_deferred=self._is_deferred) for write in self._writes]
        rows = yield from self._session.write_embedded(*writes)
        return [Remembered.model_validate(row) for row in rows]
