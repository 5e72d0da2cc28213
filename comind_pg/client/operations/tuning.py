"""Model profiles, and what a tenant's traces recommend."""

from functools import partial

from pydantic import SkipValidation

from comind_pg.client.session import Services, Session
from comind_pg.effects import Offload, Plan
from comind_pg.runtime.llm.probe import probe
from comind_pg.runtime.llm.tuning import choose
from comind_pg.store.calls import Call, Jsonb, Query
from comind_pg.types.tuning import ModelProfile, Probe, Recommendation, Tuning
from comind_pg.types.values import Id


def probe_model(services: Services, name: SkipValidation[str | None] = None) -> Plan[Probe]:
    """Test a configured model, by default the primary, and store its profile for every tenant."""
    model = services.agent.router.enabled(name)
    found = yield from Offload(partial(probe, model))
    [stored] = yield from Query([Call("record_probe", {"model": model.name, "provider": model.provider, **found})])
    return Probe.model_validate(stored)


def model_profiles(session: Session) -> Plan[list[ModelProfile]]:
    """The models that are enabled, probed or lately used: each one's probe, rates in this tenant, and choices."""
    router = session.services.agent.router
    [found] = yield from session.rows("model_profiles", models=Jsonb(router.providers))
    tuning = Tuning.model_validate(found["tuning"])
    choices = {(model.name, model.provider): choose(model, router, tuning) for model in router.models}
    return [ModelProfile(**row, choices=choices.get((row["model"], row["provider"]))) for row in found["profiles"]]


def recommendations(session: Session) -> Plan[list[Recommendation]]:
    """The budgets, routes and tiers that the latest traces recommend, then those applied. It changes nothing."""
    return (yield from session.all(Recommendation, "recommendations"))


def apply_recommendation(session: Session, id: Id) -> Plan[Recommendation]:
    """Put a recommendation in force for this tenant's later turns, in every process."""
    return (yield from session.write_one(Recommendation, "apply_recommendation", id=id))


def revert_recommendation(session: Session, id: Id) -> Plan[Recommendation]:
    """Take an applied recommendation back, so that what held before it holds again."""
    return (yield from session.write_one(Recommendation, "revert_recommendation", id=id))
