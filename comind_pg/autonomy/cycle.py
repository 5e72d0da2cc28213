"""One visit to each tenant that has work due. SQL chooses the jobs, holds their leases and counts their failures."""

import logging
import math
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import datetime
from typing import Any

from comind_pg.autonomy.jobs import JOBS, runnable_jobs
from comind_pg.autonomy.runs import JobOutcome, JobRun, outcome_of
from comind_pg.client.session import Services, Session
from comind_pg.effects import Plan, Wait
from comind_pg.errors import (
    ComindError,
    ConfigurationError,
    DatabaseUnavailableError,
)
from comind_pg.providers.circuit_breaker import CircuitBreaker
from comind_pg.runtime.lease import Lease
from comind_pg.secrets import masked
from comind_pg.store.calls import Call, Jsonb, Query
from comind_pg.store.psycopg_channels import SingleConnectionChannel
from comind_pg.types.jobs import Remediation

log = logging.getLogger("comind_pg")

_TENANTS_PER_CYCLE = 100
_BATCH = 200
_SECONDS_WITHOUT_KEY = 60


class Worker:
    """A process at work on the jobs that it has the providers for. Its plans run on `channel`."""

    def __init__(
        self,
        services: Services,
        channel: SingleConnectionChannel,
        *,
        clock: Callable[[], datetime] | None,
        on_degraded: Callable[[Remediation], object] | None,
    ) -> None:
        self.settings, self.activity, self.channel = services.settings, services.activity, channel
        self._services, self._clock, self._on_degraded = services, clock, on_degraded
        self._sealing = CircuitBreaker()

    def cycle(self, jobs: Collection[str], *, waits_for_quiet: bool) -> Plan[tuple[list[JobRun], bool]]:
        """The runs that it made, and whether more tenants may be waiting."""
        jobs = [job for job in self._runnable() if job in jobs]
        tenants = yield from Query(
            [Call("due_tenants", {"worker": self._described(jobs, waits_for_quiet), "limit": _TENANTS_PER_CYCLE})]
        )
        runs: list[JobRun] = []
        for tenant in tenants:
            try:
                runs += yield from self._visit(tenant, set(jobs), waits_for_quiet)
            except DatabaseUnavailableError:
                raise
            except ComindError as error:
                log.warning("The work of tenant %r cannot be surveyed: %s", tenant, error)
        return runs, bool(runs) and len(tenants) >= _TENANTS_PER_CYCLE

    def seconds_to_next_job(self, jobs: Collection[str]) -> Plan[float]:
        worker = self._described([job for job in self._runnable() if job in jobs], waits_for_quiet=True)
        [seconds] = yield from Query([Call("seconds_to_next_job", {"worker": worker})])
        return math.inf if seconds is None else float(seconds)

    def timestamp(self) -> float:
        """Not the monotonic clock, which stands still while a laptop sleeps."""
        return self._clock().timestamp() if self._clock else time.time()

    def _runnable(self) -> list[str]:
        services = self._services
        jobs = runnable_jobs(
            has_embedder=services.embedder is not None, has_llm=services.agent.router.primary is not None
        )
        if self._sealing.is_open:
            jobs.remove("seal")
        return jobs

    def _now(self) -> datetime | None:
        return self._clock() if self._clock else None

    def _described(self, jobs: Collection[str], waits_for_quiet: bool) -> Jsonb:
        embedder = other_embedder = None
        if "embed" in jobs:
            embedder, other_embedder = self._services.embedder, self._services.other_embedder
        return Jsonb(
            {
                "now": self._now(),
                "jobs": sorted(jobs),
                "embedder": embedder.name if embedder else None,
                "other_embedder": other_embedder.name if other_embedder else None,
                "cold_after_days": self.settings.cold_after_days,
                "trace_retention_days": self.settings.trace_retention_days,
                "daily_tokens": self.settings.daily_tokens,
                "lease_seconds": self.settings.job_lease_seconds,
                "waits_for_quiet": waits_for_quiet,
            }
        )

    def _visit(self, tenant: str, jobs: set[str], waits_for_quiet: bool) -> Plan[list[JobRun]]:
        """One batch of each job at most, so that no tenant keeps the others waiting."""
        runs: list[JobRun] = []
        while True:
            # An engine that is stopping does not come back from a wait, and so claims nothing more.
            yield from Wait(0)
            worker = self._described(jobs, waits_for_quiet)
            [survey] = yield from Query([Call("claim_job", {"tenant": tenant, "worker": worker})])
            for remediation in survey["degraded"]:
                self._tell_host(remediation)
            if (claim := survey["claim"]) is None:
                return runs
            run = JobRun(
                tenant=tenant,
                job=claim["job"],
                token=claim["token"],
                lease=self._lease(tenant, claim["token"]),
                episode_id=claim["episode_id"],
                now=claim["now"],
                # SQL gives a limit only to repair a job that keeps failing.
                limit=claim["limit"] or _BATCH,
                tokens=claim["tokens"],
            )
            runs.append(run)
            jobs.remove(run.job)
            yield from self._run(run)
            self.activity.note()

    def _lease(self, tenant: str, token: str) -> Lease:
        seconds = self.settings.job_lease_seconds

        def renew() -> Plan[None]:
            yield from Query([Call("renew_job", {"tenant": tenant, "token": token, "lease_seconds": seconds})])

        return Lease(renew, seconds / 3)

    def _run(self, run: JobRun) -> Plan[None]:
        try:
            run.outcome = yield from self._perform(run)
        except GeneratorExit:
            raise
        except Exception as error:
            run.outcome = outcome_of(error)
            if run.outcome in ("failed", "unavailable"):
                log.warning("The job %s of tenant %r failed: %s", run.job, run.tenant, masked(repr(error)))
                yield from self._finish(run, type(error).__name__)
                return
        except BaseException:
            with suppress(ComindError):
                yield from self._finish(run)
            raise
        yield from self._finish(run)

    def _perform(self, run: JobRun) -> Plan[JobOutcome]:
        try:
            return (yield from JOBS[run.job].perform(Session(run.tenant, self._services, self.channel), run))
        except ConfigurationError as error:
            if run.job != "seal":
                raise
            # This process lacks the audit key, which must not degrade the tenant.
            self._sealing.open_for(_SECONDS_WITHOUT_KEY)
            log.warning("Audit events are left unsealed: %s", error)
            return "released"

    def _finish(self, run: JobRun, error: str | None = None) -> Plan[None]:
        ending = {"outcome": run.outcome, "error": error, "tokens": run.spent, "now": self._now()}
        [remediation] = yield from Query([Call("finish_job", {"tenant": run.tenant, "token": run.token, **ending})])
        log.debug("The job %s of tenant %r: %s", run.job, run.tenant, run.outcome)
        if run.outcome == "capped":
            log.warning(
                "Extraction for tenant %r is put off by its daily spend cap. See `comind-pg status`.", run.tenant
            )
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
            if self._on_degraded:
                self._on_degraded(remediation)
        except Exception:
            log.exception("on_degraded failed")
