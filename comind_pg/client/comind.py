"""The clients: which database, which providers, and the pool between them."""

import asyncio
import weakref
from typing import Self, Unpack
from uuid import UUID

from comind_pg.audit.keys import KeyRing
from comind_pg.autonomy.background import Background
from comind_pg.client.configuration import Options, configure
from comind_pg.client.driver import Awaiting, Blocking, R, run, run_async
from comind_pg.client.mind import AsyncMind, Mind
from comind_pg.client.operations.analytics import AnalystOperations
from comind_pg.client.operations.audit import rotate_key
from comind_pg.client.operations.tuning import probe_model
from comind_pg.client.session import Services, tenant_name
from comind_pg.effects import Plan
from comind_pg.errors import SchemaError
from comind_pg.providers.embedders.embedder import Embedder
from comind_pg.providers.scorers.reranking import Reranking
from comind_pg.runtime.roles import Roles
from comind_pg.runtime.spans import Spans
from comind_pg.runtime.turn import Agent
from comind_pg.settings import default_home
from comind_pg.store.connecting import check_schema, libpq_url
from comind_pg.store.embedded import EmbeddedServer
from comind_pg.store.migrations.running import migrate
from comind_pg.store.psycopg_channels import AsyncPoolChannel, LatePool, PoolChannel
from comind_pg.tools.guard.protection import Protection
from comind_pg.types.jobs import WorkReport
from comind_pg.types.llm import LLMProvider
from comind_pg.types.tuning import Probe


class _Client:
    def __init__(self, url: str | None, options: Options) -> None:
        roles = options.get("roles") or Roles()
        clock, on_degraded = options.get("clock"), options.get("on_degraded")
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
        self._pool = LatePool(self._reach_database, self._open_pool)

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

    def _open_pool(self) -> AsyncPoolChannel:
        self._background.start()
        return AsyncPoolChannel(self._url, self._settings, self._wake)

    async def _run(self, plan: Plan[R]) -> R:
        return await run_async(plan, self._pool)

    async def __aenter__(self) -> Self:
        await self._pool.opened()
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()
