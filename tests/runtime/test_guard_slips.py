"""Honest slips of owners and of scripted models, through run_agent."""

import functools
from dataclasses import dataclass

import pytest

from comind_pg import ConfigurationError, InvalidInputError, Policy, tool
from comind_pg.criteria import file_contains, file_exists
from comind_pg.testing import ScriptedLLM
from comind_pg.tools import command_tool, file_tools, search_memory
from tests.support.turn_helpers import call, steps_of

SEND, SENT = call("send_email", to="bob"), "I emailed Bob."
RECORD = '{"name": "Ann", "plan": "pro"}'


def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


@tool(effect="read")
def order_status(number: int) -> str:
    """Look up an order."""
    return "shipped"


@tool(effect="read")
def find_customer(email: str) -> dict | None:
    """Find a customer."""


@tool(effect="read")
def run_tests() -> str:
    """Run the test suite."""
    return "41 passed, 2 failed"


def create_event(title: str) -> None:
    """Create a calendar event."""


def send_email(to: str) -> None:
    """Send an email."""
    if not to.endswith("@example.com") or to.startswith("gone"):
        raise ValueError("invalid address")


@dataclass
class Refund:
    status: str


def test_a_wrapped_tool_keeps_its_declaration(agent, office):
    for wrap in logged, functools.partial, functools.lru_cache, lambda one: logged(functools.partial(one)):
        mind, _ = agent([call("delete_order", number=1), "I deleted order 1."])
        result = mind.run_agent("Delete order 1", tools=[wrap(office.delete_order)])
        assert (result.approval.tool, result.approval.effect, office.deleted) == ("delete_order", "destructive", [])
    mind, _ = agent([call("weather"), "It is raining."])
    mind.run_agent("Is it raining?", tools=[functools.partial(office.weather, city="Oslo")])
    assert office.lookups == ["Oslo"]


def test_a_wrapped_file_tool_keeps_its_confinement(agent, tmp_path):
    mind, _ = agent([call("read_file", path="../a.txt"), "I can't read it."])
    result = mind.run_agent("Read ../a.txt", tools=list(map(logged, file_tools(tmp_path))))
    assert steps_of(result) == [("read_file", "denied")]


def test_what_was_not_meant_as_a_tool_is_refused(agent, tmp_path):
    mind, _ = agent()
    for given, cause in [
        (file_tools, r"file_tools\(...\) returns"),
        (command_tool, "makes tools"),
        (file_tools(tmp_path), "unpack it"),
        (functools.partial(file_tools(tmp_path)[0], path="a"), "must keep them all"),
        (logged(search_memory), "cannot be wrapped"),
    ]:
        with pytest.raises(InvalidInputError, match=cause):
            mind.run_agent("Hello", tools=[given])
    with pytest.raises(InvalidInputError, match='effect="read"'):
        tool("read")
    with pytest.raises(InvalidInputError, match="a tool already"):
        tool(logged(order_status), timeout=5)


def test_a_misspelt_policy_is_not_silent(agent, office, caplog):
    for entry in "Write", "writes", "destrutive", "raed":
        with pytest.raises(ConfigurationError, match=f"policy.veto.*{entry}"):
            agent(options={"policy": {"veto": [entry]}})
    mind, _ = agent([SEND, SENT], options={"policy": {"veto": ["Weather", "writer", "head", "feather"]}})
    with pytest.raises(InvalidInputError, match=r"sned_email.*send_email"):
        mind.run_agent("Email Bob", tools=office.tools, policy=Policy(require_approval=["sned_email"]))
    assert office.sent == []
    assert mind.run_agent("Email Bob", tools=office.tools, policy=Policy(veto=["send_sms"])).status == "completed"
    [warning] = [message for message in caplog.messages if "policy" in message]
    assert "'Weather'" in warning and "'weather'" in warning


def test_a_model_below_the_minimum_for_tools_runs_none(agent, office):
    def mind(*strong_script):
        weak, strong = ScriptedLLM(call("send_email", to="wrong")), ScriptedLLM(strong_script)
        models = {"weak": {"llm": weak, "tier": "balanced"}, "strong": {"llm": strong, "tier": "full"}}
        return agent(options={"llm": None, "models": models, "routing": {"minimum_tiers": {"tool_use": "full"}}})[0]

    forced = mind(SENT).run_agent("Email Bob", tools=office.tools, model="weak")
    assert (forced.status, office.sent) == ("blocked", [])
    first = mind(SEND)
    paused = first.run_agent("Email Bob", tools=office.tools, policy=Policy(require_approval=["write"]))
    assert [(e.from_model, e.to_model, e.reason) for e in paused.trace.escalations] == [
        ("weak", "strong", "below_minimum")
    ]
    first.approve(paused.approval.id)
    assert mind(SENT).resume_turn(paused.trace.id, tools=office.tools).status == "completed" and office.sent == ["bob"]


