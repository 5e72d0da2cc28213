"""One tenant's memory, blocking or awaited."""

from collections.abc import Callable
from typing import TypeVar, cast

from comind_pg.client.driver import Awaiting, Blocking, operation, run, run_async, streaming
from comind_pg.client.operations import (
    action,
    agent,
    analytics,
    audit,
    autonomy,
    batches,
    brief,
    conclusions,
    embedding,
    keys,
    lens,
    lifecycle,
    memories,
    messages,
    reading,
    retention,
    transfer,
    tuning,
    turns,
)
from comind_pg.client.operations import recall as ranking
from comind_pg.client.session import Session
from comind_pg.effects import Plan
from comind_pg.store.borrowing import borrow, borrow_async
from comind_pg.store.calls import AsyncChannel, Channel

R = TypeVar("R")


class _TenantOperations:
    """All that can be done with a tenant. A function of `operations/` becomes a method by a line here."""

    def __init__(self, session: Session, client: object) -> None:
        self._session = self._first = session
        # A client closes once nothing refers to it.
        self._client = client

    @property
    def tenant(self) -> str:
        """The tenant's name."""
        return self._session.tenant

    @property
    def context(self) -> str:
        """The default context: the one that was given to `within`, or else the root, `""`."""
        return self._session.within or ""

    def __repr__(self) -> str:
        confinement = f" within {self.context!r}" if self.context else ""
        return f"<{type(self).__name__} {self.tenant!r}{confinement}>"

    add_messages = operation(messages.add_messages)
    remember = operation(memories.remember)
    remember_many = operation(memories.remember_many)
    remember_batches = streaming(batches.remember_batches)
    validate = operation(memories.validate)
    source_status = operation(memories.source_status)
    add_import_record = operation(memories.add_import_record)
    import_records = operation(memories.import_records)
    update = operation(memories.update)
    get = operation(reading.get)
    find = operation(reading.find)
    history = operation(reading.history)
    key_history = operation(reading.key_history)
    contexts = operation(reading.contexts)
    list_memories = operation(reading.list_memories)
    count_memories = operation(reading.count_memories)

    recall = operation(ranking.recall)
    brief = operation(brief.brief)
    entities = operation(ranking.entities)
    profiles = operation(ranking.profiles)
    profile = operation(ranking.profile)
    set_profile = operation(ranking.set_profile)
    set_language = operation(ranking.set_language)

    conclude = operation(conclusions.conclude)
    link = operation(conclusions.link)
    why = operation(conclusions.why)
    impact = operation(conclusions.impact)
    undo_supersession = operation(conclusions.undo_supersession)
    undo_merge = operation(conclusions.undo_merge)
    close = operation(conclusions.close)
    reopen = operation(conclusions.reopen)

    set_identity = operation(lens.set_identity)
    identity = operation(lens.identity)
    identity_history = operation(lens.identity_history)
    add_goal = operation(lens.add_goal)
    update_goal = operation(lens.update_goal)
    goals = operation(lens.goals)
    link_goal = operation(lens.link_goal)

    reinforce = operation(lifecycle.reinforce)
    usage_of = operation(lifecycle.usage_of)
    set_tier = operation(lifecycle.set_tier)
    maintain = operation(lifecycle.maintain)
    forget = operation(lifecycle.forget)
    set_retention = operation(retention.set_retention)
    retention_policies = operation(retention.retention_policies)
    apply_retention = operation(retention.apply_retention)

    run_agent = operation(agent.run_agent)
    stream_agent = streaming(agent.stream_agent)
    resume_turn = operation(agent.resume_turn)
    resume_stream = streaming(agent.resume_stream)
    compile_context = operation(turns.compile_context)
    record_turn = operation(turns.record_turn)
    trace = operation(turns.trace)
    traces = operation(turns.traces)

    approvals = operation(action.approvals)
    approve = operation(action.approve)
    reject = operation(action.reject)
    tools = operation(action.tools)
    capabilities = operation(action.capabilities)
    branch = operation(action.branch)
    settle = operation(action.settle)
    branches = operation(action.branches)

    model_profiles = operation(tuning.model_profiles)
    recommendations = operation(tuning.recommendations)
    apply_recommendation = operation(tuning.apply_recommendation)
    revert_recommendation = operation(tuning.revert_recommendation)

    status = operation(autonomy.status)
    resume = operation(autonomy.resume)
    set_spend_cap = operation(autonomy.set_spend_cap)

    reembed = operation(embedding.reembed)
    cancel_reembedding = operation(embedding.cancel_reembedding)

    stats = operation(analytics.stats)
    daily_stats = operation(analytics.daily_stats)
    rejections = operation(analytics.rejections)

    seal_audit = operation(audit.seal_audit)
    audit_log = operation(audit.audit_log)
    verify_audit = operation(audit.verify_audit)

    create_key = operation(keys.create_key)
    list_keys = operation(keys.list_keys)
    revoke_key = operation(keys.revoke_key)

    export_context = operation(transfer.export_context)
    export_tenant = operation(transfer.export_tenant)
    import_tenant = operation(transfer.import_tenant)


