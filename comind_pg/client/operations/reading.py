"""Reading memories by id or key, and listing them with filters."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any
from uuid import UUID

from comind_pg.client.session import Session
from comind_pg.client.warning import warn
from comind_pg.effects import Plan
from comind_pg.errors import InvalidInputError
from comind_pg.store.calls import Jsonb
from comind_pg.types.memory import Memory, Page
from comind_pg.types.values import Id, Json, Label, Limit, Moment, Name, Text, Texts

_OPERATOR = re.compile(r'[{,]"\$(?:eq|ne|gte?|lte?|in|exists|and|or)":')


def filter_arguments(given: Mapping[str, Any]) -> dict[str, object]:
    """The arguments of a search, which have the same names in SQL. An empty filter is left out."""
    arguments = {name: value for name, value in given.items() if name != "session"}
    if given["metadata"] and _OPERATOR.search(Jsonb(given["metadata"]).text):
        warn("metadata= matches what it is given literally, and has no operators such as $gte: pass them in where=")
    return arguments | {
        "where": Jsonb(given["where"]) if given["where"] else None,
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
    """Read one memory, in whatever context, tier or scratch scope it is.

    Args:
        id: The memory's id.

    Raises:
        NotFoundError: The tenant has no memory with that id.
    """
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
    """Find the memory that was stored under your own id, or return None.

    Each argument must be as it was in the write. Ancestors of the context are not searched.

    Args:
        source_id: Your own id for the memory.
        context: The context that it was stored in.
        thread: The thread that it was stored in, if any.
        source_scope: The system or file that the id belongs to, if any.
        scratch: The scratch scope that it was stored in, if any.
    """
    place = {"context": context, "thread": thread, "source_scope": source_scope, "scratch": scratch}
    found = yield from session.all(Memory, "find", source_id=source_id, **place)
    return found[0] if found else None


def history(session: Session, id: Id) -> Plan[list[Memory]]:
    """List every version of a memory, oldest first.

    Args:
        id: The memory's id.

    Raises:
        NotFoundError: The tenant has no memory with that id.
    """
    return (yield from session.all(Memory, "history", id=id))


def key_history(session: Session, key: Text, *, context: Name = "") -> Plan[list[Memory]]:
    """List every conclusion that has had a key, in the order in which they held.

    Args:
        key: The key that was given to `conclude`, such as "ann/home". It is compared exactly.
        context: The context to look in. Each has its own keys, so its ancestors are not searched.
    """
    return (yield from session.all(Memory, "key_history", key=key, context=context))


def contexts(session: Session, context: Name = "") -> Plan[list[str]]:
    """List the contexts that hold memories, in the order of their paths.

    Args:
        context: Keep only this context and those below it. The default is the root, which keeps all.
    """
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
    where: Json | None = None,
    words: Text | None = None,
    entity: Text | None = None,
    since: Moment | None = None,
    until: Moment | None = None,
) -> Plan[Page]:
    """List one page of the memories that live in a context, in order of time.

    Unlike `recall`, it leaves out the context's ancestors, and includes cold and superseded memories.

    Args:
        context: The context to list. The default is the root.
        descendants: List the contexts below it too.
        as_of: Keep only what had happened, and held, at this time.
        scratch: List the memories of this scratch scope too.
        limit: The most memories in the page, from 1 to 10,000.
        after: The `next` of the previous page. By default the listing starts at its beginning.
        newest_first: Start from the latest memory, and not from the oldest.
        thread: Keep only this thread.
        speaker: Keep only this speaker.
        types: Keep only these types, such as "OBSERVATION" or "TASK".
        tier: Keep only this tier: "hot", "warm", "cold", "canonical" or "ephemeral".
        status: Keep only this status: "active", "closed", "superseded" or "retracted".
        tags: Keep only memories that have all of these tags.
        metadata: Keep only memories whose metadata contains this object, as with PostgreSQL's `@>`.
        where: Keep only memories whose metadata meets these conditions, such as `{"urgency": {"$gte": 3}}`. The
            operators are `$eq`, `$ne`, `$gt`, `$gte`, `$lt`, `$lte`, `$in`, `$exists`, `$and` and `$or`.
        words: Keep only memories that hold every one of these words, in any case. They are compared by their stems.
        entity: Keep only memories about this person or thing, under any of its names.
        since: Keep only memories whose `at` is this time or later.
        until: Keep only memories whose `at` is before this time.
    """
    arguments = filter_arguments(locals())
    del arguments["limit"], arguments["after"]
    items = yield from session.all(Memory, "list_memories", limit=limit, **arguments, **_position(after))
    if len(items) < limit:
        return Page(items=items, next=None)
    cursor = f"{items[-1].at.replace(tzinfo=None).isoformat()}Z_{items[-1].id}"
    more = yield from session.rows("list_memories", limit=1, **arguments, **_position(cursor))
    return Page(items=items, next=cursor if more else None)


def count_memories(
    session: Session,
    *,
    context: Name = "",
    descendants: bool = False,
    as_of: Moment | None = None,
    scratch: Text | None = None,
    thread: Label | None = None,
    speaker: Text | None = None,
    types: Texts | None = None,
    tier: Text | None = None,
    status: Text | None = None,
    tags: Texts | None = None,
    metadata: Json | None = None,
    where: Json | None = None,
    words: Text | None = None,
    entity: Text | None = None,
    since: Moment | None = None,
    until: Moment | None = None,
) -> Plan[int]:
    """Count the memories that `list_memories` gives with the same filters, in all its pages.

    It reads every memory of those contexts, so its time grows with them.

    Args:
        context: The context to count. The default is the root.
        descendants: Count the contexts below it too.
        as_of: Keep only what had happened, and held, at this time.
        scratch: Count the memories of this scratch scope too.
        thread: Keep only this thread.
        speaker: Keep only this speaker.
        types: Keep only these types, such as "OBSERVATION" or "TASK".
        tier: Keep only this tier: "hot", "warm", "cold", "canonical" or "ephemeral".
        status: Keep only this status: "active", "closed", "superseded" or "retracted".
        tags: Keep only memories that have all of these tags.
        metadata: Keep only memories whose metadata contains this object, as with PostgreSQL's `@>`.
        where: Keep only memories whose metadata meets these conditions, such as `{"urgency": {"$gte": 3}}`. The
            operators are `$eq`, `$ne`, `$gt`, `$gte`, `$lt`, `$lte`, `$in`, `$exists`, `$and` and `$or`.
        words: Keep only memories that hold every one of these words, in any case. They are compared by their stems.
        entity: Keep only memories about this person or thing, under any of its names.
        since: Keep only memories whose `at` is this time or later.
        until: Keep only memories whose `at` is before this time.
    """
    arguments = filter_arguments(locals())
    [count] = yield from session.rows("count_memories", **arguments)
    return int(count)
