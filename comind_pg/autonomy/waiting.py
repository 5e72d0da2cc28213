"""Extraction in the caller's own thread, for a caller that wants the conclusions now."""

import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from comind_pg.autonomy.jobs import finish_episode
from comind_pg.autonomy.runs import JobRun, outcome_of
from comind_pg.client.session import Session
from comind_pg.effects import Plan, Wait, shielded
from comind_pg.errors import ComindError, ConfigurationError, ExtractionError, ModelError
from comind_pg.providers.retry import RetryPolicy
from comind_pg.runtime.lease import Lease
from comind_pg.store.calls import Jsonb
from comind_pg.types.memory import Memory

_BUSY_RETRY = RetryPolicy(first_delay=0.05, factor=1.5, longest_delay=0.5)
_STORED = "The messages are stored, and wait for a background job."


def extract_now(session: Session, ids: Sequence[str], *, timeout: float) -> Plan[list[Memory]]:
    """The conclusions from these messages. A batch that another process has is waited for, and not read again."""
    settings = session.services.settings
    if session.services.agent.router.primary is None:
        raise ConfigurationError(
            f"wait needs a model: set COMIND_LLM=openai:<model>, or pass Comind(llm=...). {_STORED}"
        )
    if not ids:
        return []
    worker = Jsonb({"daily_tokens": settings.daily_tokens, "lease_seconds": settings.job_lease_seconds})
    deadline, delays = time.monotonic() + timeout, _BUSY_RETRY.delays()
    while True:
        [claim] = yield from session.rows("claim_extraction", ids=list(ids), worker=worker)
        if claim["is_done"]:
            return (yield from session.all(Memory, "conclusions_from", ids=list(ids)))
        if claim["episode_id"]:
            # The claim has checked the confinement. From here on it is a job's work.
            yield from _read(Session(session.tenant, session.services, session.channel), claim, deadline)
        elif time.monotonic() < deadline:
            yield from Wait(next(delays))
        else:
            raise _timed_out()


def _timed_out() -> ExtractionError:
    return ExtractionError(f"Extraction did not end within the timeout. {_STORED}")


def _read(session: Session, claim: dict[str, Any], deadline: float) -> Plan[None]:
    held = {"id": claim["episode_id"], "token": claim["token"]}
    lease_seconds = session.services.settings.job_lease_seconds

    def renew() -> Plan[None]:
        yield from session.rows("renew_extraction", **held, lease_seconds=lease_seconds)

    def release(outcome: str, error: str | None = None) -> Plan[None]:
        # A hold that cannot be ended runs out.
        with suppress(ComindError):
            yield from shielded(session.rows("release_extraction", **held, outcome=outcome, error=error))

    run = JobRun(
        tenant=session.tenant,
        job="distil",
        token=claim["token"],
        lease=Lease(renew, lease_seconds / 3),
        episode_id=claim["episode_id"],
        now=datetime.now(UTC).isoformat(),
        limit=1,
        tokens=claim["tokens"],
        seconds=deadline - time.monotonic(),
        is_waited_for=True,
    )
    try:
        if run.seconds <= 0:
            raise _timed_out()
        outcome = yield from finish_episode(session, run)
    except GeneratorExit:
        raise
    except ModelError as error:
        # The caller's own deadline says nothing against the batch.
        if time.monotonic() >= deadline:
            yield from release("released")
            raise _timed_out() from None
        yield from release(outcome_of(error), type(error).__name__)
        raise ExtractionError(f"Extraction failed: {str(error).rstrip('.')}. {_STORED}", error.attempts) from error
    except BaseException:
        yield from release("released")
        raise
    yield from release(outcome)
    if outcome == "capped":
        raise ExtractionError(
            f"Extraction has reached the tenant's spend cap for today: raise it with set_spend_cap. {_STORED}"
        )
