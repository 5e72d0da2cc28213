"""Storing, editing and listing memories."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any
from uuid import UUID

from pydantic import SkipValidation, ValidationError

from comind_pg.client.session import EmbeddedWrite, Session
from comind_pg.effects import Plan
from comind_pg.errors import InvalidInputError
from comind_pg.store.calls import Jsonb
from comind_pg.types.base import describe
from comind_pg.types.memory import Attribution, Memory, MemoryFields, Page, Problem, Remembered
from comind_pg.types.values import Id, Json, Label, Limit, Moment, Name, Number, Text, Texts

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


def remember(
    session: Session,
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
    fields = {name: value for name, value in locals().items() if name != "session" and value is not None}
    [memory] = yield from _store(session, [[fields]], skip_erased=False)
    return memory


def remember_many(
    session: Session, memories: SkipValidation[Iterable[Mapping[str, Any]]], *, skip_erased: bool = True
) -> Plan[list[Remembered]]:
    """Store memories, each a dict with the fields of `remember`: all of them, or none.

    With `skip_erased`, one whose `source_id` has been forgotten stays gone, and its outcome is "erased".
    """
    readable, problems = _read_all(memories)
    batches = list(_batches(readable.values()))
    # SQL counts from the start of its own call, which is right only for the first batch.
    if len(batches) > 1 and not problems:
        problems = yield from _problems(session, readable)
    if problems:
        raise InvalidInputError(f"memory {problems[0].index}: {problems[0].message}")
    return (yield from _store(session, batches, skip_erased=skip_erased))


def validate(session: Session, memories: SkipValidation[Iterable[Mapping[str, Any]]]) -> Plan[list[Problem]]:
    """The problem of each memory that `remember_many` would refuse. Writes nothing."""
    readable, problems = _read_all(memories)
    problems += yield from _problems(session, readable)
    return sorted(problems, key=lambda problem: problem.index)


def update(session: Session, /, id: Id, content: Text | None = None, **fields: Any) -> Plan[Memory]:
    """Change fields of a memory, named as in `remember`. The old version stays in its `history`.

    None clears a title, speaker, role, source_type or source_uri. Where it lives and its source_id are fixed.
    """
    changes = Jsonb(_fields(fields if content is None else fields | {"content": content}))
    write = session.call("update", id=id, changes=changes)
    texts = session.call("texts_to_embed_for_update", id=id, changes=changes)
    [row] = yield from session.write_embedded(EmbeddedWrite(write=write, texts=texts))
    return Memory.model_validate(row)


def _problems(session: Session, memories: dict[int, Fields]) -> Plan[list[Problem]]:
    indexes, problems, start = list(memories), [], 0
    for batch in _batches(memories.values()):
        for row in (yield from session.rows("validate", memories=Jsonb(batch))):
            problems.append(Problem(index=indexes[start + row["index"]], message=row["message"]))
        start += len(batch)
    return problems


def _store(session: Session, batches: list[list[Fields]], *, skip_erased: bool) -> Plan[list[Remembered]]:
    if not batches:
        return []
    writes = []
    for batch in batches:
        given = {"memories": Jsonb(batch), "skip_erased": skip_erased}
        write = session.call("remember_many", language=session.services.settings.language, **given)
        writes.append(EmbeddedWrite(write=write, texts=session.call("texts_to_embed", **given)))
    rows = yield from session.write_embedded(*writes)
    return [Remembered.model_validate(row) for row in rows]


def filter_arguments(given: Mapping[str, Any]) -> dict[str, object]:
    """The arguments of a search have the same names in SQL. An empty filter is none."""
    arguments = {name: value for name, value in given.items() if name != "session"}
    return arguments | {
        "types": list(given["types"] or ()) or None,
        "tags": given["tags"] or None,
        "metadata": Jsonb(given["metadata"]) if given["metadata"] else None,
    }


def _position(cursor: str | None) -> dict[str, object]:
    if cursor is None:
        return {}
    try:
        at, memory_id = cursor.split("_")
        return {"after_at": datetime.fromisoformat(at), "after_id": str(UUID(memory_id))}
    except ValueError:
        raise InvalidInputError("after must be the `next` of an earlier page") from None


def get(session: Session, id: Id) -> Plan[Memory]:
    """One memory. Raises NotFoundError if the tenant has none with that id."""
    return (yield from session.one(Memory, "get", id=id))


def find(
    session: Session,
    source_id: Label,
    *,
    context: Name = "",
    thread: Label | None = None,
    source_scope: Text | None = None,
    scratch: Text | None = None,
) -> Plan[Memory | None]:
    """The memory that was stored under your own id in that very place, if there is one."""
    place = {"context": context, "thread": thread, "source_scope": source_scope, "scratch": scratch}
    return next(iter((yield from session.all(Memory, "find", source_id=source_id, **place))), None)


def history(session: Session, id: Id) -> Plan[list[Memory]]:
    """Every version of a memory, oldest first."""
    return (yield from session.all(Memory, "history", id=id))


def key_history(session: Session, key: Text, *, context: Name = "") -> Plan[list[Memory]]:
    """Every conclusion that has had this key in the context, in the order in which they held."""
    return (yield from session.all(Memory, "key_history", key=key, context=context))


def contexts(session: Session, context: Name = "") -> Plan[list[str]]:
    """Of a context and those below it, the ones that hold memories, in the order of their paths."""
    return (yield from session.rows("contexts", context=context))


def list_memories(
    session: Session,
    *,
    context: Name = "",
    descendants: bool = False,
    as_of: Moment | None = None,
    scratch: Text | None = None,
    limit: Limit = 100,
    after: Text | None = None,
    newest_first: bool = False,
    thread: Label | None = None,
    speaker: Text | None = None,
    types: Texts | None = None,
    tier: Text | None = None,
    status: Text | None = None,
    tags: Texts | None = None,
    metadata: Json | None = None,
    since: Moment | None = None,
    until: Moment | None = None,
) -> Plan[Page]:
    """A page of the memories that live in a context, in order of time. The filters are those of `recall`."""
    arguments = filter_arguments(locals())
    del arguments["limit"], arguments["after"]
    items = yield from session.all(Memory, "list_memories", limit=limit, **arguments, **_position(after))
    if len(items) < limit:
        return Page(items=items, next=None)
    cursor = f"{items[-1].at.replace(tzinfo=None).isoformat()}Z_{items[-1].id}"
    more = yield from session.rows("list_memories", limit=1, **arguments, **_position(cursor))
    return Page(items=items, next=cursor if more else None)
