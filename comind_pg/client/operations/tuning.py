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
    """Test a configured model with eight small calls, and store its profile for every tenant.

    Args:
        name: The model's name in the settings. The default is the primary.

    Raises:
        ConfigurationError: No enabled model has that name.
        ModelError: The model cannot be reached. Nothing is stored.
    """
    model = services.agent.router.enabled(name)
    found = yield from Offload(partial(probe, model))
    [stored] = yield from Query([Call("record_probe", {"model": model.name, "provider": model.provider, **found})])
    return Probe.model_validate(stored)


def model_profiles(session: Session) -> Plan[list[ModelProfile]]:
    """List the models that are enabled, probed or lately used, each with its probe, its rates here and its choices."""
    router = session.services.agent.router
    [found] = yield from session.rows("model_profiles", models=Jsonb(router.providers))
    tuning = Tuning.model_validate(found["tuning"])
    choices = {(model.name, model.provider): choose(model, router, tuning) for model in router.models}
    return [ModelProfile(**row, choices=choices.get((row["model"], row["provider"]))) for row in found["profiles"]]


def recommendations(session: Session) -> Plan[list[Recommendation]]:
    """List the budgets, routes and tiers that the latest traces recommend, then those applied. Nothing is changed."""
    return (yield from session.all(Recommendation, "recommendations"))


def apply_recommendation(session: Session, id: Id) -> Plan[Recommendation]:
    """Put a recommendation in force for this tenant's later turns, in every process.

    Args:
        id: A recommendation that `recommendations` lists as proposed.
    """
    return (yield from session.write_one(Recommendation, "apply_recommendation", id=id))


def revert_recommendation(session: Session, id: Id) -> Plan[Recommendation]:
    """Take an applied recommendation back, so that what held before it holds again.

    Args:
        id: A recommendation that has been applied.
    """
    return (yield from session.write_one(Recommendation, "revert_recommendation", id=id))
