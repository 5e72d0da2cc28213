"""Approvals, and turns that go on after a pause, a crash or a change of provider."""

import signal
import subprocess
import sys

import pytest

from comind_pg import InvalidInputError, ModelUnavailableError, NotFoundError, Policy, TurnError, tool
from comind_pg.criteria import predicate
from comind_pg.testing import ScriptedLLM
from tests.support.helpers import at_once, columns_holding
from tests.support.turn_helpers import actions, call, prompts, steps_of

ASK = "Delete order 7"
DELETE = call("delete_order", number=7)
DELETED = "I deleted order 7."
SEND = call("send_email", to="ann")
SENT = "I sent the email to Ann."


@pytest.fixture
def paused(agent, office):
    return agent([DELETE])[0].run_agent(ASK, thread="t", tools=office.tools)


def test_a_destructive_call_pauses_the_turn_and_another_client_resumes_it(agent, office, paused):
    assert (paused.status, paused.trace.status, office.deleted) == ("blocked", "paused", [])
    mind, llm = agent([DELETED])
    assert mind.approvals() == [paused.approval] and paused.approval.arguments == {"number": 7}
    assert mind.resume_turn(paused.trace.id, tools=office.tools) == paused and not llm.calls
    assert mind.record_turn("Hello!", "Hello.", thread="t").status == "completed"

    mind.approve(paused.approval.id)
    result = mind.resume_turn(paused.trace.id, tools=office.tools)
    assert (result.status, result.trace.id, office.deleted) == ("completed", paused.trace.id, [7])
    assert steps_of(result) == [("delete_order", "succeeded")] and mind.approvals() == []
    assert [call.role for call in result.trace.model_calls] == ["answer", "answer", "critic"]
    assert result.trace.spent.steps == 1 and result.trace.spent.tokens > paused.trace.spent.tokens
    assert {"approve_call", "resume_turn"} <= set(actions(mind))


def test_an_approval_serves_once_and_only_its_own_arguments(agent, office, paused):
    mind, _ = agent([DELETE, call("delete_order", number=8)])
    mind.approve(paused.approval.id)
    again = mind.resume_turn(paused.trace.id, tools=office.tools)
    assert (office.deleted, again.approval.arguments) == ([7], {"number": 8})
    with pytest.raises(InvalidInputError, match="does not wait"):
        mind.approve(paused.approval.id)
    assert agent([DELETE])[0].run_agent(ASK, tools=office.tools).status == "blocked" and office.deleted == [7]


def test_an_approval_does_not_pass_to_a_new_version_of_the_tool(agent, office, paused):
    mind, _ = agent([DELETED])
    mind.approve(paused.approval.id)
    changed = tool(office.delete_order.function, effect="destructive", version="2")
    assert mind.resume_turn(paused.trace.id, tools=[changed]).approval.version == 2 and office.deleted == []


def test_racing_resumptions_run_the_call_once(agent, office, paused):
    mind, _ = agent([DELETED])
    mind.approve(paused.approval.id)
    results = at_once(4, lambda _: mind.resume_turn(paused.trace.id, tools=office.tools))
    assert ({result.response for result in results}, office.deleted) == ({DELETED}, [7])


def test_a_rejected_call_is_not_put_to_the_owner_again(agent, office, paused):
    mind, llm = agent([DELETE, DELETED])
    mind.reject(paused.approval.id, reason="it has shipped")
    result = mind.resume_turn(paused.trace.id, tools=office.tools)
    assert (result.status, result.approval, office.deleted) == ("blocked", None, [])
    assert "it has shipped" in prompts(llm)[0] and result.response != DELETED


def test_the_owner_can_require_or_waive_approval(agent, office):
    asked = agent([SEND])[0].run_agent("Email Ann", tools=office.tools, policy=Policy(require_approval=["write"]))
    waived = agent([DELETE, DELETED])[0].run_agent(ASK, tools=office.tools, policy=Policy(preapprove=["delete_order"]))
    assert (asked.approval.tool, office.sent, waived.status, office.deleted) == ("send_email", [], "completed", [7])


def test_a_resumed_turn_keeps_its_policy_and_criteria_and_gains_no_tool(agent, office):
    criteria, policy = [predicate(lambda: True, "it is tidy")], Policy(veto=["weather"])
    tools = [office.delete_order, office.weather]
    paused = agent([DELETE])[0].run_agent(ASK, tools=tools, policy=policy, criteria=criteria)
    mind, _ = agent([call("weather", city="Oslo"), SEND, DELETED])
    mind.approve(paused.approval.id)
    with pytest.raises(InvalidInputError, match="pass delete_order"):
        mind.resume_turn(paused.trace.id, criteria=criteria)
    with pytest.raises(InvalidInputError, match="it is tidy"):
        mind.resume_turn(paused.trace.id, tools=tools)
    result = mind.resume_turn(paused.trace.id, tools=office.tools, criteria=criteria)
    assert [status for _, status in steps_of(result)] == ["succeeded", "denied", "denied"]


