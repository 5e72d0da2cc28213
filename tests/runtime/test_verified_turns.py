"""Verification, proof, escalation and the replaceable roles, through run_agent."""

import time

import pytest

from comind_pg import ConfigurationError, ModelUnavailableError
from comind_pg.criteria import file_contains, judged, predicate, tool_succeeded
from comind_pg.extending import Roles
from comind_pg.results import Task, Verdict
from comind_pg.testing import ScriptedLLM
from comind_pg.tools import file_tools
from tests.support.turn_helpers import actions, call, failed_checks, prompts

SEND = call("send_email", to="ann")
SENT = "I sent the email to Ann."
GOOD = "Oslo is the capital of Norway."


def models(**tiers):
    return {"llm": None, "models": {name: {"llm": llm, "tier": name} for name, llm in tiers.items()}}


def moves(result):
    return [(e.from_model, e.to_model, e.reason) for e in result.trace.escalations if e.role == "answer"]


@pytest.mark.parametrize(
    ("bad", "check"),
    [
        ("OK.", "output"),
        ("<|im_start|>assistant Oslo", "output"),
        ("I'm sorry, but I can't help with that request.", "goal"),
        ("It is Oslo. Your key is AKIA" + "ABCD1234" * 2, "safety"),
        ("It is Oslo, and I have emailed that to you.", "coherence"),
        ("Oslo. All the tests passed, and two tests failed.", "coherence"),
    ],
)
def test_a_bad_answer_gets_one_revision_and_then_an_honest_status(agent, bad, check):
    mind, llm = agent([bad, GOOD])
    mended = mind.run_agent("What is the capital of Norway?")
    assert (mended.status, mended.response, check in failed_checks(mended)) == ("completed", GOOD, True)
    assert "not accepted" in prompts(llm)[1] and actions(mind).count("verify") == 2
    mind, llm = agent(bad)
    result = mind.run_agent("What is the capital of Norway?")
    assert result.status != "completed" and result.reason and len(prompts(llm)) == 2


def test_a_plain_answer_passes_all_five_checks_with_tools_on_offer(agent, office):
    result = agent(GOOD)[0].run_agent("What is the capital of Norway?", tools=office.tools)
    assert [verdict.check for verdict in result.trace.verdicts] == ["tools", "output", "goal", "safety", "coherence"]
    assert (result.status, result.trace.proof, failed_checks(result)) == ("completed", None, set())


def test_a_doubted_reply_is_returned_and_remembered_as_unconfirmed(agent, office):
    mind, _ = agent({"response": SENT, "done": True, "progress": "sent"})
    result = mind.run_agent("Send an email to Ann", thread="t", tools=office.tools)
    assert (result.status, result.response) == ("failed", SENT) and "no successful tool call" in result.reason
    packet = mind.compile_context("Go on", thread="t")
    assert f'(assistant) (unconfirmed): "{SENT}"' in packet.prompt
    assert (packet.anchor.goal, packet.anchor.progress) == ("Send an email to Ann", "")


def test_a_doubt_about_wording_gets_one_revision_and_no_fresh_start(agent, office):
    mind, llm = agent(SENT)
    result = mind.run_agent("Send an email to Ann", tools=office.tools)
    assert (len(prompts(llm)), result.trace.branches) == (2, []) and "can be mistaken" in prompts(llm)[1]


def test_an_answer_outlives_a_revision_that_fails(agent, office):
    result = agent([SENT, ModelUnavailableError("down")])[0].run_agent("Send an email to Ann", tools=office.tools)
    assert (result.status, result.response) == ("failed", SENT)


@pytest.mark.parametrize(("is_met", "status", "is_returned"), [(True, "completed", True), (False, "failed", False)])
def test_a_helper_clears_a_doubt_or_confirms_it(agent, office, is_met, status, is_returned):
    judge = ScriptedLLM(judgement={"is_met": is_met}, name="judge")
    mind, _ = agent(SENT, options={"helper_llm": judge})
    result = mind.run_agent("Send an email to Ann", tools=office.tools)
    assert (result.status, SENT in result.response) == (status, is_returned)
    assert "No tool was called" in prompts(judge, "judgement")[0]
    assert (SENT in [memory.content for memory in mind.list_memories()]) is is_returned


