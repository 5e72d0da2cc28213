"""Conclusions, and the graph of what they rest on."""

from collections.abc import Iterable
from typing import cast

from comind_pg.client.session import EmbeddedWrite, Session
from comind_pg.effects import Plan
from comind_pg.store.calls import Jsonb
from comind_pg.types.memory import Edge, Memory, Provenance, Remembered
from comind_pg.types.values import DetailedIds, Id, Json, Moment, Name, Number, Text, Texts


def conclude(
    session: Session,
    type: Text,
    content: Text,
    *,
    sources: DetailedIds = (),
    context: Name | None = None,
    key: Text | None = None,
    at: Moment | None = None,
    title: Text | None = None,
    confidence: Number | None = None,
    importance: Number | None = None,
    tags: Texts | None = None,
    metadata: Json | None = None,
    attribution: Text | None = None,
    goals: DetailedIds = (),
    scratch: Text | None = None,
    skip_erased: bool = False,
) -> Plan[Remembered]:
    """Store a conclusion of that type, such as FACT or TASK, or add sources to the one that says the same.

    A source is an id, or a dict with `id` and any of `quote`, `weight` and `rationale`. A goal is an id,
    or a dict with `id`, `strength` and `rationale`. With a `key`, it supersedes what held before `at`.
    With `skip_erased`, nothing is concluded from the sources of a conclusion that was forgotten.
    """
    write = session.call(
        "conclude",
        type=type,
        content=content,
        sources=list(cast(Iterable[str], sources)),
        evidence=Jsonb(sources or {}),
        context=context,
        key=key,
        at=at,
        title=title,
        confidence=confidence,
        importance=importance,
        tags=tags,
        metadata=None if metadata is None else Jsonb(metadata),
        attribution=attribution,
        goals=Jsonb(goals or {}),
        scratch=scratch,
        skip_erased=skip_erased,
    )
    texts = session.call("texts_to_embed", memories=Jsonb([{"content": content, "title": title}]))
    [row] = yield from session.write_embedded(EmbeddedWrite(write=write, texts=texts))
    return Remembered.model_validate(row)


def link(
    session: Session,
    from_id: Id,
    relation: Text,
    to_id: Id,
    *,
    weight: Number | None = None,
    rationale: Text | None = None,
    attribution: Text | None = None,
    quote: Text | None = None,
) -> Plan[Edge]:
    """Say that one memory is derived_from, supports, contradicts, supersedes or is related to another."""
    ends = {"from_id": from_id, "relation": relation, "to_id": to_id}
    details = {"weight": weight, "rationale": rationale, "attribution": attribution, "quote": quote}
    return (yield from session.write_one(Edge, "link", **ends, **details))


def why(session: Session, id: Id, *, context: Name | None = None, scratch: Text | None = None) -> Plan[Provenance]:
    """All that a memory rests on, down to the observations. With a context, only what that one sees."""
    return (yield from session.one(Provenance, "why", id=id, context=context, scratch=scratch))


def impact(session: Session, id: Id, *, context: Name | None = None, scratch: Text | None = None) -> Plan[Provenance]:
    """All that rests on a memory. With a context, only what that one sees."""
    return (yield from session.one(Provenance, "impact", id=id, context=context, scratch=scratch))


def undo_supersession(session: Session, id: Id) -> Plan[list[Memory]]:
    """Put back in force what this conclusion superseded, and return that. If they share a key, it is retracted."""
    return [Memory.model_validate(row) for row in (yield from session.write("undo_supersession", id=id))]


def close(session: Session, id: Id) -> Plan[Memory]:
    """Close a task or a question."""
    return (yield from session.write_one(Memory, "close", id=id))


def reopen(session: Session, id: Id) -> Plan[Memory]:
    """Open a closed task or question again."""
    return (yield from session.write_one(Memory, "reopen", id=id))
