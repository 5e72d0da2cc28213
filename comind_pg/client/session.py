"""What every operation on a tenant has to work with."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar
from uuid import UUID

from comind_pg.audit.keys import KeyRing
from comind_pg.effects import Plan, offload
from comind_pg.errors import EmbedderMismatchError, EmbedderUnavailableError, InvalidInputError
from comind_pg.providers.embedders.embedder import Embedder, Vectors
from comind_pg.providers.scorers.reranking import Reranking
from comind_pg.runtime.turn import Agent
from comind_pg.settings import Settings
from comind_pg.store.calls import Call, Jsonb
from comind_pg.text import storable
from comind_pg.tools.guard.protection import Protection
from comind_pg.types.base import Result

log = logging.getLogger("comind_pg")

T = TypeVar("T")
R = TypeVar("R", bound=Result)


@dataclass(frozen=True)
class Services:
    """What a client shares among its tenants."""

    settings: Settings
    embedder: Embedder | None
    # For the tenants that have this model, during a change from one to the other.
    other_embedder: Embedder | None
    reranking: Reranking | None
    keys: KeyRing
    agent: Agent
    protection: Protection
    # The tenants whose audit events the client seals when it closes.
    written: set[str] = field(default_factory=set)


def tenant_name(name: object) -> str:
    if isinstance(name, int | UUID) and not isinstance(name, bool):
        return str(name)
    if not isinstance(name, str) or not name.strip():
        raise InvalidInputError(f"tenant must be text that is not empty, not {name!r}")
    if storable(name) != name:
        raise InvalidInputError("tenant must not hold a NUL or a surrogate")
    return name


class TenantOperations:
    def __init__(self, tenant: str, services: Services) -> None:
        self._tenant = tenant
        self._services = services

    @property
    def tenant(self) -> str:
        return self._tenant

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._tenant!r}>"

    def _call(self, function: str, /, **arguments: object) -> Call:
        return Call(function, {"tenant": self._tenant, **arguments})

    def _rows(self, function: str, /, **arguments: object) -> Plan[list[Any]]:
        rows: list[Any] = yield [self._call(function, **arguments)]
        return rows

    def _all(self, kind: type[R], function: str, /, **arguments: object) -> Plan[list[R]]:
        return [kind.model_validate(row) for row in (yield from self._rows(function, **arguments))]

    def _one(self, kind: type[R], function: str, /, **arguments: object) -> Plan[R]:
        [result] = yield from self._all(kind, function, **arguments)
        return result

    def _tenants_embedder(self) -> Plan[Embedder | None]:
        """Of a client's two, the one that the tenant has now. A new tenant gets the first."""
        first, other = self._services.embedder, self._services.other_embedder
        if first is None or other is None:
            return first
        [used] = yield from self._rows("embedding_model")
        if used["model"] == first.name == other.name:
            return other if used["dimensions"] == (yield from self._embed(other, Embedder.dimensions)) else first
        return other if used["model"] == other.name else first

    def _with_embedder(self, attempt: Callable[[Embedder | None], Plan[T]]) -> Plan[T]:
        """A call that the tenant's switch has overtaken has changed nothing, and is made again."""
        embedder = yield from self._tenants_embedder()
        try:
            return (yield from attempt(embedder))
        except EmbedderMismatchError:
            if (switched := (yield from self._tenants_embedder())) is embedder:
                raise
        return (yield from attempt(switched))

    def _embed(self, embedder: Embedder | None, work: Callable[[Embedder], T]) -> Plan[T | None]:
        """None when there is no embedder or it is down: words alone will have to do."""
        if embedder is None:
            return None
        try:
            return (yield from offload(lambda: work(embedder)))
        except EmbedderUnavailableError as error:
            log.warning("Going on by words alone, since the embedder is unavailable: %s", error)
            return None

    def _embedded(self, embedder: Embedder | None, write: Call, asking: Call) -> Plan[Call]:
        """The write with its vectors. `asking` is the SQL function that says what it needs embedded."""
        if embedder is None:
            return write
        work = yield [replace(asking, arguments={**asking.arguments, "model": embedder.name})]
        vectors: Vectors | None = (yield from self._embed(embedder, lambda e: e.documents(work))) if work else None
        meaning = {"model": embedder.name, "vectors": Jsonb(vectors) if vectors else None}
        return replace(write, arguments={**write.arguments, **meaning})

    def _write(self, calls: Sequence[Call]) -> Plan[list[Any]]:
        rows: list[Any] = yield calls
        self._services.written.add(self._tenant)
        return rows

    def _write_embedded(self, *writes: tuple[Call, Call]) -> Plan[list[Any]]:
        """Each is a write, and the call that gives its texts. All are embedded first: no transaction waits for that."""

        def attempt(embedder: Embedder | None) -> Plan[list[Any]]:
            calls = []
            for write, asking in writes:
                calls.append((yield from self._embedded(embedder, write, asking)))
            return (yield from self._write(calls))

        return (yield from self._with_embedder(attempt))

    def _write_one(self, kind: type[R], function: str, /, **arguments: object) -> Plan[R]:
        [row] = yield from self._write([self._call(function, **arguments)])
        return kind.model_validate(row)
