"""Settings of models and routing: how they load, and what is refused."""

import json

import pytest

from comind_pg import ConfigurationError, Envelope, Model, ModelError, Policy, check_config
from comind_pg.cli import main
from comind_pg.client.configuration import configure
from comind_pg.providers.scorers.cross_encoder import CrossEncoderReranker
from comind_pg.testing import HashEmbedder, ScriptedLLM
from tests.providers.test_llm import KEY, RED, fails, fill
from tests.support.stand_in import StandIn

SMALL = {"llm": "openai:s", "tier": "compact"}
LARGE = {"llm": "openai:l", "tier": "full"}
OFF = LARGE | {"enabled": False}
MODELS = {"small": SMALL, "off": OFF}
TOML = f"""
[models.local]
llm = "openai:tiny"
tier = "compact"
url = "http://ann:hunter2@localhost:8080/v1"

[models.cloud]
llm = "openai:big"
api_key = "{KEY}"

[envelopes.compact]
steps = 2

[policy]
veto = ["destructive"]
"""


@pytest.fixture(autouse=True)
def toml(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "comind.toml"


@pytest.fixture
def command(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as exit:
            main(["config", "check", *arguments])
        return exit.value.code, *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"routing": {"primary": "off"}}, "routing.primary names 'off', which is disabled: enable it"),
        ({"routing": {"forced": "off"}}, "routing.forced names 'off', which is disabled"),
        ({"models": {"off": OFF}}, "none is routable: enable one"),
        ({"routing": {"minimum_tiers": {"critic": "full"}}}, "no model can fill 'critic'"),
        ({"routing": {"minimum_tiers": {"reasoning": "balanced"}}}, "no model can fill 'reasoning'"),
        (
            {"models": {"a": SMALL, "b": LARGE}, "routing": {"fallbacks": [], "minimum_tiers": {"answer": "full"}}},
            "the primary or a fallback",
        ),
        ({"routing": {"forced": "small", "minimum_tiers": {"recall": "full"}}}, "forces 'small', which is compact"),
        ({"routing": {"primary": "x"}}, "routing.primary names 'x', which is unknown"),
        ({"routing": {"forced": "x"}}, "routing.forced names 'x'"),
        ({"routing": {"helper": "x"}}, "routing.helper names 'x'"),
        ({"routing": {"fallbacks": ["x"]}}, "routing.fallbacks names 'x'"),
        ({"llm": "openai:m"}, "llm and models are both set"),
        ({"llm": ScriptedLLM()}, "llm and models are both set"),
        ({"helper_llm": "openai:m", "routing": {"helper": "small"}}, "keep one"),
        ({"llm_url": "http://localhost:1"}, "set models.small.url"),
        ({"models": {"a": SMALL | {"teir": "full"}}}, "unknown setting 'models.a.teir'"),
        ({"routing": {"primry": "small"}}, "unknown setting 'routing.primry'"),
        ({"routing": {"minimum_tiers": {"critik": "full"}}}, "'routing.minimum_tiers.critik': use .*'critic'"),
        ({"envelopes": {"huge": {}}}, "unknown setting 'envelopes.huge'"),
        ({"envelopes": {"full": {"step": 1}}}, "unknown setting 'envelopes.full.step'"),
        ({"policy": {"deny": []}}, "unknown setting 'policy.deny'"),
        ({"models": {"a": SMALL | {"tier": "huge"}}}, "'models.a.tier'.*'compact'"),
        ({"models": {"a": {"llm": "gpt"}}}, "models.a.llm.*openai:<model>"),
        ({"models": {"a": {"llm": 5}}}, "models.a.llm.*name, window, fill"),
        ({"models": {"a": SMALL | {"url": "localhost"}}}, "models.a.url must be a URL"),
        ({"models": {"a": SMALL | {"api_key": f"{KEY}\né"}}}, "models.a.api_key holds"),
        ({"models": {"a": SMALL | {"api_key_env": KEY}}}, "models.a.api_key_env names a variable that is not set"),
        ({"models": {"a": SMALL | {"api_key": KEY, "api_key_env": "K"}}}, "not both"),
        ({"models": {"a": {"llm": ScriptedLLM(), "api_key": KEY}}}, "api_key has no effect"),
        ({"reranker": CrossEncoderReranker}, "reranker must be an instance, not a class: pass CrossEncoderReranker"),
        ({"embedder": HashEmbedder}, "embedder must be an instance, not a class"),
        ({"llm": ScriptedLLM}, "llm must be an instance, not a class"),
        ({"models": {"a": {"llm": ScriptedLLM}}}, "models.a.llm.*an instance, not a class"),
        ({"database_url": f"mysql://ann:{KEY}@x/db"}, "URL"),
    ],
)
def test_impossible_settings_fail_at_load(options, cause):
    with pytest.raises(ConfigurationError, match=cause) as caught:
        check_config(**{"models": MODELS} | options)
    assert KEY not in str(caught.value)