def test_a_status_fails_a_write_but_not_a_record_that_is_read(agent):
    for effect, name, given, status in [
        ("write", "refund", {"status": "declined"}, "failed"),
        ("write", "refund", Refund("FAILED"), "failed"),
        ("write", "refund", '{"success": false}', "failed"),
        ("write", "decline", {"status": "declined"}, "succeeded"),
        ("write", "mark", {"status": "rejected"}, "succeeded"),
        ("read", "payment", {"status": "failed"}, "succeeded"),
        ("read", "payment", {"id": 9, "status": "failed", "error": "card expired"}, "succeeded"),
        ("read", "payment", {"status": "error", "message": "no route"}, "failed"),
    ]:
        mind, _ = agent([call(name, note="rejected"), "I refunded order 9 in full."])
        one = tool(functools.partial(lambda given, note: given, given), name=name, effect=effect)
        result = mind.run_agent("Refund order 9" if name == "refund" else "Hello", tools=[one])
        assert steps_of(result) == [(name, status)] and (name != "refund" or result.status == "failed")


def test_json_is_an_answer_where_it_was_asked_for(agent, office):
    for reply in RECORD, f"```json\n{RECORD}\n```", f"[{RECORD}]", f"Here is one: {RECORD}":
        result = agent(reply)[0].run_agent("Give me a JSON example of a user record", tools=office.tools)
        assert (result.status, result.response) == ("completed", reply)
    for message, reply in [
        ("Who am I?", RECORD),
        ("Give me some JSON", '{"name": "weather", "arguments": {"city": "Oslo"}}'),
        ("Give me some JSON", '{"done": true}'),
    ]:
        assert agent(reply)[0].run_agent(message, tools=office.tools).status == "failed"


def test_answers_are_held_to_what_happened(agent):
    find, bob = call("find_customer", email="zed@example.com"), call("send_email", to="bob@example.com")
    replies = []
    mind, _ = agent(lambda _: replies.pop(0) if len(replies) > 1 else replies[0])
    cases = [
        ("Book lunch with Sam on Friday", ["Enjoy your lunch with Sam."], "not_done"),
        ("Reserve a spot for Friday", ["You're all set for Friday with Sam."], "not_done"),
        ("Where is order 7?", ["I checked, and order 7 was delivered yesterday."], "unbacked_claim"),
        ("Is 91 prime?", ["I checked, and it is 7 times 13."], None),
        ("Run the tests", [call("run_tests"), "I ran the tests and they all passed."], "contradicts_result"),
        ("Is Zed a customer?", [find, "No, there's no such customer."], None),
        ("Email Bob", [call("send_email", to="bad@@example"), bob, SENT], None),
        ("Email Bob", [call("send_email", to="bob@exmaple.com"), bob, SENT], None),
        ("Email Bob and my boss", [call("send_email", to="gone@example.com"), bob, "Sent."], "call_failed"),
    ]
    tools = [order_status, find_customer, run_tests, create_event, send_email]
    for number, (message, script, code) in enumerate(cases):
        replies[:] = script
        result = mind.run_agent(message, context=f"case{number}", tools=tools)
        codes = {verdict.code for verdict in result.trace.verdicts if not verdict.passed}
        assert (result.status == "completed") is (code is None) and (code is None or code in codes), script


def test_a_shown_memory_backs_a_lookup(agent):
    mind, _ = agent("I checked, and order 7 was delivered yesterday.")
    mind.remember("Order 7 is a lamp.")
    assert mind.run_agent("Where is order 7?", tools=[order_status]).status == "failed"
    mind.remember("Order 7 was delivered on Monday.")
    assert mind.run_agent("Where is order 7?", tools=[order_status]).status == "completed"


def test_a_loop_is_named_though_it_used_up_the_steps(agent):
    result = agent(call("order_status", number=7))[0].run_agent("Where is order 7?", tools=[order_status])
    assert "loop, repeating order_status (7)" in result.reason


def test_a_file_criterion_takes_a_workspace(agent, tmp_path):
    mind, _ = agent([call("write_file", path="a.txt", content="hi"), "I wrote a.txt."])
    criteria = [file_exists("a.txt", workspace=tmp_path), file_contains("a.txt", "hi", workspace=tmp_path)]
    assert mind.run_agent("Write hi to a.txt", tools=file_tools(tmp_path), criteria=criteria).trace.proof == 1
