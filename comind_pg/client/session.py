"""What every operation on a tenant works with: the tenant, the client's services, and a channel to the database."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar
from uuid import UUID

from comind_pg.audit.keys import KeyRing
from comind_pg.client.activity import Activity
from comind_pg.client.configuration import Configured
from comind_pg.client.contexts import confinement, warn_of_blank_parts
from comind_pg.effects import Offload, Plan
from comind_pg.errors import EmbedderMismatchError, EmbedderUnavailableError, InvalidInputError
from comind_pg.providers.embedders.embedder import Embedder, Passages, Vectors
from comind_pg.providers.scorers.reranking import Reranking
from comind_pg.runtime.agent import Agent
from comind_pg.runtime.roles import Roles
from comind_pg.runtime.spans import Spans
from comind_pg.settings import default_home
from comind_pg.store.calls import AsyncChannel, Call, Channel, Jsonb, Query
from comind_pg.text import storable
from comind_pg.tools.guard.protection import Protection
from comind_pg.types.base import Result

log = logging.getLogger("comind_pg")

T = TypeVar("T")
R = TypeVar("R", bound=Result)


def tenant_name(name: object) -> str:
    if isinstance(name, int | UUID) and not isinstance(name, bool):
        return str(name)
    if not isinstance(name, str) or not name.strip():
        raise InvalidInputError(f"tenant must be text that is not empty, not {name!r}")
    if storable(name) != name:
        raise InvalidInputError("tenant must not hold a NUL or a surrogate")
    return name


def tenant_names(value: object) -> list[str]:
    names = value if isinstance(value, Iterable) and not isinstance(value, str | bytes) else [value]
    return [tenant_name(name) for name in names]


class Services:
    """What a client shares among its tenants."""

    def __init__(self, configured: Configured, url: str, roles: Roles) -> None:
        self.settings = settings = configured.settings
        home = (settings.home or default_home()).expanduser()
        secrets = [settings.audit_hmac_secret, *settings.audit_retired_secrets]

        self.embedder = Embedder(configured.embedder) if configured.embedder else None
        # For the tenants that have this model, during a change from one to the other.
        self.other_embedder = Embedder(configured.other_embedder) if configured.other_embedder else None
        self.reranking = Reranking(configured.reranker) if configured.reranker else None
        self.keys = KeyRing(settings, home)
        self.agent = Agent(
            router=configured.router,
            count=configured.count,
            roles=roles,
            renew_every_seconds=settings.turn_lease_seconds / 3,
            wait_seconds=settings.turn_wait_seconds,
            spans=Spans(has_content=settings.span_content),
            embedder=self.embedder,
            judge=configured.judge,
        )
        self.protection = Protection(home, url, [secret.get_secret_value() for secret in secrets if secret])
        # The tenants whose audit events the client seals when it closes.
        self.written: set[str] = set()
        self.activity = Activity()


@dataclass(frozen=True)
class EmbeddedWrite:
    """A call that stores text, and the call that says which passages of that text need vectors."""

    write: Call
    texts: Call
    # The passages that an embedder has done already.
    ahead: Mapping[Embedder, Passages] = field(default_factory=dict)
    # Whether the vectors are left to the job `embed`.
    is_deferred: bool = False


class Session:
    """Its methods return plans, which the driver runs on `channel`. They call functions of the schema `comind`."""

    def __init__(
        self, tenant: str, services: Services, channel: Channel | AsyncChannel, within: str | None = None
    ) -> None:
        self.tenant = tenant
        self.services = services
        self.channel = channel
        # The context that every call is confined to.
        self.within = within

    def on(self, channel: Channel | AsyncChannel) -> "Session":
        return Session(self.tenant, self.services, channel, self.within)

    def confined(self, context: object) -> "Session":
        return Session(self.tenant, self.services, self.channel, confinement(context, outer=self.within))

    def call(self, function: str, /, **arguments: object) -> Call:
        """A function that does not take `within` fails for a confined session, so none is open to it by mistake."""
        call = Call(function, {"tenant": self.tenant, **arguments, "within": self.within})
        if self.within is None:
            warn_of_blank_parts(call.contexts)
        return call

    def rows(self, function: str, /, **arguments: object) -> Plan[list[Any]]:
        return (yield from Query([self.call(function, **arguments)]))

    def all(self, kind: type[R], function: str, /, **arguments: object) -> Plan[list[R]]:
        rows = yield from self.rows(function, **arguments)
        return [kind.model_validate(row) for row in rows]

    def one(self, kind: type[R], function: str, /, **arguments: object) -> Plan[R]:
        [result] = yield from self.all(kind, function, **arguments)
        return result

    def write(self, function: str, /, **arguments: object) -> Plan[list[Any]]:
        """Like `rows`, for a function that leaves audit events."""
        return (yield from self.write_calls([self.call(function, **arguments)]))

    def write_one(self, kind: type[R], function: str, /, **arguments: object) -> Plan[R]:
        [row] = yield from self.write(function, **arguments)
        return kind.model_validate(row)

    def write_calls(self, calls: Sequence[Call]) -> Plan[list[Any]]:
        rows = yield from Query(calls, is_write=True)
        self.services.written.add(self.tenant)
        return rows

    def write_embedded(self, *writes: EmbeddedWrite) -> Plan[list[Any]]:
        """All are embedded before any is stored, so that no transaction waits for the embedder."""

        def attempt(embedder: Embedder | None) -> Plan[list[Any]]:
            calls = []
            for write in writes:
                calls.append((yield from self.with_vectors(write, embedder)))
            return (yield from self.write_calls(calls))

        return (yield from self.with_embedder(attempt))

    def with_vectors(self, pending: EmbeddedWrite, embedder: Embedder | None) -> Plan[Call]:
        write = pending.write
        if embedder is None:
            return write
        vectors: Vectors | None = None
        if not pending.is_deferred and (work := (yield from self.texts_to_embed(pending, embedder))):
            done = pending.ahead.get(embedder)
            # A memory with a rejected passage is stored without vectors, and the job `embed` sets it aside.
            vectors = yield from unless_down(lambda: embedder.accepted_documents(work, done).complete)
        arguments = {**write.arguments, "model": embedder.name, "vectors": Jsonb(vectors) if vectors else None}
        return replace(write, arguments=arguments)

    def texts_to_embed(self, pending: EmbeddedWrite, embedder: Embedder) -> Plan[list[Any]]:
        texts = pending.texts
        return (yield from Query([replace(texts, arguments={**texts.arguments, "model": embedder.name})]))

    def with_embedder(self, attempt: Callable[[Embedder | None], Plan[T]]) -> Plan[T]:
        """If the tenant switches models during the attempt, that has changed nothing, and is made again."""
        embedder = yield from self._tenants_embedder()
        try:
            return (yield from attempt(embedder))
        except EmbedderMismatchError:
            switched = yield from self._tenants_embedder()
            if switched is embedder:
                raise
        return (yield from attempt(switched))

    def _tenants_embedder(self) -> Plan[Embedder | None]:
        """Of a client's two, the one that the tenant has now. A new tenant gets the first."""
        first, other = self.services.embedder, self.services.other_embedder
        if first is None or other is None:
            return first
        [used] = yield from self.rows("embedding_model")
        if used["model"] != other.name:
            return first
        # One model can be set up at two sizes.
        if first.name == other.name and used["dimensions"] != (yield from unless_down(other.dimensions)):
            return first
        return other


def unless_down(embed: Callable[[], T]) -> Plan[T | None]:
    """None while the embedder is down, so that the caller goes on by words alone."""
    try:
        return (yield from Offload(embed))
    except EmbedderUnavailableError as error:
        log.warning("Going on by words alone, since the embedder is unavailable: %s", error)
        return None