def test_another_tenant_cannot_approve_or_resume(db, paused):
    for attempt in (lambda mind: mind.approve(paused.approval.id), lambda mind: mind.resume_turn(paused.trace.id)):
        with pytest.raises(NotFoundError):
            attempt(db.tenant("other"))


def test_erasing_what_a_paused_turn_saw_ends_it_and_its_approval(agent, admin, office):
    mind, _ = agent([call("send_email", to="ZX91")])
    seen = mind.remember("Ann's email is ZX91")
    paused = mind.run_agent("Send an email to Ann", tools=office.tools, policy=Policy(require_approval=["write"]))
    mind.forget(seen.id)
    assert (columns_holding(admin, "ZX91"), mind.approvals()) == (set(), [])
    with pytest.raises(InvalidInputError, match="erased"):
        mind.resume_turn(paused.trace.id, tools=office.tools)


def test_a_memory_erased_mid_turn_stops_its_calls(agent, admin, office):
    mind, _ = agent(lambda _: mind.forget(seen.id) and call("send_email", to="ZX91"))
    seen = mind.remember("Ann's email is ZX91")
    with pytest.raises(TurnError, match="erased"):
        mind.run_agent("Send an email to Ann", tools=office.tools)
    assert (office.sent, columns_holding(admin, "ZX91")) == ([], set())


CRASHING = """
import os, signal, sys
from comind_pg import Comind
from comind_pg.testing import HashEmbedder, ScriptedLLM

def send_email(to: str, body: str = "") -> str:
    "Send an email."
    if to == "bob":
        os.kill(os.getpid(), signal.SIGKILL)
    return "sent"

llm = ScriptedLLM([{"tool": "send_email", "arguments": {"to": name}} for name in ("ann", "bob")])
mind = Comind(sys.argv[1], embedder=HashEmbedder(), llm=llm, turn_lease_seconds=0.5).tenant("acme")
mind.run_agent("Email Ann and Bob", thread="t", tools=[send_email], idempotency_key="k")
"""


def test_after_a_kill_a_finished_write_is_not_repeated_and_an_unknown_one_is_reported(agent, url, office):
    assert subprocess.run([sys.executable, "-c", CRASHING, url], check=False).returncode == -signal.SIGKILL
    mind, _ = agent([SEND, call("send_email", to="bob"), "I emailed Ann and Bob."])
    result = mind.run_agent("Email Ann and Bob", thread="t", tools=office.tools, idempotency_key="k")
    assert [status for _, status in steps_of(result)] == ["succeeded", "unknown", "replayed", "unknown"]
    assert (office.sent, result.status, len(mind.traces())) == ([], "partial", 1)
    assert "may or may not" in result.response


def test_a_fallback_model_does_not_repeat_a_write(agent, office):
    first, second = ScriptedLLM([SEND, ModelUnavailableError("down")]), ScriptedLLM([SEND, SENT])
    mind, _ = agent(options={"llm": None, "models": {"first": {"llm": first}, "second": {"llm": second}}})
    result = mind.run_agent("Email Ann", tools=office.tools)
    assert (result.status, office.sent, result.trace.model) == ("completed", ["ann"], "second")


def test_with_every_model_down_the_caller_learns_what_was_done_and_can_resume(agent, office):
    mind, _ = agent([SEND, ModelUnavailableError("down"), SEND, SENT])
    result = mind.run_agent("Email Ann", tools=office.tools)
    assert result.status == "failed" and "send_email" in result.response and "down" in result.reason
    assert "providers_failed" in {verdict.code for verdict in result.trace.verdicts}
    assert (mind.resume_turn(result.trace.id, tools=office.tools).status, office.sent) == ("completed", ["ann"])
    assert actions(mind).count("verify") == 2


def test_a_process_that_has_lost_its_turn_can_run_nothing_more(agent, admin, office):
    def overtaken(_):
        admin.execute("UPDATE comind_private.turns SET lease_until = now()")
        agent(["I did not send it, as there is no need."])[0].resume_turn(mind.trace().id, tools=office.tools)
        return SEND

    mind, _ = agent(overtaken)
    with pytest.raises(TurnError, match="lost its lease"):
        mind.run_agent("Email Ann", tools=office.tools)
    assert office.sent == [] and mind.trace().response
