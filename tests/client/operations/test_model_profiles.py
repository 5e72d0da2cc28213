"""Probes and rolling rates, and what they choose in real turns. Every model here is scripted."""

import asyncio
import json

import pytest

from comind_pg import AsyncComind, Comind, ConfigurationError, Envelope, Model, ModelUnavailableError, Policy
from comind_pg.providers.llm import retry_loop
from comind_pg.testing import ScriptedLLM
from tests.providers.test_llm import fails, says
from tests.providers.test_llm_actions import calls
from tests.support.stand_in import DROP, StandIn
from tests.support.turn_helpers import call, prompts, steps_of

LEAST_TURNS = 20
RULES = "## How to reply"
ORDER = {"item": "lamp", "quantity": 3, "freight": "air"}
OBEDIENT = {"harbour": "HARBOUR", "alphabetical": "apple fig pear", "code": "4172"}
WEATHER, RAIN = "Look up the weather in Oslo", "There is rain in Oslo."


def able(request):
    """Passes every trial, and looks up the weather in the format that it is asked in."""
    body, asked = request.json, request.json["messages"][-1]["content"]
    schema = body.get("response_format", {}).get("json_schema", {}).get("name")
    if schema in ("Order", "Critique"):
        return says(json.dumps(ORDER if schema == "Order" else {}))
    if WEATHER not in asked and "tools" in body:
        return calls(json.dumps({"city": asked.split()[-2]}), name="get_weather")
    if WEATHER not in asked:
        return says(next(reply for word, reply in OBEDIENT.items() if word in asked))
    if "succeeded" in asked:
        return says(RAIN)
    return (
        calls({"city": "Oslo"}, name="weather") if "tools" in body else says(json.dumps(call("weather", city="Oslo")))
    )


def at(server, **options):
    return {"options": {"llm": "openai:m", "llm_url": server.url, "embedder": "none", **options}}


def chosen(result, name):
    [choices] = result.trace.tuning
    return (dict(choices) | dict(choices.budget))[name], choices.chosen_by[name]


def probe(url, llm):
    with Comind(url, embedder="none", llm=llm) as db:
        return db.probe_model()


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(retry_loop, "sleep", lambda _: None)


def test_a_probe_chooses_native_tools_for_other_clients_unless_the_owner_has_chosen(cli, agent, office, monkeypatch):
    with StandIn(able) as server:

        def turn(**options):
            server.requests.clear()
            result = agent(**at(server, **options))[0].run_agent(WEATHER, tools=office.tools)
            assert result.status == "completed"
            return "tools" in server.requests[0].json, *chosen(result, "tool_format")

        assert turn() == (False, "json", "default")
        monkeypatch.setenv("COMIND_LLM", "openai:m")
        monkeypatch.setenv("COMIND_LLM_URL", server.url)
        found = json.loads(cli("models", "probe", "--json").stdout)
        assert [found[name] for name in ("json_schema", "native_tools", "instructions")] == [1, 1, 1]
        assert turn(llm_native_tools=False) == (False, "json", "owner")
        assert turn() == (True, "native", "probe")
        assert "native (by probe)" in cli("trace", "--tenant", "acme").stdout
        listed = cli("models", "list", "--tenant", "acme").stdout
        assert all(text in listed for text in ["native tools 100%", "100% in 3 turns", "native (by probe)"])

        server.replies = [lambda request: fails(400, "no tools here") if "tools" in request.json else able(request)]
        assert turn() == (True, "json", "provider")
        assert "native tools 0%" in cli("models", "probe", "openai:m").stdout
        assert turn() == (False, "json", "probe")
        with StandIn(able) as other:
            elsewhere = agent(**at(other))[0].run_agent(WEATHER, tools=office.tools)
        assert chosen(elsewhere, "tool_format") == ("json", "default")


def test_a_model_that_cannot_be_reached_or_is_not_enabled_stores_nothing(url, cli, admin, monkeypatch):
    assert "no model is configured" in cli("models", "probe").stderr
    with StandIn(able, able, DROP) as server:
        models = {"local": {"llm": "openai:m", "url": server.url}}
        models["off"] = models["local"] | {"enabled": False}
        monkeypatch.setenv("COMIND_MODELS", json.dumps(models))
        for name, cause in [("off", "disabled"), ("other", "unknown")]:
            with Comind(url) as db, pytest.raises(ConfigurationError, match=cause):
                db.probe_model(name)
        assert not server.requests
        failed = cli("models", "probe", "local")
        assert failed.exit_code == 1 and "local could not be probed" in failed.stderr
        server.replies = [lambda request: DROP if "tools" in request.json else able(request)]
        with Comind(url) as db, pytest.raises(ModelUnavailableError, match="cannot be reached"):
            db.probe_model()
    assert admin.execute("SELECT * FROM comind_private.model_probes").fetchall() == []


