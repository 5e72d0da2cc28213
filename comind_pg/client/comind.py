"""The clients: which database, which providers, and the pool between them."""

import asyncio
import weakref
from collections.abc import Callable
from functools import partial
from typing import Self, Unpack
from uuid import UUID

from comind_pg.autonomy.background import Background
from comind_pg.client.configuration import Options, configure
from comind_pg.client.database import Database
from comind_pg.client.driver import Awaiting, Blocking, R, operation, run, run_async
from comind_pg.client.mind import AsyncMind, Mind
from comind_pg.client.operations import analytics, audit, keys, tuning
from comind_pg.client.session import Services, Session, tenant_name
from comind_pg.effects import Plan
from comind_pg.runtime.roles import Roles
from comind_pg.store.psycopg_channels import AsyncPoolChannel, LazyAsyncPoolChannel, PoolChannel
from comind_pg.types.jobs import WorkReport
from comind_pg.types.llm import LLMProvider


class _Client:
    # What concerns the whole database, and no one tenant.
    probe_model = operation(tuning.probe_model)
    rotate_audit_key = operation(audit.rotate_audit_key)
    authenticate = operation(keys.authenticate)
    tenants = operation(analytics.tenants)
    grant_analyst = operation(analytics.grant_analyst)
    revoke_analyst = operation(analytics.revoke_analyst)
    analysts = operation(analytics.analysts)

    def __init__(self, url: str | None, options: Options) -> None:
        configured = configure(url, options)
        self._settings = settings = configured.settings
        self._database = Database(settings)
        self._services = Services(configured, self.url, options.get("roles") or Roles())
        self._background = Background(
            self.url, self._services, clock=options.get("clock"), on_degraded=options.get("on_degraded")
        )
        # Only its minds refer to a client, so this runs as soon as the program has dropped them all.
        weakref.finalize(self, self._background.report_dropped).atexit = False

    @property
    def url(self) -> str:
        """A libpq URL of the database. The embedded one's is an administrator's, and sees every tenant."""
        return self._database.url

    @property
    def llm(self) -> LLMProvider | None:
        """The first choice of model for turns, if one is configured."""
        primary = self._services.agent.router.primary
        return primary.llm if primary else None