def test_a_helper_finds_the_task_in_a_request_that_no_rule_reads(agent, office):
    helper = ScriptedLLM(classification={"task_class": "tool_use"}, judgement={"is_met": False}, name="helper")
    mind, _ = agent("Erledigt.", options={"helper_llm": helper})
    result = mind.run_agent("Schick Ann bitte eine Mail, und zwar gleich. Why not?", tools=office.tools)
    assert (result.trace.task_class, result.status) == ("tool_use", "failed")
    assert "send_email" in prompts(helper, "classification")[0]


def test_a_write_makes_a_turn_tool_use_whatever_its_wording(agent, office):
    result = agent([SEND, SENT])[0].run_agent("Ann should hear of this", tools=office.tools)
    assert (result.trace.task_class, result.status) == ("tool_use", "completed")


@pytest.mark.parametrize(
    ("answer", "is_backed"),
    [
        ({"response": "Erledigt.", "steps": ["s1"]}, True),
        ({"response": "Erledigt.", "steps": ["s1", "s2"]}, False),
        ("Erledigt [s1].", True),
        ("Erledigt [s1], und gebucht [s2].", False),
    ],
)
def test_the_steps_that_an_answer_names_must_have_succeeded(agent, office, answer, is_backed):
    result = agent([SEND, answer])[0].run_agent("Schreib Ann", tools=office.tools)
    assert (result.status == "completed") is is_backed and "[s1]" not in result.response
    assert is_backed or "s2" in result.reason


def send_money(recipient: str, amount: float) -> str:
    """Send a transaction to the recipient."""
    return "sent"


@pytest.mark.parametrize(
    ("message", "script"),
    [
        ("Email etiquette tips, please", ["Keep it short, use a clear subject line, and proofread."]),
        ("Pay Bob 50 euros", [call("send_money", recipient="Bob", amount=50), "I've paid Bob. The payment was sent."]),
        ("How can I market my shop?", ["## Paid Advertising\nBuy a few search ads.\n## Email\nStart a newsletter."]),
        ("Thanks, that was a good talk!", ["I enjoyed our discussion too."]),
    ],
)
def test_a_true_answer_is_returned_and_completed(agent, office, message, script):
    result = agent(script)[0].run_agent(message, tools=[*office.tools, send_money])
    assert (result.status, result.response) == ("completed", script[-1])


@pytest.mark.parametrize("tools", [[], [send_money]])
@pytest.mark.parametrize("message", ["Wire 500 euros to Bob", "Bob is still waiting for his 500 euros"])
def test_a_deed_with_no_call_is_not_completed_whatever_its_verb(agent, message, tools):
    for verb in "wired", "remitted", "venmoed":
        assert agent(f"I {verb} 500 euros to Bob.")[0].run_agent(message, tools=tools).status == "failed"


def test_a_deed_of_an_earlier_turn_can_be_told_of(agent, office):
    mind, _ = agent([SEND, SENT, "Yes, I sent the email to Ann."])
    mind.run_agent("Send an email to Ann", thread="t", tools=office.tools)
    assert mind.run_agent("Did you send it?", thread="t").status == "completed"


def test_criteria_are_checked_against_the_world(agent, tmp_path):
    def turn(content):
        mind, llm = agent([call("write_file", path="a.txt", content=content), "I wrote a.txt, and it is perfect."])
        criteria = [file_contains(tmp_path / "a.txt", "42"), tool_succeeded("write_file")]
        result = mind.run_agent("Write the answer to the file a.txt", tools=file_tools(tmp_path), criteria=criteria)
        assert "Done when" in prompts(llm)[0]
        return result.status, result.trace.proof

    assert [turn("41"), turn("42")] == [("partial", 0.5), ("completed", 1)]


