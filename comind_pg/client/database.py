"""The clients: which database, which providers, and the pool between them."""

import asyncio
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Self, TypedDict, Unpack
from uuid import UUID

from comind_pg.audit.keys import KeyRing
from comind_pg.client.analytics import AnalystOperations
from comind_pg.client.auditing import rotate_key
from comind_pg.client.background import Background
from comind_pg.client.base import Services, tenant_name
from comind_pg.client.configuration import configure
from comind_pg.client.embedding import Embedder
from comind_pg.client.migrating import migrate
from comind_pg.client.minds import AsyncMind, Mind
from comind_pg.client.plans import Awaiting, Blocking, R, run, run_async
from comind_pg.client.reranking import Reranking
from comind_pg.client.tuning import probe_model
from comind_pg.effects import Plan
from comind_pg.errors import DatabaseUnavailableError, SchemaError
from comind_pg.models.action import ModelTier
from comind_pg.models.autonomy import Remediation, WorkReport
from comind_pg.models.llm import LLMProvider
from comind_pg.models.policy import Envelope, Policy
from comind_pg.models.routing import Model, Routing
from comind_pg.models.tuning import Probe, PromptStyle
from comind_pg.processes import PerProcess
from comind_pg.providers import EmbeddingProvider, Reranker
from comind_pg.runtime.roles import Roles
from comind_pg.runtime.spans import Spans
from comind_pg.runtime.tokens import TokenCounter
from comind_pg.runtime.turn import Agent
from comind_pg.store.calls import Call
from comind_pg.store.connecting import check_schema, libpq_url
from comind_pg.store.embedded import EmbeddedServer, default_home
from comind_pg.store.psycopg_channels import AsyncPoolChannel, PoolChannel
from comind_pg.tools.protection import Protection


class Options(TypedDict, total=False):
    """The settings that a client takes as keywords."""

    embedder: EmbeddingProvider | str | None
    other_embedder: EmbeddingProvider | str | None
    reranker: Reranker | str | None
    llm: LLMProvider | str | None
    helper_llm: LLMProvider | str | None
    llm_url: str | None
    llm_api_key: str | None
    llm_window: int | None
    llm_timeout: float | None
    llm_native_tools: bool | None
    llm_prompt_style: PromptStyle | None
    models: Mapping[str, Model | Mapping[str, Any]] | None
    routing: Routing | Mapping[str, Any] | None
    envelopes: Mapping[ModelTier, Envelope | Mapping[str, Any]] | None
    policy: Policy | Mapping[str, Any] | None
    roles: Roles | None
    token_counter: TokenCounter | None
    turn_lease_seconds: float | None
    turn_wait_seconds: float | None
    home: Path | str | None
    language: str | None
    autonomy: bool | None
    pool_size: int | None
    connect_timeout: float | None
    embedder_url: str | None
    embedder_api_key: str | None
    embedder_dimensions: int | None
    embedder_timeout: float | None
    other_embedder_url: str | None
    other_embedder_api_key: str | None
    other_embedder_dimensions: int | None
    cold_after_days: float | None
    trace_retention_days: float | None
    daily_tokens: int | None
    job_lease_seconds: float | None
    poll_seconds: float | None
    clock: Callable[[], datetime] | None
    on_degraded: Callable[[Remediation], object] | None
    span_content: bool | None
    audit_hmac_secret: str | None
    audit_retired_secrets: Sequence[str] | None
    audit_insecure_fallback: bool | None


class _Client:
    def __init__(self, url: str | None, options: Options) -> None:
        roles = options.pop("roles", None) or Roles()
        clock, on_degraded = options.pop("clock", None), options.pop("on_degraded", None)
        configured = configure(url, options)
        self._settings = settings = configured.settings
        self._server = EmbeddedServer(settings.home) if settings.database_url is None else None
        self._url = self._server.url if self._server else libpq_url(settings.database_url or "")
        home = (settings.home or default_home()).expanduser()
        secrets = [settings.audit_hmac_secret, *settings.audit_retired_secrets]
        self._services = Services(
            settings,
            Embedder(configured.embedder) if configured.embedder else None,
            Embedder(configured.other_embedder) if configured.other_embedder else None,
            Reranking(configured.reranker) if configured.reranker else None,
            KeyRing(settings, home),
            Agent(
                configured.router,
                configured.count,
                roles,
                settings.turn_lease_seconds / 3,
                settings.turn_wait_seconds,
                Spans(settings.span_content),
            ),
            Protection(home, self._url, [secret.get_secret_value() for secret in secrets if secret]),
        )
        self._background = Background(self._url, self._services, clock, on_degraded)
        weakref.finalize(self, self._background.stop).atexit = False

    @property
    def url(self) -> str:
        """A libpq URL of the database. The embedded one's is an administrator's, and sees every tenant."""
        return self._url

    @property
    def llm(self) -> LLMProvider | None:
        """The first choice of model for turns, if one is configured."""
        primary = self._services.agent.router.primary
        return primary.llm if primary else None

    def _wake(self) -> str:
        return self._server.start() if self._server else self._url

    def _reach_database(self) -> None:
        try:
            check_schema(self._wake(), self._settings.connect_timeout)
        except SchemaError:
            if not self._server:
                raise
            migrate(self._url)
            check_schema(self._url, self._settings.connect_timeout)


