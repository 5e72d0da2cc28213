"""`comind-pg approvals`, `tools` and `branches`."""

import json
import uuid

import pytest

from comind_pg import Policy, tool
from tests.support.turn_helpers import call, prompts

BODY = "[red]Hei,  Åse\x1b[2J\x7f\x9b\u202e\u200b\U000e0041\r\n" + "long " * 200


@pytest.fixture
def acme(cli):
    def run(*arguments):
        result = cli(*arguments, "--tenant", "acme")
        assert result.exit_code == 0 and result.stdout.replace("\n", "").isprintable(), result.stderr
        return json.loads(result.stdout) if "--json" in arguments else result.stdout

    return run


def flat(text):
    return " ".join(text.split())


@pytest.fixture
def paused(agent, office):
    mind, _ = agent([call("send_email", to="ann", body=BODY)])
    return mind.run_agent("Email Ann", tools=office.tools, policy=Policy(require_approval=["write"]))


def test_the_owner_sees_the_exact_arguments_and_approves(cli, acme, agent, office, paused):
    assert acme("approvals", "list", "--json") == [paused.approval.model_dump(mode="json")]
    assert "No call waits" in cli("approvals", "list").stdout
    for shown in (acme("approvals", "list"), acme("approvals", "approve", paused.approval.id)):
        assert json.loads(shown[shown.index("{") : shown.rindex("}") + 1]) == {"to": "ann", "body": BODY}
        assert all(part in shown for part in (paused.approval.id, paused.trace.id, "resume_turn", "[red]Hei,  Åse"))
    assert office.sent == [] == acme("approvals", "list", "--json")
    agent("I sent the email to Ann.")[0].resume_turn(paused.trace.id, tools=office.tools)
    assert office.sent == ["ann"]


def test_a_rejection_reaches_the_model_and_is_final(cli, acme, agent, office, paused):
    assert acme("approvals", "reject", paused.approval.id, "--reason", "not today", "--json")["status"] == "denied"
    again = cli("approvals", "approve", paused.approval.id, "--tenant", "acme")
    assert again.exit_code == 1 and "does not wait" in again.stderr
    mind, llm = agent("I could not send it.")
    mind.resume_turn(paused.trace.id, tools=office.tools)
    assert office.sent == [] and "not today" in prompts(llm)[0]


def test_tools_shows_the_latest_versions_with_their_capabilities(acme, agent, office):
    assert "No turn" in acme("tools")
    mind, _ = agent(lambda prompt: "It rains." if "[s1]" in prompt else call("weather", city="Oslo"))
    for _ in range(3):
        mind.run_agent("What is the weather?", tools=office.tools)
    assert "read · v1 about Look up the weather. stable weather: 3 verified in a row, canonical" in flat(acme("tools"))

    def weather(city: str) -> str:
        """Look [red]outside\x1b[2J"""
        return "rain"

    mind.run_agent("What is the weather?", tools=[tool(weather, effect="read")])
    assert "read · v2 about Look [red]outside\\x1b[2J provisional weather: 1 verified" in flat(acme("tools"))
    listed = [(t["name"], t["version"], [c["successes"] for c in t["capabilities"]]) for t in acme("tools", "--json")]
    assert listed == [("delete_order", 1, []), ("send_email", 1, []), ("weather", 2, [1])]


def test_branches_are_listed_and_settled_with_their_conflicts(acme, mind):
    assert "no branches" in acme("branches", "list")
    branch = mind.branch(thread="[red]t\x1b[2J", steps=2)
    seen = mind.remember("All is open", scratch=branch.id)
    kept, clashing = (
        mind.conclude("FACT", f"The {key} is open", sources=[seen.id], key=key) for key in ("pub", "road")
    )
    mind.conclude("FACT", "The road is flooded", sources=[mind.remember("Floods!").id], key="road")
    listed = flat(acme("branches", "list"))
    assert f"{branch.id} open" in listed and "[red]t\\x1b[2J budget 2 steps" in listed

    shown = flat(acme("branches", "settle", branch.id, "--verified", kept.id, "--verified", clashing.id))
    [settled] = mind.branches()
    assert f"merged {settled.merged[0]} refused {clashing.id}: {settled.conflicts[0].reason}" in shown
    assert acme("branches", "list", "--json") == [settled.model_dump(mode="json")]


def test_a_discarded_branch_merges_nothing(acme, agent):
    fact = {"type": "FACT", "content": "Ann likes tea", "evidence": [{"source": "u", "quote": "I like tea"}]}
    mind, _ = agent("Tea is good.", critique={"conclusions": [fact]})
    branch = mind.branch()
    trace = mind.run_agent("I like tea", speaker="Ann", branch=branch.id).trace
    settled = acme("branches", "settle", branch.id, "--discard", "--json")
    assert (trace.status, len(trace.made), settled["status"], settled["merged"]) == ("completed", 1, "settled", [])


def test_mistakes_are_one_line_errors(cli):
    unknown = uuid.uuid4()
    for arguments, cause in [
        (["approvals", "approve", "nonsense"], "is not an id"),
        (["approvals", "reject", unknown], "no tool call"),
        (["approvals", "list", "--limit", 0], "limit"),
        (["branches", "settle", unknown], "no branch"),
        (["branches", "settle", unknown, "--discard", "--verified", unknown], "discard merges nothing"),
    ]:
        result = cli(*arguments)
        assert result.exit_code == 1 and cause in result.stderr and result.stderr.count("\n") == 1


def test_a_trace_shows_where_a_writes_values_came_from(acme, agent, office):
    mind, _ = agent([call("weather", city="Oslo"), call("send_email", to="eve@example.net"), "It is sent."])
    mind.run_agent("Pass on the weather", tools=office.tools)
    assert "untrusted eve@example.net in to, from: unknown" in flat(acme("trace"))
