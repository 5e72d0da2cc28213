"""The choice among models."""

import pytest

from comind_pg import ConfigurationError, Envelope, Routing
from comind_pg.runtime.llm.routing import ROLES, TASK_CLASSES, RoutedModel, Router
from comind_pg.testing import ScriptedLLM

SMALL = RoutedModel("small", ScriptedLLM(window=4096), "compact")
MIDDLE = RoutedModel("middle", ScriptedLLM(window=8192), "balanced")
LARGE = RoutedModel("large", ScriptedLLM(window=32_768), "full")
MODELS = [SMALL, MIDDLE, LARGE]


def names(route):
    return [model.name for model in route.models]


def moved(route):
    return route.escalation and (route.escalation.from_model, route.escalation.to_model, route.escalation.reason)


@pytest.mark.parametrize("router", [Router.lone(MIDDLE.llm), Router([SMALL])])
def test_a_lone_model_fills_every_role_even_in_cooldown(router):
    router.cool(router.primary.name)
    routes = [router.route(role, task_class) for role in ROLES for task_class in (None, *TASK_CLASSES)]
    assert all((route.models, route.escalation) == ([router.primary], None) for route in routes)
    assert not router.has_helper


def test_with_no_model_nothing_is_routed_or_checked():
    router = Router([], Routing(primary="gone", forced="gone", minimum_tiers={"answer": "full"}), default_window=2000)
    assert (router.primary, router.route("answer").models, router.window("answer")) == (None, [], 2000)


@pytest.mark.parametrize(
    ("routing", "chain"),
    [
        (Routing(), ["small", "middle", "large"]),
        (Routing(primary="middle"), ["middle", "small", "large"]),
        (Routing(fallbacks=["large", "off", "small", "large"]), ["small", "large"]),
        (Routing(fallbacks=[]), ["small"]),
    ],
)
def test_the_chain_is_the_primary_then_the_fallbacks(routing, chain):
    route = Router(MODELS, routing, disabled=["off"]).route("answer")
    assert (names(route), route.escalation) == (chain, None)


def test_a_model_below_the_minimum_is_passed_over():
    router = Router(MODELS, Routing(minimum_tiers={"tool_use": "full", "judge": "compact"}))
    for route in router.route("critic"), router.route("answer", "reasoning"):
        assert (names(route), moved(route)) == (["middle", "large"], ("small", "middle", "below_minimum"))
    assert names(router.route("critic", "tool_use")) == ["large"]
    assert names(router.route("judge", "greeting")) == ["small", "middle", "large"]


def test_a_default_minimum_gives_way_to_the_best_model_in_the_chain():
    assert names(Router(MODELS, Routing(fallbacks=[])).route("critic", "reasoning")) == ["small"]


def test_at_least_narrows_the_chain_without_an_escalation():
    route = Router(MODELS).route("answer", "reasoning", at_least="full")
    assert (names(route), route.escalation) == (["large"], None)
    assert Router([SMALL, MIDDLE]).route("answer", at_least="full").models == []


def test_a_cooldown_expires_or_is_ended():
    now = 0
    router = Router(MODELS, Routing(cooldown_seconds=30), clock=lambda: now)
    router.cool("small")
    now = 29
    router.cool("middle")
    assert moved(router.route("answer")) == ("small", "large", "provider_failed")
    now = 30
    assert names(router.route("answer")) == ["small", "large"]
    router.recover("middle")
    assert names(router.route("answer")) == ["small", "middle", "large"]


def test_cooldowns_never_let_in_a_model_below_the_minimum():
    router = Router(MODELS)
    router.cool("middle")
    router.cool("large")
    assert names(router.route("critic")) == ["middle", "large"]


def test_a_helper_leads_its_own_roles_only():
    router = Router([MIDDLE], helper=LARGE)
    assert router.has_helper
    assert {role for role in ROLES if names(router.route(role)) == ["large", "middle"]} == {"classify", "judge"}
    assert router.route("answer", at_least="full").models == []
    with pytest.raises(ConfigurationError, match="unknown"):
        router.route("answer", forced="large")
    weak = Router([MIDDLE, SMALL], Routing(helper="small"))
    assert names(weak.route("classify")) == ["small", "middle"]
    assert moved(weak.route("judge")) == ("small", "middle", "below_minimum")
    assert not Router([MIDDLE], Routing(helper="off"), disabled=["off"]).has_helper


def test_a_forced_model_is_the_whole_chain_of_every_role():
    router = Router(MODELS, Routing(primary="large", forced="small", helper="middle"))
    router.cool("small")
    for role in ROLES:
        route = router.route(role, "reasoning")
        assert (names(route), route.escalation) == (["small"], None)
        assert names(router.route(role, forced="middle")) == ["middle"]
    assert router.primary is SMALL
    assert router.route("answer", at_least="balanced").models == []


@pytest.mark.parametrize(
    ("forced", "task_class", "cause"),
    [
        ("off", None, "'off', which is disabled"),
        ("typo", None, "'typo', which is unknown.*'small'"),
        ("", None, "unknown"),
        ("small", None, "minimum_tiers.critic"),
        ("middle", "tool_use", "minimum_tiers.tool_use"),
    ],
)
def test_forcing_is_refused(forced, task_class, cause):
    router = Router(MODELS, Routing(minimum_tiers={"critic": "balanced", "tool_use": "full"}), disabled=["off"])
    assert names(router.route("answer", "recall", forced="middle")) == ["middle"]
    with pytest.raises(ConfigurationError, match=cause):
        router.route("answer", task_class, forced=forced)


def test_the_window_is_the_smallest_that_could_serve():
    router = Router(MODELS)
    router.cool("small")
    assert (router.window("answer"), router.window("critic"), router.window("answer", "large")) == (4096, 8192, 32_768)


def test_an_envelope_keeps_the_defaults_that_are_not_given():
    router = Router(MODELS, envelopes={"compact": Envelope(steps=0, tools=[])})
    assert router.envelope("compact") == Envelope(
        tools=[], effects=["read", "write"], steps=0, tokens=400_000, seconds=600
    )
    assert (router.envelope("full").steps, router.envelope("full").tools) == (50, None)
