"""Model profiles, and what a tenant's traces recommend."""

from functools import partial

from comind_pg.client.driver import operation
from comind_pg.client.operations.recall import ReadingOperations
from comind_pg.effects import Plan, offload
from comind_pg.runtime.llm.probe import probe
from comind_pg.runtime.llm.routing import Router
from comind_pg.runtime.llm.tuning import choose
from comind_pg.store.calls import Call, Jsonb
from comind_pg.types.tuning import ModelProfile, Probe, Recommendation, Tuning
from comind_pg.types.values import Id


def probe_model(router: Router, name: str | None) -> Plan[Probe]:
    model = router.enabled(name)
    found = yield from offload(partial(probe, model))
    [stored] = yield [Call("record_probe", {"model": model.name, "provider": model.provider, **found})]
    return Probe.model_validate(stored)


class TuningOperations(ReadingOperations):
    @operation
    def model_profiles(self) -> Plan[list[ModelProfile]]:
        """The models that are enabled, probed or lately used: each one's probe, rates in this tenant, and choices."""
        router = self._services.agent.router
        [found] = yield from self._rows("model_profiles", models=Jsonb(router.providers))
        tuning = Tuning.model_validate(found["tuning"])
        choices = {(model.name, model.provider): choose(model, router, tuning) for model in router.models}
        return [ModelProfile(**row, choices=choices.get((row["model"], row["provider"]))) for row in found["profiles"]]

    @operation
    def recommendations(self) -> Plan[list[Recommendation]]:
        """The budgets, routes and tiers that the latest traces recommend, then those applied. It changes nothing."""
        return (yield from self._all(Recommendation, "recommendations"))

    @operation
    def apply_recommendation(self, id: Id) -> Plan[Recommendation]:
        """Put a recommendation in force for this tenant's later turns, in every process."""
        return (yield from self._write_one(Recommendation, "apply_recommendation", id=id))

    @operation
    def revert_recommendation(self, id: Id) -> Plan[Recommendation]:
        """Take an applied recommendation back, so that what held before it holds again."""
        return (yield from self._write_one(Recommendation, "revert_recommendation", id=id))
