"""`comind-pg trace`."""

import json

import pytest

from comind_pg import Comind, ModelTimeoutError, TurnError
from comind_pg.testing import HashEmbedder, ScriptedLLM

MESSAGE = "I moved to Oslo [red]today\x1b[2J"
CRITIQUE = {
    "conclusions": [
        {"type": "FACT", "content": content, "evidence": [{"source": "u", "quote": quote}]}
        for content, quote in [("Ann moved to Oslo", "I moved to Oslo"), ("Ann owns a yacht", "my yacht")]
    ]
}


@pytest.fixture
def agent(url):
    """Its first turn completes, and its second times out."""
    llm = ScriptedLLM([{"response": "Welcome", "cited": ["m1"]}, ModelTimeoutError("too [slow]")], critique=CRITIQUE)
    with Comind(url, embedder=HashEmbedder(), llm=llm) as db:
        mind = db.tenant("default")
        mind.add_goal("Settle in", weight=0.7)
        mind.remember("Oslo has trams, and I moved there for them")
        mind.remember("Quartz")
        yield mind


@pytest.fixture
def turn(agent):
    return agent.run_agent(MESSAGE, thread="t", speaker="Ann").trace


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


def test_a_failed_turn_is_drawn_and_listed_first(cli, agent, turn):
    with pytest.raises(TurnError) as failure:
        agent.run_agent("And now?")
    failed = failure.value.trace
    assert f"{failed.id} failed" in drawn(cli) and "error too [slow]" in drawn(cli)
    assert [line.split()[0] for line in cli("trace", "--list").stdout.splitlines()] == [failed.id, turn.id]
    assert [found["id"] for found in json.loads(cli("trace", "--list", "--json", "--limit", 1).stdout)] == [failed.id]


def test_an_erased_turn_shows_no_text(cli, agent, turn):
    agent.forget(turn.input_id)
    for arguments in ([turn.id], ["--list"], ["--prompt"]):
        shown = drawn(cli, *arguments)
        assert "erased" in shown and "moved to Oslo" not in shown


@pytest.mark.parametrize("arguments", [[], ["nonsense"], ["some-id", "--list"], ["--prompt", "--json"]])
def test_mistakes_are_one_line_errors(cli, arguments):
    result = cli("trace", *arguments)
    assert result.exit_code == 1 and result.stderr.startswith("error: ") and result.stderr.count("\n") == 1