class Comind(_Client, AnalystOperations, Blocking):
    """A pooled, thread-safe client. With no URL, here or in the settings, it uses the embedded database."""

    def __init__(self, url: str | None = None, **options: Unpack[Options]) -> None:
        super().__init__(url, options)
        self._reach_database()
        self._pool = PoolChannel(self._url, self._settings, self._wake, self._background.start)

    def tenant(self, name: str | int | UUID) -> Mind:
        """A tenant's memory. Its first write creates it."""
        return Mind(tenant_name(name), self._services, self._pool)

    def probe_model(self, name: str | None = None) -> Probe:
        """Test a configured model, by default the primary, and store its profile for every tenant."""
        return run(probe_model(self._services.agent.router, name), self._pool)

    def rotate_audit_key(self, *, old_key_lost: bool = False) -> str:
        """Make a new key the one that seals, for every tenant, and return its id. Keep the old one, to verify."""
        return run(rotate_key(self._services.keys, is_lost=old_key_lost), self._pool)

    def run_jobs(self) -> WorkReport:
        """Do all the background work that is due, for every tenant, before returning."""
        return self._background.drain()

    def close(self) -> None:
        """Stop the engine, seal the events of this client's writes, and close the pool. The embedded server runs on."""
        try:
            self._background.close()
        finally:
            self._pool.close()

    def _run(self, plan: Plan[R]) -> R:
        return run(plan, self._pool)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class AsyncComind(_Client, AnalystOperations, Awaiting):
    """`Comind` for asyncio. It connects at `async with`, or else at its first call."""

    def __init__(self, url: str | None = None, **options: Unpack[Options]) -> None:
        super().__init__(url, options)
        self._pool = _LatePool(self)

    def tenant(self, name: str | int | UUID) -> AsyncMind:
        """A tenant's memory. Its first write creates it."""
        return AsyncMind(tenant_name(name), self._services, self._pool)

    async def probe_model(self, name: str | None = None) -> Probe:
        """Test a configured model, by default the primary, and store its profile for every tenant."""
        return await run_async(probe_model(self._services.agent.router, name), self._pool)

    async def rotate_audit_key(self, *, old_key_lost: bool = False) -> str:
        """Make a new key the one that seals, for every tenant, and return its id. Keep the old one, to verify."""
        return await run_async(rotate_key(self._services.keys, is_lost=old_key_lost), self._pool)

    async def run_jobs(self) -> WorkReport:
        """Do all the background work that is due, for every tenant, before returning."""
        await self._pool.opened()
        return await asyncio.to_thread(self._background.drain)

    async def close(self) -> None:
        """Stop the engine, seal the events of this client's writes, and close the pool. The embedded server runs on."""
        try:
            await asyncio.to_thread(self._background.close)
        finally:
            await self._pool.close()

    async def _run(self, plan: Plan[R]) -> R:
        return await run_async(plan, self._pool)

    async def __aenter__(self) -> Self:
        await self._pool.opened()
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()


@dataclass
class _Opening:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    pool: AsyncPoolChannel | None = None


class _LatePool:
    """A constructor cannot await, so the async client reaches its database at first use in each process."""

    def __init__(self, client: _Client) -> None:
        self._client = client
        self._opening = PerProcess(_Opening)
        self._is_closed = False

    async def opened(self) -> AsyncPoolChannel:
        opening = self._opening.get()
        async with opening.lock:
            if self._is_closed:
                raise DatabaseUnavailableError("this client has been closed")
            if opening.pool is None:
                await asyncio.to_thread(self._client._reach_database)
                opening.pool = AsyncPoolChannel(self._client.url, self._client._settings, self._client._wake)
                self._client._background.start()
            return opening.pool

    async def run(self, calls: Sequence[Call]) -> list[Any]:
        return await (await self.opened()).run(calls)

    async def close(self) -> None:
        opening = self._opening.get()
        async with opening.lock:
            self._is_closed = True
            if opening.pool:
                await opening.pool.close()
