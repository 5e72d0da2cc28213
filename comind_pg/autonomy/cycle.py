"""One visit to each tenant that has work due. SQL chooses the jobs, holds their leases and counts their failures."""

import logging
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from comind_pg.effects import Plan, Wait
from comind_pg.errors import (
    ComindError,
    DatabaseUnavailableError,
    EmbedderUnavailableError,
    ModelError,
    ModelRefusalError,
    ModelReplyError,
)
from comind_pg.runtime.lease import Lease
from comind_pg.runtime.secrets import masked
from comind_pg.settings import Settings
from comind_pg.store.calls import Call, Jsonb
from comind_pg.store.failures import is_lock_timeout
from comind_pg.types.jobs import JobName, Remediation

log = logging.getLogger("comind_pg")

JobOutcome = Literal["done", "more", "failed", "unavailable", "waiting", "capped", "released"]

_TENANTS_PER_CYCLE = 100


@dataclass
class JobRun:
    """One lease of one job. `tokens` are what it may spend, and `limit` is a repair's cap on its batch."""

    tenant: str
    job: JobName
    token: str
    episode_id: str | None
    tokens: int
    now: str
    limit: int | None
    lease: Lease
    spent: int = 0
    outcome: JobOutcome = "released"


@dataclass(frozen=True)
class Worker:
    """What a process brings to the work. `fit_for` gives the jobs that it has the providers for."""

    settings: Settings
    fit_for: Callable[[], Collection[JobName]]
    embedders: Callable[[], tuple[str | None, str | None]]
    perform: Callable[[JobRun], Plan[JobOutcome]]
    clock: Callable[[], datetime] | None = None
    on_degraded: Callable[[Remediation], object] | None = None

    def cycle(self, jobs: Collection[JobName]) -> Plan[tuple[list[JobRun], bool]]:
        """The runs that it made, and whether more tenants may be waiting."""
        jobs = [job for job in self.fit_for() if job in jobs]
        tenants = yield [Call("due_tenants", {"worker": self._described(jobs), "limit": _TENANTS_PER_CYCLE})]
        runs: list[JobRun] = []
        for tenant in tenants:
            try:
                runs += yield from self._visit(tenant, set(jobs))
            except DatabaseUnavailableError:
                raise
            except ComindError as error:
                log.warning("The work of tenant %r cannot be surveyed: %s", tenant, error)
        return runs, bool(runs) and len(tenants) >= _TENANTS_PER_CYCLE

    def _now(self) -> datetime | None:
        return self.clock() if self.clock else None

    def _described(self, jobs: Collection[JobName]) -> Jsonb:
        embedder, other_embedder = self.embedders() if "embed" in jobs else (None, None)
        return Jsonb(
            {
                "now": self._now(),
                "jobs": sorted(jobs),
                "embedder": embedder,
                "other_embedder": other_embedder,
                "cold_after_days": self.settings.cold_after_days,
                "trace_retention_days": self.settings.trace_retention_days,
                "daily_tokens": self.settings.daily_tokens,
                "lease_seconds": self.settings.job_lease_seconds,
            }
        )

    def _visit(self, tenant: str, jobs: set[JobName]) -> Plan[list[JobRun]]:
        """One batch of each job at most, so that no tenant keeps the others waiting."""
        runs: list[JobRun] = []
        while True:
            # An engine that is stopping does not come back from a wait, and so claims nothing more.
            yield Wait(0)
            [survey] = yield [Call("claim_job", {"tenant": tenant, "worker": self._described(jobs)})]
            for remediation in survey["degraded"]:
                self._tell_host(remediation)
            if (claim := survey["claim"]) is None:
                return runs
            runs.append(run := JobRun(tenant=tenant, lease=self._lease(tenant, claim["token"]), **claim))
            jobs.remove(run.job)
            yield from self._run(run)

    def _lease(self, tenant: str, token: str) -> Lease:
        seconds = self.settings.job_lease_seconds

        def renew() -> Plan[None]:
            yield [Call("renew_job", {"tenant": tenant, "token": token, "lease_seconds": seconds})]

        return Lease(renew, seconds / 3)

    def _run(self, run: JobRun) -> Plan[None]:
        try:
            run.outcome = yield from self.perform(run)
        except GeneratorExit:
            raise
        except Exception as error:
            run.outcome = _outcome_of(error)
            if run.outcome in ("failed", "unavailable"):
                log.warning("The job %s of tenant %r failed: %s", run.job, run.tenant, masked(repr(error)))
                yield from self._finish(run, type(error).__name__)
                return
        except BaseException:
            with suppress(ComindError):
                yield from self._finish(run)
            raise
        yield from self._finish(run)

    def _finish(self, run: JobRun, error: str | None = None) -> Plan[None]:
        ending = {"outcome": run.outcome, "error": error, "tokens": run.spent, "now": self._now()}
        [remediation] = yield [Call("finish_job", {"tenant": run.tenant, "token": run.token, **ending})]
        log.debug("The job %s of tenant %r: %s", run.job, run.tenant, run.outcome)
        if remediation:
            self._tell_host(remediation)

    def _tell_host(self, row: dict[str, Any]) -> None:
        remediation = Remediation.model_validate(row)
        log.error(
            "Tenant %r is in degraded mode, as its job %s keeps failing (%s). See `comind-pg status`.",
            remediation.tenant,
            remediation.job,
            remediation.error,
        )
        try:
            if self.on_degraded:
                self.on_degraded(remediation)
        except Exception:
            log.exception("on_degraded failed")


def _outcome_of(error: Exception) -> JobOutcome:
    if is_lock_timeout(error):
        return "waiting"
    if isinstance(error, DatabaseUnavailableError):
        return "released"
    if isinstance(error, ModelReplyError | ModelRefusalError):
        return "failed"
    # A refused key or a wrong model name says nothing against the work that was sent.
    return "unavailable" if isinstance(error, ModelError | EmbedderUnavailableError) else "failed"
