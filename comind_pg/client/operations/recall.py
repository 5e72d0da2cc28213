"""Recall, and the settings that decide how it ranks."""

from collections.abc import Mapping
from functools import partial

from comind_pg.client.operations.reading import filter_arguments
from comind_pg.client.session import Session, unless_down
from comind_pg.effects import Offload, Plan
from comind_pg.providers.embedders.embedder import Embedder
from comind_pg.providers.scorers.reranking import DEPTH
from comind_pg.store.calls import Jsonb
from comind_pg.types.memory import Entity, Hit
from comind_pg.types.values import Ids, Json, Label, Limit, Moment, Names, Number, Text, Texts, utc_offset_of


def recall(
    session: Session,
    query: Text,
    *,
    context: Names = "",
    limit: Limit = 10,
    now: Moment | None = None,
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
    entity: Text | None = None,
    since: Moment | None = None,
    until: Moment | None = None,
    exclude: Ids = (),
    skip_repeats: bool = False,
    include_cold: bool = False,
    min_relevance: Number | None = None,
    profile: Text | None = None,
    rerank: bool = True,
) -> Plan[list[Hit]]:
    """Find the memories that best answer a query, best first. Nothing is changed.

    Filters apply before the limit. While the embedder is unavailable, recall goes by words alone.

    Args:
        query: Plain text of up to 64 KiB. It has no operators.
        context: Search this context and its ancestors, and never its siblings. A list searches several at once. The
            default is the root alone.
        limit: The most hits, from 1 to 1,000.
        now: The time that freshness, and words such as "yesterday", count from. Dates in the query are read in its
            time zone. The default is `as_of`, or else the present, in the zone of the context's latest memory.
        descendants: Search the contexts below `context` too.
        as_of: Answer with what had happened, and held, at this time.
        scratch: Search the memories of this scratch scope too.
        thread: Keep only this thread.
        speaker: Keep only this speaker.
        types: Keep only these types, such as "OBSERVATION" or "TASK".
        tier: Keep only this tier: "hot", "warm", "cold", "canonical" or "ephemeral".
        status: Keep only this status: "active" or "closed".
        tags: Keep only memories that have all of these tags.
        metadata: Keep only memories whose metadata contains this object, as with PostgreSQL's `@>`.
        where: Keep only memories whose metadata meets these conditions, such as `{"urgency": {"$gte": 3}}`. The
            operators are `$eq`, `$ne`, `$gt`, `$gte`, `$lt`, `$lte`, `$in`, `$exists`, `$and` and `$or`.
        entity: Keep only memories about this person or thing, under any of its names. `entities` lists them.
        since: Keep only memories whose `at` is this time or later.
        until: Keep only memories whose `at` is before this time.
        exclude: The ids of memories to leave out.
        skip_repeats: Of identical observations, keep only the best.
        include_cold: Search cold memories like any others. Otherwise one comes back only if nothing warm matches well.
        min_relevance: Keep only hits with at least this `relevance`, from 0 to 1. By default the nearest memories come
            back however far they are.
        profile: The name of the ranking profile to use, in place of "default".
        rerank: Use the client's reranker, if it has one.

    Raises:
        InvalidInputError: The query is blank, or an argument is out of range.
        EmbedderMismatchError: The tenant's vectors come from another model than this client's.

    Example:
        mind.remember("The boiler shows ERR_4417 again", context="home", tags=["repairs"])
        [hit] = mind.recall("what is wrong with the boiler?", context="home", tags=["repairs"])
        assert "ERR_4417" in hit.passage
    """
    arguments = filter_arguments(locals()) | {"exclude": exclude or None, "utc_offset": utc_offset_of(now or as_of)}
    if not isinstance(context, str):
        arguments |= {"context": None, "contexts": context}
        context = ", ".join(context)
    search = _search(session, query, limit, arguments)
    spans = session.services.agent.spans
    return (yield from spans.recall(search, session.tenant, query, context or session.within or "", limit))


def _search(session: Session, query: str, limit: int, arguments: dict[str, object]) -> Plan[list[Hit]]:
    reranking = session.services.reranking if arguments.pop("rerank") else None
    # A limit out of range goes on as it is, for SQL to refuse.
    if reranking and 0 < limit < DEPTH:
        arguments["limit"] = DEPTH

    def search(embedder: Embedder | None) -> Plan[list[Hit]]:
        embedding = None
        # SQL refuses an empty query in plainer words than a model would.
        if embedder and query.strip():
            embedding = yield from unless_down(partial(embedder.query, query))
        model = embedder.name if embedder else None
        return (yield from session.all(Hit, "recall", embedding=embedding, model=model, **arguments))

    hits = yield from session.with_embedder(search)
    if reranking and len(hits) > 1:
        hits = yield from Offload(lambda: reranking.reordered(query, hits))
    return hits[:limit]


def entities(
    session: Session, *, context: Names = "", descendants: bool = False, limit: Limit | None = None
) -> Plan[list[Entity]]:
    """List the people, places and things that memories name, the most mentioned first. No model is asked.

    Args:
        context: Read this context, or this list of them, and the ancestors. The default is the root alone.
        descendants: Read the contexts below it too.
        limit: The most entities. By default there is no limit.

    Example:
        mind.remember("Our contact at Acme is Jane Doe", context="sales")
        mind.remember("Jane wants SSO", context="sales")
        jane = mind.entities(context="sales")[0]
        assert (jane.name, jane.aliases, jane.mentions) == ("Jane Doe", ["Jane"], 2)
    """
    place = {"context" if isinstance(context, str) else "contexts": context}
    return (yield from session.all(Entity, "entities", **place, descendants=descendants, limit=limit))


def profiles(session: Session) -> Plan[list[str]]:
    """List the names of the ranking profiles: those that are shipped, and this tenant's own."""
    return (yield from session.rows("profiles"))


def profile(session: Session, name: Text = "default") -> Plan[dict[str, float]]:
    """Read every weight of a ranking profile, as it stands for this tenant.

    Args:
        name: One of the names that `profiles` lists.
    """
    [weights] = yield from session.rows("profile", name=name)
    return dict(weights)


def set_profile(session: Session, name: Text, weights: Mapping[Text, Number]) -> Plan[dict[str, float]]:
    """Replace this tenant's overrides for a ranking profile, and return all of its weights.

    Args:
        name: A shipped profile, or a new name of up to 256 bytes.
        weights: The weights to override, by name. The SQL reference lists them with their ranges. `{}` removes every
            override.

    Raises:
        InvalidInputError: A weight is unknown, or out of its range.
    """
    [merged] = yield from session.write("set_profile", name=name, weights=Jsonb(dict(weights)))
    return dict(merged)


def set_language(session: Session, language: Text) -> Plan[None]:
    """Change the tenant's text-search language, and index its memories again.

    Args:
        language: A text-search configuration of PostgreSQL, such as "german". It decides the stems and the stop words.
            "simple" has neither.
    """
    yield from session.write("set_language", language=language)
