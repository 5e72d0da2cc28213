"""The clients: which database, which providers, and the pool between them."""

import asyncio
import weakref
from collections.abc import Callable
from typing import Self, Unpack
from uuid import UUID

from comind_pg.autonomy.background import Background
from comind_pg.client.configuration import Options, configure
from comind_pg.client.driver import Awaiting, Blocking, R, operation, run, run_async
from comind_pg.client.mind import AsyncMind, Mind
from comind_pg.client.operations import analytics, audit, tuning
from comind_pg.client.session import Services, Session, tenant_name
from comind_pg.effects import Plan
from comind_pg.errors import SchemaError
from comind_pg.runtime.roles import Roles
from comind_pg.store.connecting import check_schema, libpq_url
from comind_pg.store.embedded import EmbeddedServer
from comind_pg.store.migrations.running import migrate
from comind_pg.store.psycopg_channels import AsyncPoolChannel, LatePool, PoolChannel
from comind_pg.types.jobs import WorkReport
from comind_pg.types.llm import LLMProvider


class _Client:
    # What concerns the whole database, and no one tenant.
    probe_model = operation(tuning.probe_model)
    rotate_audit_key = operation(audit.rotate_audit_key)
    grant_analyst = operation(analytics.grant_analyst)
    revoke_analyst = operation(analytics.revoke_analyst)
    analysts = operation(analytics.analysts)

    def __init__(self, url: str | None, options: Options) -> None:
        configured = configure(url, options)
        self._settings = settings = configured.settings
        if settings.database_url is None:
            self._server: EmbeddedServer | None = EmbeddedServer(settings.home)
            self._url = self._server.url
        else:
            self._server = None
            self._url = libpq_url(settings.database_url)
        self._services = Services(configured, self._url, options.get("roles") or Roles())
        self._background = Background(
            self._url, self._services, clock=options.get("clock"), on_degraded=options.get("on_degraded")
        )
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


class Comind(_Client, Blocking):
    """A pooled, thread-safe client. With no URL, here or in the settings, it uses the embedded database."""

    def __init__(self, url: str | None = None, **options: Unpack[Options]) -> None:
        super().__init__(url, options)
        self._reach_database()
        self._pool = PoolChannel(self._url, self._settings, self._wake, self._background.start)

    def tenant(self, name: str | int | UUID) -> Mind:
        """A tenant's memory. Its first write creates it."""
        return Mind(Session(tenant_name(name), self._services, self._pool))

    def run_jobs(self) -> WorkReport:
        """Do all the background work that is due, for every tenant, before returning."""
        return self._background.drain()

    def close(self) -> None:
        """Stop the engine, seal the events of this client's writes, and close the pool. The embedded server runs on."""
        try:
            self._background.close()
        finally:
            self._pool.close()

    def _run(self, start: Callable[[Services], Plan[R]]) -> R:
        return run(start(self._services), self._pool)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class AsyncComind(_Client, Awaiting):
    """`Comind` for asyncio. It connects at `async with`, or else at its first call."""

    def __init__(self, url: str | None = None, **options: Unpack[Options]) -> None:
        super().__init__(url, options)
        self._pool = LatePool(self._reach_database, self._open_pool)

    def tenant(self, name: str | int | UUID) -> AsyncMind:
        """A tenant's memory. Its first write creates it."""
        return AsyncMind(Session(tenant_name(name), self._services, self._pool))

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

    async def _run(self, start: Callable[[Services], Plan[R]]) -> R:
        return await run_async(start(self._services), self._pool)

    async def __aenter__(self) -> Self:
        await self._pool.opened()
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()
