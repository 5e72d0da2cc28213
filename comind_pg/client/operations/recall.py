"""Recall, and the settings that decide how it ranks."""

from collections.abc import Mapping
from functools import partial

from comind_pg.client.operations.memories import (
    filter_arguments,
)
from comind_pg.client.session import Session, unless_down
from comind_pg.effects import Offload, Plan
from comind_pg.providers.embedders.embedder import Embedder
from comind_pg.providers.scorers.reranking import DEPTH
from comind_pg.store.calls import Jsonb
from comind_pg.types.memory import Hit
from comind_pg.types.values import Ids, Json, Label, Limit, Moment, Name, Number, Text, Texts


def recall(
    session: Session,
    query: Text,
    *,
    context: Name = "",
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
    since: Moment | None = None,
    until: Moment | None = None,
    exclude: Ids = (),
    skip_repeats: bool = False,
    include_cold: bool = False,
    min_relevance: Number | None = None,
    profile: Text | None = None,
    rerank: bool = True,
) -> Plan[list[Hit]]:
    """The memories of a context and its ancestors that best answer the query. Changes nothing.

    A memory must have all of `tags`, and contain `metadata`. `since` is included, `until` is not.
    `now` is the time that freshness and words such as "yesterday" count from. `as_of` answers for a past time.
    `rerank=False` skips the client's reranker, if it has one.
    """
    arguments = filter_arguments(locals()) | {"exclude": exclude or None}
    search = _search(session, query, limit, arguments)
    return (yield from session.services.agent.spans.recall(search, session.tenant, query, context, limit))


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


def profiles(session: Session) -> Plan[list[str]]:
    """The names of the ranking profiles, shipped and this tenant's own."""
    return (yield from session.rows("profiles"))


def profile(session: Session, name: Text = "default") -> Plan[dict[str, float]]:
    """Every weight of a ranking profile, as it stands for this tenant."""
    [weights] = yield from session.rows("profile", name=name)
    return dict(weights)


def set_profile(session: Session, name: Text, weights: Mapping[Text, Number]) -> Plan[dict[str, float]]:
    """Replace this tenant's overrides for a profile, shipped or new. `{}` resets it."""
    [merged] = yield from session.write("set_profile", name=name, weights=Jsonb(dict(weights)))
    return dict(merged)


def set_language(session: Session, language: Text) -> Plan[None]:
    """Change the tenant's text-search language, and index its memories again."""
    yield from session.write("set_language", language=language)
