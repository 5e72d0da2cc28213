"""Conclusions, and the graph of what they rest on."""

from collections.abc import Iterable
from typing import cast

from comind_pg.client.session import EmbeddedWrite, Session
from comind_pg.effects import Plan
from comind_pg.store.calls import Jsonb
from comind_pg.types.memory import Edge, Memory, Provenance, Remembered
from comind_pg.types.values import DetailedIds, Id, Json, Label, Moment, Name, Number, Text, Texts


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
    expires_at: Moment | None = None,
    modality: Text | None = None,
    doubt: Text | None = None,
    half_life_days: Number | None = None,
    source_type: Text | None = None,
    idempotency_key: Label | None = None,
) -> Plan[Remembered]:
    """Store a conclusion with its sources, or add those sources to the conclusion that already says the same.

    To state one yourself, leave out `sources` and name its `context`. The statement is then recorded as its source.

    Args:
        type: "FACT", "DECISION", "CONSTRAINT", "QUESTION", "TASK", "INSIGHT", "SUMMARY" or "PROCEDURE".
        content: The conclusion's text.
        sources: The memories that it follows from: at least one, and at most 10,000. Each is an id, or a dict with `id`
            and any of `quote`, `weight` and `rationale`. A quote must be in its source's text.
        context: Where it lives, which must be a context that sees every source. The default is that of the deepest
            source.
        key: What it is about, such as "ann/home", in up to 512 bytes. It supersedes the conclusion with this key that
            held in the context at `at`.
        at: The time from which it holds. The default is that of the latest source.
        title: A short name, of up to 256 bytes.
        confidence: How sure you are of it, from 0 to 1. The default is 1.
        importance: From 0 to 1, and 0.5 by default. It moves the conclusion's score by up to 10%.
        tags: Labels to filter by: up to 256, of 256 bytes each.
        metadata: A JSON object to filter by, of up to 1 MiB and 32 levels.
        attribution: "told", "inferred" or "imported". The default is "inferred", or with no sources "told".
        goals: The goals that it serves. Each is an id, or a dict with `id` and any of `strength` and `rationale`.
        scratch: The scratch scope that it lives in. The default is that of its sources, if they have one.
        skip_erased: Store nothing if one of these sources was also the source of a forgotten conclusion. The outcome is
            then "erased".
        expires_at: When it stops being recalled. The default is when the first of its sources does, if any.
        modality: Whether it is so ("actual"), "planned", "wished", or somebody else's words ("reported").
        doubt: Why it may be untrue. It then replaces nothing, until it is stated again with no doubt.
        half_life_days: In how many days its freshness halves. The default is the half-life of its type.
        source_type: What drew it, if that is not you, such as "mcp". It is then in no standing part of a brief.
        idempotency_key: Your own id for this call. For at least 24 hours, a retry with the same key stores nothing, and
            returns what the first call stored.

    Raises:
        NotFoundError: A source or a goal does not exist.
        InvalidInputError: `sources` is empty, or both it and `context` are left out, or a quote is not in its source,
            or the sources lie in sibling contexts.

    Example:
        seen = mind.remember("We are in Bergen now", context="users/ann", speaker="Ann")
        fact = mind.conclude("FACT", "Ann lives in Bergen", sources=[seen.id], key="ann/home")
        assert fact.context == "users/ann" and fact.sources == [seen.id]
    """
    # Given sources have become a dict, even if there are none. An empty list must not pass for the owner's word.
    is_stated = not isinstance(sources, dict)
    write = session.call(
        "conclude",
        type=type,
        content=content,
        sources=None if is_stated else list(cast(Iterable[str], sources)),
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
        expires_at=expires_at,
        language=session.services.settings.language,
        modality=modality,
        doubt=doubt,
        half_life_days=half_life_days,
        source_type=source_type,
        stated=is_stated,
        idempotency_key=idempotency_key,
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
    """Add an edge between two memories, or change the details of one that exists.

    The edge reads as "from_id relation to_id". A detail that you leave out keeps its value.

    Args:
        from_id: The memory that the edge starts from.
        relation: "derived_from", "supports", "contradicts", "supersedes" or "related".
        to_id: The memory that the edge points to.
        weight: The strength of the edge, from 0 to 1. A new edge has 1 by default.
        rationale: Why the relation holds, in up to 4,096 bytes.
        attribution: "told", "inferred" or "imported". A new edge has that of `from_id` by default.
        quote: The words that show it, which must be in the text of the source or the supporter. For the other relations
            they may be in either memory.

    Raises:
        NotFoundError: One of the memories does not exist.
        InvalidInputError: The edge would make a cycle or join sibling contexts, or the quote is not in the text.
    """
    ends = {"from_id": from_id, "relation": relation, "to_id": to_id}
    details = {"weight": weight, "rationale": rationale, "attribution": attribution, "quote": quote}
    return (yield from session.write_one(Edge, "link", **ends, **details))


def why(session: Session, id: Id, *, context: Name | None = None, scratch: Text | None = None) -> Plan[Provenance]:
    """Walk from a memory to all that it rests on, down to the observations.

    Args:
        id: The memory to explain.
        context: Show only what this context sees. By default everything is shown.
        scratch: With a `context`, show the memories of this scratch scope too.

    Raises:
        NotFoundError: There is no such memory, or `context` does not see it.
    """
    return (yield from session.one(Provenance, "why", id=id, context=context, scratch=scratch))


def impact(session: Session, id: Id, *, context: Name | None = None, scratch: Text | None = None) -> Plan[Provenance]:
    """Walk from a memory to all that rests on it.

    Args:
        id: The memory to start from.
        context: Show only what this context sees. By default everything is shown.
        scratch: With a `context`, show the memories of this scratch scope too.

    Raises:
        NotFoundError: There is no such memory, or `context` does not see it.
    """
    return (yield from session.one(Provenance, "impact", id=id, context=context, scratch=scratch))


def undo_supersession(session: Session, id: Id) -> Plan[list[Memory]]:
    """Put back in force what a conclusion superseded, and return those memories.

    Args:
        id: The newer conclusion. If it shares a key with the older one, it is retracted.
    """
    return [Memory.model_validate(row) for row in (yield from session.write("undo_supersession", id=id))]


def undo_merge(session: Session, id: Id) -> Plan[list[Memory]]:
    """Put merged repeats back in force, and return them. They are not merged again.

    The survivor gives back the sources and details that it gained from them.

    Args:
        id: A repeat that consolidation merged, or a survivor, which stands for all its repeats.

    Raises:
        InvalidInputError: The memory is part of no merge.
    """
    return [Memory.model_validate(row) for row in (yield from session.write("undo_merge", id=id))]


def close(session: Session, id: Id) -> Plan[Memory]:
    """Close a task or a question. It is still recalled, with the status "closed".

    Args:
        id: The task or the question.
    """
    return (yield from session.write_one(Memory, "close", id=id))


def reopen(session: Session, id: Id) -> Plan[Memory]:
    """Open a closed task or question again.

    Args:
        id: The task or the question.
    """
    return (yield from session.write_one(Memory, "reopen", id=id))
