"""What traces recommend, and what applying it does to later turns. Every model here is scripted."""

import json
import uuid

import pytest

from comind_pg import NotFoundError
from comind_pg.testing import ScriptedLLM
from tests.support.turn_helpers import actions, call

LEAST_TURNS = 20
QUESTION, GOOD = "What is the capital of Norway?", "The capital of Norway is Oslo."


def two_lookups(prompt):
    if "[s2]" in prompt:
        return "There is rain in Oslo and in Bergen."
    return call("weather", city="Bergen" if "[s1]" in prompt else "Oslo")


def test_a_budget_is_recommended_applied_and_reverted_by_the_command(db, agent, cli, office, admin):
    def fresh():
        return agent(two_lookups, options={"embedder": "none", "envelopes": {"balanced": {"steps": 1}}})[0]

    def turn(mind):
        result = mind.run_agent("Look up the weather in Oslo and Bergen", tools=[office.weather])
        return result.status == "completed", result.trace.spent.steps, result.trace.tuning[0].chosen_by["steps"]

    def command(*words):
        return cli("recommendations", *words, "--tenant", "acme")

    mind = fresh()
    assert {turn(mind) for _ in range(LEAST_TURNS - 1)} == {(False, 1, "owner")}
    assert "recommend nothing" in command("list").stdout
    turn(mind)
    [found] = mind.recommendations()
    assert (found.kind, found.subject, found.previous, found.value, found.sample_size) == ("budget", "steps", 1, 2, 20)
    assert found.evidence["traces"][0] == mind.trace().id and "20 of 20 turns ran out" in command("list").stdout
    assert turn(mind) == (False, 1, "owner") and db.tenant("other").recommendations() == []
    for unknown in (db.tenant("other").apply_recommendation, mind.revert_recommendation):
        with pytest.raises(NotFoundError):
            unknown(found.id)
    assert "tenant 'acme' has no recommendation" in command("apply", uuid.uuid4()).stderr

    assert [json.loads(command("apply", found.id, "--json").stdout)["status"] for _ in range(2)] == ["applied"] * 2
    assert turn(fresh()) == (True, 2, "recommendation")
    assert all("reverted" in command("revert", found.id).stdout for _ in range(2))
    assert turn(fresh()) == (False, 1, "owner")
    assert [a for a in actions(mind) if "recommendation" in a] == ["apply_recommendation", "revert_recommendation"]

    mind.apply_recommendation(found.id)
    mind.forget(everything=True)
    for table in ("adjustments", "turn_models"):
        assert admin.execute(f"SELECT * FROM comind_private.{table}").fetchall() == []
    assert mind.verify_audit().ok


def test_reverting_a_second_raise_restores_the_first(agent):
    mind, _ = agent(GOOD, options={"embedder": "none", "envelopes": {"balanced": {"tokens": 10}}})
    applied = []
    for _ in range(2):
        for _ in range(LEAST_TURNS):
            mind.run_agent("Hello!")
        applied.append(mind.apply_recommendation(mind.recommendations()[0].id))
    assert [(r.value, r.status) for r in mind.recommendations()] == [(40, "applied"), (20, "overridden")]
    for recommendation, tokens in zip(reversed(applied), [20, 10], strict=True):
        mind.revert_recommendation(recommendation.id)
        assert mind.run_agent("Hello!").trace.tuning[0].budget.tokens == tokens


def test_a_route_and_a_tier_move_one_class_of_task_and_never_past_the_settings(agent, cli):
    def client(cloud=(), **routing):
        strong = ScriptedLLM(GOOD)
        models = {"local": {"llm": ScriptedLLM("OK."), "tier": "compact"}}
        models |= {} if cloud is None else {"cloud": {"llm": strong, "tier": "full", **dict(cloud)}}
        return agent(options={"llm": None, "embedder": "none", "models": models, "routing": routing})[0]

    def asked(mind, message=QUESTION, **options):
        calls = mind.run_agent(message, **options).trace.model_calls
        return list(dict.fromkeys(call.model for call in calls if call.role == "answer"))

    mind = client()
    for _ in range(LEAST_TURNS):
        assert mind.recommendations() == [] and asked(mind) == ["local", "cloud"]
    route, tier = mind.recommendations()
    assert [(r.kind, r.subject, r.previous, r.value, r.sample_size) for r in (route, tier)] == [
        ("route", "recall", "local", "cloud", 20),
        ("tier", "recall", "compact", "full", 20),
    ]
    assert "local was verified in 0 of 20 turns" in cli("recommendations", "list", "--tenant", "acme").stdout

    confined = [client(None), client({"enabled": False}), client(fallbacks=[]), client(forced="local")]
    for recommendation in (route, tier):
        mind.apply_recommendation(recommendation.id)
        assert asked(client()) == ["cloud"] and mind.trace().tuning[0].chosen_by["route"] == "recommendation"
        assert asked(mind, "Hello!")[0] == "local" and asked(mind, model="local") == ["local"]
        assert [asked(each) for each in confined] == [["local"]] * len(confined)
        mind.revert_recommendation(recommendation.id)
        assert asked(mind) == ["local", "cloud"]
