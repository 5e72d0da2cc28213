"""`comind-pg trace`."""

import json

import pytest

from comind_pg import Comind, ModelTimeoutError, ModelUnavailableError, Policy, TurnError
from comind_pg.criteria import tool_succeeded
from comind_pg.testing import HashEmbedder, ScriptedLLM
from tests.support.turn_helpers import call

MESSAGE = "I moved to Oslo [red]today\x1b[2J"
CRITIQUE = {
    "conclusions": [
        {"type": "FACT", "content": content, "evidence": [{"source": "u", "quote": quote}]}
        for content, quote in [("Ann moved to Oslo", "I moved to Oslo"), ("Ann owns a yacht", "my yacht")]
    ]
}


@pytest.fixture
def talker(url):
    """Its first turn completes, and its second times out."""
    llm = ScriptedLLM([{"response": "Welcome", "cited": ["m1"]}, ModelTimeoutError("too [slow]")], critique=CRITIQUE)
    with Comind(url, embedder=HashEmbedder(), llm=llm) as db:
        mind = db.tenant("default")
        mind.add_goal("Settle in", weight=0.7)
        mind.remember("Oslo has trams, and I moved there for them")
        mind.remember("Quartz")
        yield mind


@pytest.fixture
def turn(talker):
    return talker.run_agent(MESSAGE, thread="t", speaker="Ann").trace


def drawn(cli, *arguments):
    result = cli("trace", *arguments)
    assert result.exit_code == 0 and "\x1b" not in result.stdout, result.stderr
    return " ".join(result.stdout.split())


def test_it_draws_the_whole_decision(cli, turn):
    shown = drawn(cli)
    recalled = next(section for section in turn.packet.sections if section.name == "recalled")
    for part in (
        f"Trace {turn.id} completed",
        f"class {turn.task_class}",
        "[red]today\\x1b[2J",
        "goal 0.70 Settle in",
        f"{recalled.tokens} of {recalled.budget:,}",
        f"m1 {turn.packet.shown[0].memory.score:.2f}",
        "Quartz dropped:",
        "critic scripted",
        "1 made, 1 rejected",
        f"Ann moved to Oslo {turn.made[0].id}",
        f"Ann owns a yacht rejected: {turn.rejected[0].rejected}",
        "cited +1.00 m1",
    ):
        assert part in shown


def test_it_prints_json_and_prompts(cli, turn):
    assert json.loads(cli("trace", turn.id, "--json").stdout) == turn.model_dump(mode="json")
    prompts = drawn(cli, "--prompt")
    assert "## Request I moved to Oslo" in prompts and "--- critic: system ---" in prompts


def test_a_failed_turn_is_drawn_and_listed_first(cli, talker, turn):
    with pytest.raises(TurnError) as failure:
        talker.run_agent("And now?")
    failed = failure.value.trace
    assert f"{failed.id} failed" in drawn(cli) and "error too [slow]" in drawn(cli)
    assert [line.split()[0] for line in cli("trace", "--list").stdout.splitlines()] == [failed.id, turn.id]
    assert [found["id"] for found in json.loads(cli("trace", "--list", "--json", "--limit", 1).stdout)] == [failed.id]


def test_an_erased_turn_shows_no_text(cli, talker, turn):
    talker.forget(turn.input_id)
    for arguments in ([turn.id], ["--list"], ["--prompt"]):
        shown = drawn(cli, *arguments)
        assert "erased" in shown and "moved to Oslo" not in shown


def test_it_draws_calls_criteria_and_escalations(cli, agent, office):
    script = [call("send_email", to="ann"), call("weather", city="[red]Oslo\x9b2J"), "It rains in Oslo."]
    models = {"first": {"llm": ScriptedLLM([ModelUnavailableError("down")])}, "second": {"llm": ScriptedLLM(script)}}
    mind, _ = agent(options={"llm": None, "models": models})
    terms = {"tools": office.tools, "policy": Policy(veto=["write"]), "criteria": [tool_succeeded("weather")]}
    trace = mind.run_agent("What is the weather?", **terms).trace
    shown = drawn(cli, "--tenant", "acme")
    for part in (
        f"spent 2 steps, {trace.spent.tokens:,} tokens",
        "Criteria 100% met - A call of weather succeeds.",
        '1. send_email denied write · v1 arguments {"to": "ann", "body": ""} problem the owner has vetoed it',
        "2. weather succeeded read · v1 · 1 attempt",
        'provisional arguments {"city": "[red]Oslo\\x9b2J"} result rain in [red]Oslo\\x9b2J',
        "answer first → second: provider failed",
    ):
        assert part in shown


def test_a_paused_turn_names_the_call_that_waits(cli, agent, office):
    paused = agent([call("delete_order", number=7)])[0].run_agent("Delete order 7", tools=office.tools)
    shown = drawn(cli, "--tenant", "acme")
    assert f"{paused.trace.id} paused" in shown and "delete_order awaiting" in shown and paused.approval.id in shown
    assert "paused" in drawn(cli, "--tenant", "acme", "--list")


def test_failed_rounds_and_their_branch_are_drawn_and_erasure_leaves_the_codes(cli, agent, office):
    script = iter([call("weather", city="ZX91")])
    mind, _ = agent(lambda _: next(script, "I sent the email to Ann."))
    trace = mind.run_agent("Email ZX91", tools=office.tools, criteria=[tool_succeeded("send_email", to="ZX91")]).trace
    failure = next(verdict for verdict in trace.verdicts if not verdict.passed)
    shown = drawn(cli, "--tenant", "acme")
    for part in (
        f"{trace.status} reason {trace.reason[:40]}",
        "Criteria 0% met",
        "round 2 scripted passed tools, output",
        f"failed {failure.check}: {failure.reason}",
        f"Branches {trace.branches[0].id} settled",
    ):
        assert part in shown

    mind.forget(trace.input_id)
    shown = drawn(cli, "--tenant", "acme")
    assert "ZX91" not in shown and "weather succeeded" in shown and "failed proof: unmet" in shown


@pytest.mark.parametrize("arguments", [[], ["nonsense"], ["some-id", "--list"], ["--prompt", "--json"]])
def test_mistakes_are_one_line_errors(cli, arguments):
    result = cli("trace", *arguments)
    assert result.exit_code == 1 and result.stderr.startswith("error: ") and result.stderr.count("\n") == 1
