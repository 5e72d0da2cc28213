"""Storing and editing memories."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pydantic import SkipValidation, ValidationError

from comind_pg.client.driver import operation
from comind_pg.client.session import TenantOperations
from comind_pg.effects import Plan
from comind_pg.errors import InvalidInputError
from comind_pg.store.calls import Jsonb
from comind_pg.types.base import describe
from comind_pg.types.memory import Attribution, Memory, MemoryFields, Problem, Remembered
from comind_pg.types.values import Id, Json, Label, Moment, Name, Number, Text, Texts

Fields = dict[str, Any]

_BATCH_MEMORIES = 1000
_BATCH_CHARACTERS = 1_000_000


def _fields(memory: object) -> Fields:
    if not isinstance(memory, Mapping):
        raise InvalidInputError(f"a memory is a dict with `content`, not a {type(memory).__name__}")
    try:
        return MemoryFields.model_validate(dict(memory)).given()
    except ValidationError as error:
        raise InvalidInputError(describe(error)) from None


def _read_all(memories: object) -> tuple[dict[int, Fields], list[Problem]]:
    if isinstance(memories, str | Mapping) or not isinstance(memories, Iterable):
        raise InvalidInputError(f"memories must be a list of dicts, not a {type(memories).__name__}")
    readable, problems = {}, []
    for index, memory in enumerate(memories):
        try:
            readable[index] = _fields(memory)
        except InvalidInputError as error:
            problems.append(Problem(index=index, message=str(error)))
    return readable, problems


def _batches(memories: Iterable[Fields]) -> Iterator[list[Fields]]:
    batch: list[Fields] = []
    characters = 0
    for memory in memories:
        batch.append(memory)
        characters += len(memory.get("content") or "") + len(str(memory.get("metadata")))
        if len(batch) == _BATCH_MEMORIES or characters >= _BATCH_CHARACTERS:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch


class WritingOperations(TenantOperations):
    @operation
    def remember(
        self,
        content: Text,
        *,
        context: Name = "",
        thread: Label | None = None,
        speaker: Text | None = None,
        role: Text | None = None,
        at: Moment | None = None,
        tags: Texts | None = None,
        metadata: Json | None = None,
        importance: Number | None = None,
        confidence: Number | None = None,
        attribution: Attribution | None = None,
        source_type: Text | None = None,
        source_id: Label | None = None,
        source_uri: Text | None = None,
        source_scope: Text | None = None,
        title: Text | None = None,
        scratch: Text | None = None,
        expires_at: Moment | None = None,
    ) -> Plan[Remembered]:
        """Store one memory.

        The same `source_id` in the same context, thread and `source_scope` is the same memory: saying
        it again changes nothing, and changed fields update it. With a `scratch` scope it is ephemeral.
        """
        fields = {name: value for name, value in locals().items() if name != "self" and value is not None}
        [memory] = yield from self._store([[fields]], skip_erased=False)
        return memory

    @operation
    def remember_many(
        self, memories: SkipValidation[Iterable[Mapping[str, Any]]], *, skip_erased: bool = True
    ) -> Plan[list[Remembered]]:
        """Store memories, each a dict with the fields of `remember`: all of them, or none.

        With `skip_erased`, one whose `source_id` has been forgotten stays gone, and its outcome is "erased".
        """
        readable, problems = _read_all(memories)
        batches = list(_batches(readable.values()))
        # SQL counts from the start of its own call, which is right only for the first batch.
        if len(batches) > 1 and not problems:
            problems = yield from self._problems(readable)
        if problems:
            raise InvalidInputError(f"memory {problems[0].index}: {problems[0].message}")
        return (yield from self._store(batches, skip_erased=skip_erased))

    @operation
    def validate(self, memories: SkipValidation[Iterable[Mapping[str, Any]]]) -> Plan[list[Problem]]:
        """The problem of each memory that `remember_many` would refuse. Writes nothing."""
        readable, problems = _read_all(memories)
        problems += yield from self._problems(readable)
        return sorted(problems, key=lambda problem: problem.index)

    @operation
    def update(self, /, id: Id, content: Text | None = None, **fields: Any) -> Plan[Memory]:
        """Change fields of a memory, named as in `remember`. The old version stays in its `history`.

        None clears a title, speaker, role, source_type or source_uri. Where it lives and its source_id are fixed.
        """
        changes = Jsonb(_fields(fields if content is None else fields | {"content": content}))
        asking = self._call("texts_to_embed_for_update", id=id, changes=changes)
        [row] = yield from self._write_embedded((self._call("update", id=id, changes=changes), asking))
        return Memory.model_validate(row)

    def _problems(self, memories: dict[int, Fields]) -> Plan[list[Problem]]:
        indexes, problems, start = list(memories), [], 0
        for batch in _batches(memories.values()):
            for row in (yield from self._rows("validate", memories=Jsonb(batch))):
                problems.append(Problem(index=indexes[start + row["index"]], message=row["message"]))
            start += len(batch)
        return problems

    def _store(self, batches: list[list[Fields]], *, skip_erased: bool) -> Plan[list[Remembered]]:
        writes, language = [], self._services.settings.language
        for batch in batches:
            given = {"memories": Jsonb(batch), "skip_erased": skip_erased}
            writes.append(
                (self._call("remember_many", language=language, **given), self._call("texts_to_embed", **given))
            )
        rows = (yield from self._write_embedded(*writes)) if writes else []
        return [Remembered.model_validate(row) for row in rows]