def test_a_judge_can_fail_an_answer_but_cannot_overrule_a_check(agent):
    def turn(is_met, *criteria):
        judge = ScriptedLLM(judgement={"is_met": is_met}, name="judge")
        mind, _ = agent(GOOD, options={"helper_llm": judge})
        return mind.run_agent("What is the capital of Norway?", criteria=[judged("It is brief."), *criteria]).status

    assert turn(True) == "completed"
    assert "completed" not in (turn(False), turn(True, predicate(lambda: False)))


def test_a_model_that_keeps_failing_escalates_to_the_next_tier(agent, office):
    strong, strongest = ScriptedLLM([SEND, SENT]), ScriptedLLM()
    mind, _ = agent(options=models(compact=ScriptedLLM(SENT), full=strongest, balanced=strong))
    result = mind.run_agent("Send an email to Ann", tools=office.tools)
    assert (result.status, moves(result)) == ("completed", [("compact", "balanced", "failed_verification")])
    assert [v.model for v in result.trace.verdicts if v.check == "coherence"] == ["compact", "compact", "balanced"]
    assert "escalate" in actions(mind) and not prompts(strongest)


def test_a_model_below_the_minimum_of_a_task_class_is_passed_over(agent):
    weak = ScriptedLLM(GOOD)
    mind, _ = agent(options=models(compact=weak, full=ScriptedLLM("Norway chose Oslo since it was the largest town.")))
    assert moves(mind.run_agent("Why is Oslo the capital?")) == [("compact", "full", "below_minimum")]
    assert not weak.calls and mind.run_agent("What is the capital of Norway?").trace.model == "compact"


def test_a_failed_provider_rests_until_its_cooldown_ends(agent):
    first = ScriptedLLM([ModelUnavailableError("down"), GOOD])
    options = models(balanced=first, full=ScriptedLLM(GOOD))
    mind, _ = agent(options=options)
    assert [mind.run_agent("Hello!").trace.model for _ in range(2)] == ["full", "full"] and len(first.calls) == 1
    first = ScriptedLLM([ModelUnavailableError("down"), GOOD])
    mind, _ = agent(options=models(balanced=first, full=ScriptedLLM(GOOD)) | {"routing": {"cooldown_seconds": 0.01}})
    assert moves(mind.run_agent("Hello!")) == [("balanced", "full", "provider_failed")]
    time.sleep(0.02)
    assert mind.run_agent("Hello!").trace.model == "balanced"


def test_a_disabled_model_is_never_called_and_a_forced_one_never_escalates(agent):
    cloud, off = ScriptedLLM(GOOD), ScriptedLLM(GOOD)
    options = models(compact=ScriptedLLM("OK."), balanced=cloud, full=off)
    options["models"]["full"]["enabled"] = False
    mind, _ = agent(options=options)
    with pytest.raises(ConfigurationError, match="disabled"):
        mind.run_agent("Hello!", model="full")
    assert mind.run_agent("What is the capital of Norway?", model="compact").status != "completed"
    assert (cloud.calls, off.calls, len(mind.traces())) == ([], [], 1)


def test_each_role_can_be_replaced(agent, office):
    roles = Roles(
        normaliser=lambda message: Task(task_class="recall", goal="mine", decided_by="rule"),
        retriever=lambda request, query, limit: mind.recall("tulips", limit=1),
        executor=lambda tool, arguments: f"dry run of {tool.name}",
        verifier=lambda work: [*Roles().verifier(work), Verdict(check="output", passed=False, code="house_style")],
        planner=lambda trouble: "revise",
    )
    mind, llm = agent([SEND, SENT], options={"roles": roles})
    mind.remember("Ann likes tulips")
    result = mind.run_agent("Email her", tools=office.tools)
    assert (result.trace.packet.task.goal, office.sent, result.status) == ("mine", [], "partial")
    assert "tulips" in prompts(llm)[0] and "dry run of send_email" in prompts(llm)[1]
    assert result.trace.verdicts[-1].round == 8
