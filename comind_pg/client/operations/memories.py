"""Storing and editing memories."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

from pydantic import SkipValidation, ValidationError

from comind_pg.client.session import EmbeddedWrite, Session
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
    idempotency_key: Label | None = None,
) -> Plan[Remembered]:
    """Store one memory.

    The same `source_id` in the same context, thread and `source_scope` is the same memory. Writing it again replaces
    the fields that you give and keeps the others. It is stored even if that id was once forgotten.

    Args:
        content: The text, of up to 4 MiB. It comes back as it was stored, except that a NUL or a lone surrogate becomes
            U+FFFD.
        context: The path where it lives, such as "users/ann", of up to 1,024 bytes. The default is the root, which
            every context sees.
        thread: The conversation that it belongs to. Recall weighs a message together with its neighbours there.
        speaker: The name of who said it.
        role: The part in which they spoke: "user", "assistant" or any other text.
        at: When it happened. The default is now.
        tags: Labels to filter by: up to 256, of 256 bytes each.
        metadata: A JSON object to filter by, of up to 1 MiB and 32 levels.
        importance: From 0 to 1, and 0.5 by default. It moves the memory's score by up to 10%.
        confidence: How sure you are of it, from 0 to 1. The default is 1.
        attribution: How it came to be known. The default is "told".
        source_type: The kind of place that it came from, in your own words.
        source_id: Your own id for it, which makes the write safe to repeat.
        source_uri: The address that it came from.
        source_scope: The system or file that `source_id` belongs to.
        title: A short name, of up to 256 bytes, which is indexed with each passage.
        scratch: The name of a scratch scope, of up to 128 bytes. The memory is then ephemeral, and only a search that
            names this scope finds it.
        expires_at: When it stops being recalled, after which a job removes it. The default is never, or for a scratch
            memory after 24 hours.
        idempotency_key: Your own id for this call. For at least 24 hours, a retry with the same key stores nothing, and
            returns what the first call stored.

    Returns:
        The memory. Its `outcome` is "created", "updated" or "unchanged".

    Raises:
        InvalidInputError: The content is blank, or a field is past its limit.
        EmbedderMismatchError: The tenant's vectors come from another model than this client's.

    Example:
        seen = mind.remember("I moved to Oslo", context="users/eva", speaker="Eva", source_id="msg-17")
        again = mind.remember("I moved to Oslo", context="users/eva", source_id="msg-17")
        assert (again.id, again.outcome) == (seen.id, "unchanged")
    """
    fields = {name: value for name, value in locals().items() if name != "session" and value is not None}
    fields.pop("idempotency_key", None)
    [memory] = yield from _store(session, [[fields]], skip_erased=False, idempotency_key=idempotency_key)
    return memory


def remember_many(
    session: Session,
    memories: SkipValidation[Iterable[Mapping[str, Any]]],
    *,
    skip_erased: bool = True,
    idempotency_key: Label | None = None,
) -> Plan[list[Remembered]]:
    """Store several memories in one transaction: all of them, or none.

    Args:
        memories: One dict for each memory, with `content` and any other fields that `remember` takes.
        skip_erased: Leave out a memory whose `source_id` has been forgotten. Its outcome is then "erased".
        idempotency_key: Your own id for this call. For at least 24 hours, a retry with the same key stores nothing, and
            returns what the first call stored.

    Raises:
        InvalidInputError: A memory breaks a rule. The message gives its index, and `validate` lists all such.
    """
    batches = yield from checked_batches(session, memories)
    return (yield from _store(session, batches, skip_erased=skip_erased, idempotency_key=idempotency_key))


def checked_batches(session: Session, memories: object) -> Plan[list[list[Fields]]]:
    """The memories of one transaction, cut into what one call takes."""
    readable, problems = _read_all(memories)
    batches = list(_batches(readable.values()))
    # SQL numbers a bad memory within its own batch. With several batches, validating first gives the true index.
    if len(batches) > 1 and not problems:
        problems = yield from _problems(session, readable)
    if problems:
        raise InvalidInputError(f"memory {problems[0].index}: {problems[0].message}")
    return batches


def validate(session: Session, memories: SkipValidation[Iterable[Mapping[str, Any]]]) -> Plan[list[Problem]]:
    """List the problem of each memory that `remember_many` would refuse. Nothing is written.

    Args:
        memories: One dict for each memory, as for `remember_many`.
    """
    readable, problems = _read_all(memories)
    problems += yield from _problems(session, readable)
    return sorted(problems, key=lambda problem: problem.index)


def source_status(
    session: Session, memories: SkipValidation[Iterable[Mapping[str, Any]]]
) -> Plan[list[Literal["new", "stored", "erased"]]]:
    """Say for each memory whether its `source_id` is "new", "stored" or "erased". Nothing is written.

    One that has aged out counts as erased. One that has expired, or has no `source_id`, counts as new.

    Args:
        memories: One dict for each memory, as for `remember_many`.

    Raises:
        InvalidInputError: A memory breaks a rule. `validate` lists all such.
    """
    readable, problems = _read_all(memories)
    if problems:
        raise InvalidInputError(f"memory {problems[0].index}: {problems[0].message}")
    statuses = []
    for batch in _batches(readable.values()):
        rows = yield from session.rows("source_status", memories=Jsonb(batch))
        statuses += [row["status"] for row in rows]
    return statuses


def add_import_record(session: Session, names: Texts, record: Json, *, context: Name = "") -> Plan[None]:
    """Keep what an importer must know at its next run, such as the options that it read a file with.

    No erasure removes a record, so it must hold nobody's words.

    Args:
        names: What to find it by, such as a file's path. Only their digests are stored.
        record: A JSON object of at most 64 KiB. Adding the same one again changes nothing.
        context: The context that was imported into.
    """
    yield from session.write("add_import_record", names=names, record=Jsonb(record), context=context)


def import_records(session: Session, names: Texts, *, context: Name = "") -> Plan[list[dict[str, Any]]]:
    """List what `add_import_record` has kept under any of these names, each record once.

    Args:
        names: The names that it was given.
        context: The very context that it was given.
    """
    return (yield from session.rows("import_records", names=names, context=context))


def update(session: Session, /, id: Id, content: Text | None = None, **fields: Any) -> Plan[Memory]:
    """Change fields of a memory. The old version stays in its `history`.

    Changing the text marks all that was derived from the memory as `stale`.

    Args:
        id: The memory to change.
        content: Its new text. By default the text stays.
        **fields: Other new values, named as in `remember`. None clears `title`, `speaker`, `role`, `source_type`,
            `source_uri` or `expires_at`. Where the memory lives, and its `source_id` and `source_scope`, cannot change.

    Raises:
        NotFoundError: The tenant has no memory with that id.
        InvalidInputError: A field is unknown, fixed or past its limit, or the memory was merged into another.
    """
    changes = Jsonb(_fields(fields if content is None else fields | {"content": content}))
    write = session.call("update", id=id, changes=changes)
    texts = session.call("texts_to_embed_for_update", id=id, changes=changes)
    [row] = yield from session.write_embedded(EmbeddedWrite(write=write, texts=texts))
    return Memory.model_validate(row)


def _problems(session: Session, memories: dict[int, Fields]) -> Plan[list[Problem]]:
    indexes = list(memories)
    problems = []
    start = 0
    for batch in _batches(memories.values()):
        for row in (yield from session.rows("validate", memories=Jsonb(batch))):
            problems.append(Problem(index=indexes[start + row["index"]], message=row["message"]))
        start += len(batch)
    return problems


def _store(
    session: Session, batches: list[list[Fields]], *, skip_erased: bool, idempotency_key: object
) -> Plan[list[Remembered]]:
    if not batches:
        return []
    writes = writes_of(session, batches, skip_erased=skip_erased, idempotency_key=idempotency_key)
    rows = yield from session.write_embedded(*writes)
    return [Remembered.model_validate(row) for row in rows]


def writes_of(
    session: Session, batches: list[list[Fields]], *, skip_erased: bool, idempotency_key: object = None
) -> list[EmbeddedWrite]:
    writes = []
    for number, batch in enumerate(batches):
        batch_key = f"{idempotency_key}\n{number}" if idempotency_key and number else idempotency_key
        given = {"memories": Jsonb(batch), "skip_erased": skip_erased}
        write = session.call(
            "remember_many", language=session.services.settings.language, idempotency_key=batch_key, **given
        )
        writes.append(EmbeddedWrite(write=write, texts=session.call("texts_to_embed", **given)))
    return writes