def test_a_weak_probe_brings_explicit_prompts_and_smaller_budgets_until_turns_prove_better(url, agent, office):
    async def probed():
        async with AsyncComind(url, embedder="none", llm=ScriptedLLM("Hello.", order=ORDER)) as db:
            return await db.probe_model()

    found = asyncio.run(probed())
    assert (found.json_schema, found.instructions, found.native_tools) == (1, 0, 0)

    def restless(**options):
        mind, llm = agent([call("weather", city=f"Town {n}") for n in range(15)], options=options)
        result = mind.run_agent(WEATHER, tools=office.tools)
        return len(steps_of(result)), RULES in prompts(llm)[0].rpartition(WEATHER)[2], *chosen(result, "steps")

    assert restless() == (13, True, 13, "probe")
    assert restless(envelopes={"balanced": Envelope(steps=4)}, llm_prompt_style="plain") == (4, False, 4, "owner")
    mind, _ = agent("Hello, Ann.", options={"embedder": "none"})
    budgets = [chosen(mind.run_agent("Hello!"), "tokens") for _ in range(LEAST_TURNS + 1)]
    assert budgets[-2:] == [(500_000, "probe"), (1_000_000, "default")]


def test_a_slow_model_gets_the_steps_that_fit_its_time(admin, agent):
    admin.execute("SELECT comind.record_probe('scripted', 'scripted', 1, 1, 1, milliseconds => 150000)")
    assert chosen(agent("Hello, Ann.")[0].run_agent("Hello!"), "steps") == (6, "probe")


def test_a_perfect_probe_widens_nothing(url, agent, office):
    with StandIn(able) as server:
        models = {"small": Model(llm="openai:m", url=server.url, tier="compact")}
        with Comind(url, embedder="none", models=models) as db:
            db.probe_model("small")
            server.requests.clear()
            result = db.tenant("t").run_agent(WEATHER, tools=office.tools, policy=Policy(veto=["send_email"]))
    assert [offered["function"]["name"] for offered in server.requests[0].json["tools"]] == ["weather"]
    assert (result.trace.tuning[0].tier, chosen(result, "steps")) == ("compact", (10, "default"))


def test_bad_replies_change_the_style_and_budget_past_the_minimum_and_in_that_tenant_only(url, office):
    llm = ScriptedLLM(lambda prompt: "Hello, Ann." if RULES in prompt else '{"response": ')
    with Comind(url, embedder="none", llm=llm) as db:

        def turn(tenant):
            result = db.tenant(tenant).run_agent("Hello!", tools=[office.weather])
            return result.status, *chosen(result, "prompt_style"), *chosen(result, "steps")

        assert {turn("a") for _ in range(LEAST_TURNS)} == {("failed", "plain", "default", 25, "default")}
        assert turn("a") == ("completed", "explicit", "rates", 13, "rates")
        assert turn("b") == ("failed", "plain", "default", 25, "default")
        rates = db.tenant("a").model_profiles()[0].rates
    replies = len(prompts(llm)) - len(prompts(llm)) // (LEAST_TURNS + 1)
    assert (rates.valid_json.turns, rates.valid_json.value) == (LEAST_TURNS + 1, pytest.approx(1 / replies))


def test_invalid_native_calls_turn_a_tenant_to_json_actions(url, office):
    def careless(request):
        is_first = "tools" in request.json and "## Steps so far" not in request.json["messages"][-1]["content"]
        return calls({"town": "Oslo"}, name="weather") if is_first else able(request)

    with StandIn(able) as server, Comind(url, **at(server)["options"]) as db:
        db.probe_model()
        server.replies = [careless]
        results = [db.tenant("a").run_agent(WEATHER, tools=[office.weather]) for _ in range(LEAST_TURNS + 1)]
        assert db.tenant("b").model_profiles()[0].choices.tool_format == "native"
        assert db.tenant("a").model_profiles()[0].rates.valid_tool_calls.value == pytest.approx(21 / 41)
    assert [chosen(result, "tool_format") for result in results[-2:]] == [("native", "probe"), ("json", "rates")]
    assert steps_of(results[-1]) == [("weather", "succeeded")]


def test_a_resumed_turn_keeps_its_profile_and_counts_once(url, agent, office):
    probe(url, ScriptedLLM("Hello."))
    mind, llm = agent([call("delete_order", number=7), "Order 7 is deleted."])
    paused = mind.run_agent("Delete order 7", tools=office.tools)
    mind.approve(paused.approval.id)
    assert mind.resume_turn(paused.trace.id, tools=office.tools).status == "completed" and RULES in prompts(llm)[-1]
    rates = mind.model_profiles()[0].rates
    assert {(rate.value, rate.turns) for rate in (rates.valid_json, rates.valid_tool_calls, rates.verified)} == {(1, 1)}


def test_beginning_a_turn_reads_a_bounded_number_of_rows(agent, admin):
    mind, _ = agent("Hello, Ann.")
    mind.run_agent("Hello!")
    for table, key in [("turns", "id"), ("turn_models", "turn_id")]:
        admin.execute(
            f"INSERT INTO comind_private.{table} SELECT copy.* FROM comind_private.{table} t,"
            " generate_series(1, 2000) n,"
            f" jsonb_populate_record(t, jsonb_build_object('{key}', md5(n::text))) copy; ANALYZE comind_private.{table}"
        )
    read = (
        "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables"
        " WHERE relid = 'comind_private.turn_models'::regclass"
    )
    begin = """SELECT tuning FROM comind.begin_turn('acme', '{"content": "Hi"}', models => %s)"""
    with admin.transaction():
        [before] = admin.execute(read).fetchone()
        [tuning] = admin.execute(begin, [json.dumps({"scripted": "scripted", "unused": "scripted"})]).fetchone()
        assert 200 <= admin.execute(read).fetchone()[0] - before <= 210
    assert tuning["advice"]["unused"] == {} and tuning["advice"]["scripted"]["prompt_style"]["source"] == "rates"