class Comind(_Client, Blocking):
    """A pooled, thread-safe client. Make one for the process, and close it or use it in a `with` block.

    An option that is not given, or is None, comes from its `COMIND_*` variable, then from `comind.toml` in the working
    directory, and then has the default that is named here. `roles`, `token_counter`, `clock` and `on_degraded` are
    arguments only.

    Args:
        url: A libpq URL of a migrated database. The default is the setting `database_url`, or else the embedded
            database, which is started and migrated as needed.
        embedder: What turns text into vectors: "local" (the default), "local:<repo or folder>", "multilingual",
            "sentence-transformers:<repo or folder>", "huggingface:<model>", "openai", "openai:<model>", "none" or a
            provider object.
        embedder_url: The address of the embedder's server. The default is the hosted service.
        embedder_api_key: The key for that server.
        embedder_dimensions: The size of vector to ask an "openai" embedder for. The default is the model's own.
        embedder_pooling: "mean" or "cls", for a model that runs in this process.
        embedder_query_prefix: What the embedder's model wants before each query, such as "query: ".
        embedder_document_prefix: What it wants before each passage.
        embedder_timeout: The seconds to wait for the embedder's server. The default is 30.
        other_embedder: A second embedder, which serves the tenants that have its model during a change of model. The
            default is "none".
        other_embedder_url: The address of the second embedder's server.
        other_embedder_api_key: The key for that server.
        other_embedder_dimensions: The size of vector to ask the second embedder for.
        other_embedder_pooling: The second embedder's pooling.
        other_embedder_query_prefix: The second embedder's prefix for queries.
        other_embedder_document_prefix: The second embedder's prefix for passages.
        reranker: What reorders the 20 best hits: "none" (the default), "local", "local:<repo or folder>" or an object
            with a `score` method.
        judge: What checks a conclusion against its source: "none" (the default), "local", "local:<repo or folder>" or
            an object with a `compare` method.
        llm: The language model for turns and background jobs: "<provider>:<model>" or a provider object. By default
            there is none.
        helper_llm: A second model, given in the same way, that classifies requests and judges answers.
        llm_url: A server that speaks the provider's protocol. The default is the vendor's own.
        llm_api_key: The key for that server.
        llm_window: The tokens that a prompt and its reply may hold together, at least 1,024. The default is 16,384 for
            "openai:", and otherwise the model's own.
        llm_timeout: The seconds that one request waits for the model's server. The default is 60.
        llm_native_tools: Whether to use native tool calls, and not the JSON action format. By default the model's
            profile decides, or else it is true, except for "openai:" at another server than OpenAI's.
        llm_settings: The temperature, reasoning effort and reply limit of each model that has none of its own, apart
            from `helper_llm`.
        llm_prompt_style: With "explicit", a prompt ends with the rules of the reply's format. By default the model's
            profile decides, or else it is "plain".
        models: Several models by name, in place of `llm`.
        routing: The rules that choose among `models`.
        envelopes: The bounds of a turn, for each tier of model.
        policy: Limits on tools, for every turn of this client.
        roles: Your own functions for some roles of a turn.
        token_counter: A function that counts the tokens of a text. The default needs no tokenizer, and errs high.
        turn_lease_seconds: How long a thread stays held after its turn has crashed. The default is 30.
        turn_wait_seconds: How long a turn waits for its thread before it raises `ThreadBusyError`. The default is 120.
        home: The folder for the embedded database and the audit key. The default is in the user's data folder.
        language: The text-search language of new tenants. The default is "english".
        pool_size: The most connections, beside the engine's one. One tenant gets at most four fifths of them, and the
            writes of one context three fifths. The default is 10.
        connect_timeout: The seconds to wait for a connection. The default is 10.
        call_timeout: The seconds to wait for the database to answer one statement, or 0 for no limit. The default is
            60, and an hour for bulk work such as an import or an erasure.
        keepalive_seconds: The silence after which a TCP connection is probed, or 0 for never. A dead peer is noticed
            after about twice as long. The default is 30.
        autonomy: Whether this client runs the background jobs. The default is True.
        cold_after_days: The days of disuse before a memory goes cold. The default is 180.
        trace_retention_days: The age at which a trace loses its prompts, raw replies and tool texts. By default it
            keeps them.
        daily_tokens: What background jobs may spend on one tenant's model calls in a UTC day. The default is 200,000.
        job_lease_seconds: How long a dead worker's job waits for another worker. The default is 30.
        poll_seconds: The pause between cycles of the engine while the client is in use. The default is 1.
        idle_seconds: How long a client has had nothing to do when it closes its connections and stops polling, so that
            a serverless database can sleep. The default is 60, and 0 is never.
        clock: A function that gives an aware datetime, with which tests move the engine's time ahead.
        on_degraded: A function that is called, on the engine's thread, when a tenant's jobs have stalled.
        span_content: Whether OpenTelemetry spans hold users' text. The default is False.
        audit_hmac_secret: The key that seals the audit log. The default is a key file in `home`, made at first use.
        audit_retired_secrets: Earlier keys, with which older entries are verified.
        audit_insecure_fallback: Whether to seal with a public key, which proves nothing, if the key file cannot be
            made. The default is False.

    Raises:
        ConfigurationError: A setting is unknown or impossible.
        DatabaseUnavailableError: The database cannot be reached, or the embedded one cannot be started.
        SchemaError: Your database has not been migrated to the revision that this version needs.

    Example:
        from comind_pg import Comind

        db = Comind(pool_size=4)
        mind = db.tenant("acme")
    """

    def __init__(self, url: str | None = None, **options: Unpack[Options]) -> None:
        super().__init__(url, options)
        self._database.reach()
        self._pool = PoolChannel(self.url, self._settings, self._database.wake, self._background.start)

    def tenant(self, name: str | int | UUID) -> Mind:
        """Give a tenant's memory. This costs no query, and the tenant's first write creates it.

        Args:
            name: The tenant's name, of up to 512 bytes. A number or a UUID stands for its text.
        """
        return Mind(Session(tenant_name(name), self._services, self._pool), self)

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
    """`Comind` for asyncio. It connects at `async with`, or else at its first call.

    Args:
        url: A libpq URL of a migrated database. The default is the setting `database_url`, or else the embedded
            database.
        **options: The same options as `Comind` takes.
    """

    def __init__(self, url: str | None = None, **options: Unpack[Options]) -> None:
        super().__init__(url, options)
        open_pool = partial(AsyncPoolChannel, self.url, self._settings, self._database.wake)
        self._pool = LazyAsyncPoolChannel(self._database.reach, open_pool, self._background.start)

    def tenant(self, name: str | int | UUID) -> AsyncMind:
        """Give a tenant's memory. This costs no query, and the tenant's first write creates it.

        Args:
            name: The tenant's name, of up to 512 bytes. A number or a UUID stands for its text.
        """
        return AsyncMind(Session(tenant_name(name), self._services, self._pool), self)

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

    async def _run(self, start: Callable[[Services], Plan[R]]) -> R:
        return await run_async(start(self._services), self._pool)

    async def __aenter__(self) -> Self:
        await self._pool.opened()
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()