class Mind(_TenantOperations, Blocking):
    """One tenant's memory, from `Comind.tenant`. It is cheap to make, and threads can share it."""

    def using(self, connection: object) -> "Mind":
        """Give the same tenant on a connection of yours, so that its writes commit or roll back with your own.

        It never commits, and a refused call leaves your transaction usable.

        Args:
            connection: A psycopg `Connection`, or a SQLAlchemy `Connection` or `Session`.

        Example:
            import psycopg

            with psycopg.connect(db.url) as connection:
                mind.using(connection).remember("Ann ordered a kettle", context="shop", source_id="order-1")
                connection.rollback()
            assert mind.find("order-1", context="shop") is None
        """
        return Mind(self._session.on(borrow(connection)), self._client)

    def within(self, context: str) -> "Mind":
        """Give a mind that is confined to a context and those below it, such as one end user's. It costs no query.

        That context is its default, wherever the root would be. It can read the memories, goals and identities of the
        ancestors, and cannot change them. Any other id is not found, and calls for the whole tenant are refused.

        Args:
            context: A full path, such as "users/ann". On a mind that is confined already, it must lie within that.

        Raises:
            InvalidInputError: The path is blank, has an empty part, or lies outside this mind's own context.

        Example:
            fay = mind.within("users/fay")
            assert fay.remember("I play the oboe").context == "users/fay"
            assert fay.contexts() == ["users/fay"]
        """
        return Mind(self._session.confined(context), self._client)

    def _run(self, start: Callable[[Session], Plan[R]]) -> R:
        try:
            return run(start(self._session), cast(Channel, self._session.channel))
        finally:
            self._session.services.activity.note()


class AsyncMind(_TenantOperations, Awaiting):
    """One tenant's memory, from `AsyncComind.tenant`. It has the methods of `Mind`, awaited."""

    def using(self, connection: object) -> "AsyncMind":
        """Give the same tenant on a connection of yours, so that its writes commit or roll back with your own.

        Args:
            connection: A psycopg `AsyncConnection`, or a SQLAlchemy `AsyncConnection` or `AsyncSession`.
        """
        return AsyncMind(self._session.on(borrow_async(connection)), self._client)

    def within(self, context: str) -> "AsyncMind":
        """Give a mind that is confined to a context and those below it, as `Mind.within` does. It is not awaited.

        Args:
            context: A full path, such as "users/ann". On a mind that is confined already, it must lie within that.
        """
        return AsyncMind(self._session.confined(context), self._client)

    async def _run(self, start: Callable[[Session], Plan[R]]) -> R:
        try:
            return await run_async(start(self._session), cast(AsyncChannel, self._session.channel))
        finally:
            self._session.services.activity.note()
