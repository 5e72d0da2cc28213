"""Finding memories, and the settings that decide how."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any
from uuid import UUID

from comind_pg.client.driver import operation
from comind_pg.client.session import TenantOperations
from comind_pg.effects import Plan, offload
from comind_pg.errors import InvalidInputError
from comind_pg.providers.embedders.embedder import Embedder
from comind_pg.providers.scorers.reranking import DEPTH
from comind_pg.store.calls import Jsonb
from comind_pg.types.jobs import Status
from comind_pg.types.memory import Hit, Memory, Page
from comind_pg.types.values import Id, Ids, Json, Label, Limit, Moment, Name, Number, Text, Texts


def _sql_arguments(given: Mapping[str, Any]) -> dict[str, object]:
    """The arguments of a search have the same names in SQL. An empty filter is none."""
    arguments = {name: value for name, value in given.items() if name != "self"}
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


class ReadingOperations(TenantOperations):
    @operation
    def recall(
        self,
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
        arguments = _sql_arguments(locals()) | {"exclude": exclude or None}
        search = self._search(query, limit, arguments)
        return (yield from self._services.agent.spans.recall(search, self._tenant, query, context, limit))

    def _search(self, query: str, limit: int, arguments: dict[str, object]) -> Plan[list[Hit]]:
        reranking = self._services.reranking if arguments.pop("rerank") else None
        # A limit out of range goes on as it is, for SQL to refuse.
        if reranking and 0 < limit < DEPTH:
            arguments["limit"] = DEPTH

        def search(embedder: Embedder | None) -> Plan[list[Hit]]:
            # SQL refuses an empty query in plainer words than a model would.
            embedding = (yield from self._embed(embedder, lambda e: e.query(query))) if query.strip() else None
            model = embedder.name if embedder else None
            return (yield from self._all(Hit, "recall", embedding=embedding, model=model, **arguments))

        hits = yield from self._with_embedder(search)
        if reranking and len(hits) > 1:
            hits = yield from offload(lambda: reranking.reordered(query, hits))
        return hits[:limit]

    @operation
    def get(self, id: Id) -> Plan[Memory]:
        """One memory. Raises NotFoundError if the tenant has none with that id."""
        return (yield from self._one(Memory, "get", id=id))

    @operation
    def find(
        self,
        source_id: Label,
        *,
        context: Name = "",
        thread: Label | None = None,
        source_scope: Text | None = None,
        scratch: Text | None = None,
    ) -> Plan[Memory | None]:
        """The memory that was stored under your own id in that very place, if there is one."""
        place = {"context": context, "thread": thread, "source_scope": source_scope, "scratch": scratch}
        return next(iter((yield from self._all(Memory, "find", source_id=source_id, **place))), None)

    @operation
    def history(self, id: Id) -> Plan[list[Memory]]:
        """Every version of a memory, oldest first."""
        return (yield from self._all(Memory, "history", id=id))

    @operation
    def key_history(self, key: Text, *, context: Name = "") -> Plan[list[Memory]]:
        """Every conclusion that has had this key in the context, in the order in which they held."""
        return (yield from self._all(Memory, "key_history", key=key, context=context))

    @operation
    def contexts(self, context: Name = "") -> Plan[list[str]]:
        """Of a context and those below it, the ones that hold memories, in the order of their paths."""
        return (yield from self._rows("contexts", context=context))

    @operation
    def list_memories(
        self,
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
        arguments = _sql_arguments(locals())
        del arguments["limit"], arguments["after"]
        items = yield from self._all(Memory, "list_memories", limit=limit, **arguments, **_position(after))
        if len(items) < limit:
            return Page(items=items, next=None)
        cursor = f"{items[-1].at.replace(tzinfo=None).isoformat()}Z_{items[-1].id}"
        more = yield from self._rows("list_memories", limit=1, **arguments, **_position(cursor))
        return Page(items=items, next=cursor if more else None)

    @operation
    def status(self) -> Plan[Status]:
        """How much the tenant holds, and what waits to be done."""
        return (yield from self._one(Status, "status"))

    @operation
    def profiles(self) -> Plan[list[str]]:
        """The names of the ranking profiles, shipped and this tenant's own."""
        return (yield from self._rows("profiles"))

    @operation
    def profile(self, name: Text = "default") -> Plan[dict[str, float]]:
        """Every weight of a ranking profile, as it stands for this tenant."""
        [weights] = yield from self._rows("profile", name=name)
        return dict(weights)

    @operation
    def set_profile(self, name: Text, weights: Mapping[Text, Number]) -> Plan[dict[str, float]]:
        """Replace this tenant's overrides for a profile, shipped or new. `{}` resets it."""
        [merged] = yield from self._write([self._call("set_profile", name=name, weights=Jsonb(dict(weights)))])
        return dict(merged)

    @operation
    def set_language(self, language: Text) -> Plan[None]:
        """Change the tenant's text-search language, and index its memories again."""
        yield from self._write([self._call("set_language", language=language)])