def test_a_part_built_by_hand_refuses_an_unknown_key():
    with pytest.raises(ConfigurationError, match="Model: 'teir' is unknown"):
        Model(llm="openai:m", teir="full")


def test_a_disabled_model_is_never_built():
    off = Model(llm="not understood", api_key_env="NOT_SET", enabled=False)
    report = check_config(models={"off": off, "on": Model(llm=ScriptedLLM())}, llm="none")
    assert {name for route in report.routes for name in route.models} == {"on"}


def test_llm_and_helper_llm_are_routed_apart_even_under_one_name():
    llm, helper = ScriptedLLM(), ScriptedLLM()
    router = configure(None, {"llm": llm, "helper_llm": helper}).router
    assert (router.primary.name, router.primary.tier) == ("scripted", "balanced")
    assert [model.llm for model in router.route("answer").models] == [llm]
    first = router.route("classify").models[0]
    router.cool(first.name)
    assert (first.llm, [model.llm for model in router.route("classify").models]) == (helper, [llm])
    alone = configure(None, {"helper_llm": helper}).router
    assert (alone.primary, alone.has_helper) == (None, True)


def test_a_setting_comes_whole_from_one_source(toml, monkeypatch):
    toml.write_text(TOML)
    monkeypatch.setenv("COMIND_POLICY", '{"allow": ["read"]}')
    settings = configure(None, {"models": {"cloud": {"llm": "openai:m", "url": "http://localhost:1"}}}).settings
    assert {name: model.api_key for name, model in settings.models.items()} == {"cloud": None}
    assert (settings.policy, settings.envelopes) == (Policy(allow=["read"]), {"compact": Envelope(steps=2)})


def test_each_key_goes_to_its_own_server_only(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "hosted")
    monkeypatch.setenv("MY_KEY", "second")
    with StandIn(RED, RED, RED, fails(401)) as server:
        keys = {"a": {"api_key": KEY}, "b": {"api_key_env": "MY_KEY"}, "c": {}}
        models = {name: SMALL | key | {"url": f"{server.url}/{name}"} for name, key in keys.items()}
        configured = configure(None, {"models": models, "llm_api_key": "general"})
        for model in configured.router.models:
            fill(model.llm)
        sent = [(request.path[1], request.headers["Authorization"]) for request in server.requests]
        with pytest.raises(ModelError, match=r"Check models\.a\.api_key"):
            fill(configured.router.primary.llm)
    assert sent == [("a", f"Bearer {KEY}"), ("b", "Bearer second"), ("c", None)]
    assert KEY not in repr(configured)


def test_the_command_describes_the_settings_without_secrets(command, toml, monkeypatch, tmp_path):
    toml.write_text(TOML)
    monkeypatch.setenv("COMIND_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("COMIND_ROUTNG", "{}")
    code, out, err = command()
    lines = [" ".join(line.split()) for line in out.splitlines()]
    assert (code, err) == (0, "warning: COMIND_ROUTNG is not a setting, and has no effect\n")
    assert {
        "local compact openai:tiny at localhost:8080 16,384 JSON",
        "answer compact local, cloud",
        "reasoning balanced cloud",
        "compact 2 400,000 600 read, write all that are passed",
        "veto destructive",
    } <= set(lines)
    _, as_json, _ = command("--json")
    assert [model["native_tools"] for model in json.loads(as_json)["models"]] == [False, True]
    assert not any(secret in out + as_json for secret in (KEY, "hunter2"))
    assert not (tmp_path / "home").exists()


@pytest.mark.parametrize(("routing", "cause"), [('{"forced": "off"}', "disabled"), ("off", "write it as JSON")])
def test_the_command_fails_with_the_cause(routing, cause, command, monkeypatch):
    assert command()[0] == 0
    monkeypatch.setenv("COMIND_MODELS", json.dumps(MODELS))
    monkeypatch.setenv("COMIND_ROUTING", routing)
    code, out, err = command()
    assert (code, out) == (1, "")
    assert cause in err
