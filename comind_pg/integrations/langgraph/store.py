"""LangGraph's store operations, on a tenant's memory."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice, takewhile
from typing import Any

from langgraph.store.base import (
    BaseStore,
    GetOp,
    ListNamespacesOp,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    validate_op_namespace,
)

from comind_pg import Hit, InvalidInputError, Memory, Mind, NotFoundError
from comind_pg.integrations.langgraph import items
from comind_pg.integrations.langgraph.matching import matches, passes, required_texts

# Recall's order depends a little on its limit. So that pages agree, it is always asked for these in turn.
_RANKED_LIMITS = (20, 200, 1000)
_MOST_QUERY_BYTES = 65_536
_PAGE = 200


class ComindStore(BaseStore):
    """A LangGraph `BaseStore`, for sync and async graphs.

    Args:
        mind: The tenant that holds the items. It is a `Mind`, and not an `AsyncMind`, for async graphs too.
        fields: The paths in an item's value that search reads. "$" is the whole value.
    """

    def __init__(self, mind: Mind, *, fields: Sequence[str] = ("$",)) -> None:
        if not isinstance(mind, Mind):
            kind = type(mind).__name__
            raise InvalidInputError(f"ComindStore takes Comind().tenant(name), for async graphs too, and not a {kind}")
        if isinstance(fields, str):
            raise InvalidInputError(f"fields is a list of paths: write [{fields!r}]")
        self._mind, self._fields = mind, tuple(fields)

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Run operations, and give one result for each, in order.

        Args:
            ops: LangGraph's operations. As in its own stores, the reads do not see the batch's writes, and of several
                writes to a key the last counts.
        """
        ops = list(ops)
        for op in ops:
            validate_op_namespace(op)
        results = [self._read(op) for op in ops]
        self._write({(op.namespace, op.key): op for op in ops if isinstance(op, PutOp)}.values())
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        """Run `batch` in a worker thread.

        Args:
            ops: LangGraph's operations, as for `batch`.
        """
        return await asyncio.to_thread(self.batch, list(ops))

    def _read(self, op: Op) -> Result:
        match op:
            case GetOp():
                memory = self._find(op)
                return items.item_of(memory) if memory else None
            case SearchOp():
                return self._search(op)
            case ListNamespacesOp():
                return self._namespaces(op)
            case PutOp():
                return None
        raise InvalidInputError(f"{type(op).__name__} is not an operation of a store")

    def _write(self, puts: Iterable[PutOp]) -> None:
        stored = (items.memory_of(put, put.value, self._fields) for put in puts if put.value is not None)
        self._mind.remember_many(stored, skip_erased=False)
        for put in puts:
            if put.value is None and (memory := self._find(put)):
                # Somebody else may have deleted it meanwhile.
                with suppress(NotFoundError):
                    self._mind.forget(memory.id)

    def _find(self, op: GetOp | PutOp) -> Memory | None:
        return self._mind.find(items.escaped(op.key), context=items.context_of(op.namespace), source_scope=items.SCOPE)

    def _search(self, op: SearchOp) -> list[SearchItem]:
        """What recall ranks comes first. The rest follows with no score, oldest first."""
        conditions, end = op.filter or {}, _end(op)
        texts = required_texts(conditions)
        query = (op.query or "").strip().encode(errors="replace")[:_MOST_QUERY_BYTES].decode(errors="ignore")
        ranked = self._ranked(query, _scope(op.namespace_prefix, value=texts, is_indexed=True)) if query else ()
        found = _each_once(chain(ranked, self._listed(_scope(op.namespace_prefix, value=texts))))
        passing = (memory for memory in found if passes(items.value_of(memory), conditions))
        return [items.search_item_of(memory) for memory in islice(passing, op.offset, end)]

    def _ranked(self, query: str, scope: dict[str, Any]) -> Iterator[Hit]:
        for limit in _RANKED_LIMITS:
            hits = self._mind.recall(query, limit=limit, include_cold=True, **scope)
            yield from hits
            if len(hits) < limit:
                return

    def _listed(self, scope: dict[str, Any]) -> Iterator[Memory]:
        page = self._mind.list_memories(limit=_PAGE, **scope)
        yield from page
        while page.next:
            page = self._mind.list_memories(limit=_PAGE, after=page.next, **scope)
            yield from page

    def _namespaces(self, op: ListNamespacesOp) -> list[tuple[str, ...]]:
        conditions, end = op.match_conditions or (), _end(op)
        prefix = next((condition.path for condition in conditions if condition.match_type == "prefix"), ())
        contexts = self._mind.contexts(items.context_of(list(takewhile(lambda label: label != "*", prefix))))
        found: list[tuple[str, ...]] = []
        for namespace, context in sorted((items.namespace_of(context), context) for context in contexts):
            if len(found) == end:
                break
            shown = namespace[: op.max_depth]
            is_wanted = found[-1:] != [shown] and all(matches(namespace, condition) for condition in conditions)
            # A context may hold only memories that are not the store's.
            if is_wanted and self._mind.list_memories(context=context, metadata=items.marker(()), limit=1).items:
                found.append(shown)
        return found[op.offset :]


def _each_once(memories: Iterable[Memory]) -> Iterator[Memory]:
    seen: set[str] = set()
    for memory in memories:
        if memory.id not in seen:
            seen.add(memory.id)
            yield memory


def _scope(prefix: Sequence[str], **marks: object) -> dict[str, Any]:
    return {"context": items.context_of(prefix), "descendants": True, "metadata": items.marker(prefix, **marks)}


def _end(op: SearchOp | ListNamespacesOp) -> int:
    if min(op.offset, op.limit) < 0:
        raise InvalidInputError(f"offset and limit cannot be negative, and are {op.offset} and {op.limit}")
    return op.offset + op.limit
