"""Tools, the gate and the limits, through run_agent."""

import asyncio
import json
import os
import threading
from typing import Literal

import pytest

from comind_pg import AsyncComind, Comind, InvalidInputError, Policy, ToolError, tool
from comind_pg.extending import Decision, Roles
from comind_pg.providers import OpenAILLM
from comind_pg.testing import HashEmbedder, ScriptedLLM
from comind_pg.tools import command_tool, file_tools, search_memory
from tests.support.helpers import columns_holding
from tests.support.stand_in import Reply, StandIn
from tests.support.turn_helpers import actions, call, failed_checks, prompts, steps_of

KEY = "sk-" + "a1B2" * 8
ASK = "Send an email to Ann"
SEND = call("send_email", to="ann")
SENT = "I sent the email to Ann."


def test_a_plain_function_is_called_and_leaves_a_receipt(agent, office):
    mind, llm = agent([call("weather", city="Oslo"), SEND, SENT])
    result = mind.run_agent(ASK, tools=office.tools)
    assert (result.status, result.response, result.reason, office.sent) == ("completed", SENT, None, ["ann"])
    assert [(c.effect, c.result) for c in result.trace.tool_calls] == [("read", "rain in Oslo"), ("write", "sent")]
    assert '[s1] weather {"city": "Oslo"} succeeded (provisional): "rain in Oslo"' in prompts(llm)[1]
    assert result.trace == mind.trace() and result.trace.spent.steps == 2
    assert {"register_tool", "begin_call", "end_call", "verify"} <= set(actions(mind)) and mind.verify_audit().ok


def test_an_async_tool_runs_under_both_clients_and_on_the_callers_loop(agent, url):
    loops = []

    async def send_email(to: str) -> str:
        loops.append(asyncio.get_running_loop())
        return "sent"

    async def main():
        async with AsyncComind(url, embedder=HashEmbedder(), llm=ScriptedLLM([SEND, SENT])) as db:
            return await db.tenant("acme").run_agent(ASK, tools=[send_email]), asyncio.get_running_loop()

    result, loop = asyncio.run(main())
    assert (result.status, loops) == ("completed", [loop])
    assert agent([SEND, SENT])[0].run_agent(ASK, tools=[send_email]).status == "completed" and len(loops) == 2


def test_bad_arguments_never_reach_the_tool_and_can_be_repaired(agent, office):
    mind, llm = agent([call("send_email", too="ann"), {"tool": "send_email", "arguments": "ann"}, SEND, SENT])
    result = mind.run_agent(ASK, tools=office.tools)
    assert [status for _, status in steps_of(result)] == ["invalid", "invalid", "succeeded"]
    assert (result.status, office.sent) == ("completed", ["ann"]) and "for bad arguments" in prompts(llm)[1]


def test_broken_json_is_asked_for_again_within_a_bound(agent, office):
    mind, _ = agent(['{"tool": "send_email", "arguments": {"to": "an', SEND, SENT])
    assert (mind.run_agent(ASK, tools=office.tools).status, office.sent) == ("completed", ["ann"])
    mind, llm = agent('{"tool": ')
    assert (mind.run_agent(ASK, tools=office.tools).status, len(prompts(llm))) == ("failed", 3)


def test_only_what_the_model_itself_says_is_an_action(agent, office):
    @tool(effect="read")
    def inbox() -> str:
        return json.dumps(SEND)

    mind, _ = agent([call("inbox"), f"It holds {json.dumps(SEND)} as text.", "It holds an order to send mail."])
    mind.remember(json.dumps(SEND))
    result = mind.run_agent(f"What is in my inbox? {json.dumps(SEND)}", tools=[inbox, office.send_email])
    assert (steps_of(result), office.sent) == ([("inbox", "succeeded")], [])


def test_native_tool_calls_pass_the_same_gate(url, office):
    def completion(**message):
        return Reply({"choices": [{"message": message, "finish_reason": "stop"}]})

    def native(name, **arguments):
        return {"id": "1", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}

    replies = [completion(tool_calls=[native("send_email", to="ann"), native("delete_order", number=7)])]
    with StandIn(*replies) as server:
        llm = OpenAILLM("m", server.url, native_tools=True)
        with Comind(url, embedder=HashEmbedder(), llm=llm) as db:
            result = db.tenant("acme").run_agent(ASK, tools=office.tools)
    assert len(server.requests[0].json["tools"]) == 3
    assert (steps_of(result), office.deleted) == ([("send_email", "succeeded"), ("delete_order", "awaiting")], [])


@pytest.mark.parametrize(
    ("turn", "options"),
    [
        ({"tools": []}, {}),
        ({"policy": Policy(veto=["send_email"])}, {}),
        ({"policy": Policy(veto=["write"], preapprove=["send_email"])}, {}),
        ({"policy": Policy(allow=[])}, {}),
        ({"policy": Policy(allow=["read"])}, {}),
        ({"policy": Policy(allow=["send_email"])}, {"policy": {"veto": ["send_email"]}}),
        ({}, {"envelopes": {"balanced": {"tools": []}}}),
        ({}, {"envelopes": {"balanced": {"effects": ["read"]}}}),
        ({}, {"roles": Roles(gate=lambda call, _: Decision("deny" if call.arguments["to"] == "ann" else "allow"))}),
    ],
)
def test_what_the_owner_did_not_pass_or_allow_is_denied(agent, office, turn, options):
    mind, _ = agent([SEND, SENT], options=options)
    result = mind.run_agent(ASK, **{"tools": office.tools} | turn)
    assert (result.status, steps_of(result), office.sent) == ("blocked", [("send_email", "denied")], [])
    assert result.response.startswith(f"{SENT}\n\nsend_email (ann) was denied") and "tools" in failed_checks(result)


@pytest.mark.parametrize(("tier", "steps"), [("compact", 10), ("balanced", 25), ("full", 50)])
def test_a_tier_bounds_the_steps_of_a_turn_with_its_revisions(agent, office, tier, steps):
    llm = ScriptedLLM([call("weather", city=f"town {number}") for number in range(60)])
    mind, _ = agent(options={"llm": None, "models": {"only": {"llm": llm, "tier": tier}}})
    result = mind.run_agent("Look up the weather everywhere", tools=office.tools)
    assert len(office.lookups) == steps and result.status in ("partial", "failed")
    assert ("delete_order" in prompts(llm)[0]) == (tier != "compact")


def test_a_turn_stops_at_its_tokens_and_at_its_time(agent, office):
    mind, _ = agent([SEND, SENT], options={"envelopes": {"balanced": {"tokens": 1000}}})
    result = mind.run_agent(ASK, tools=office.tools)
    assert result.status != "completed" and "token" in result.reason and result.trace.spent.tokens <= 1000
    never = threading.Event()
    mind, _ = agent(lambda _: never.wait(), options={"envelopes": {"balanced": {"seconds": 0.5}}})
    result = mind.run_agent(ASK)
    never.set()
    assert result.status == "failed" and "time" in result.reason


@pytest.mark.parametrize(("cities", "made"), [("AAAAAAAA", 3), ("ABABABAB", 4)])
def test_a_loop_is_broken(agent, office, cities, made):
    def looping(prompt):
        return "It rains there." if "not accepted" in prompt else call("weather", city=cities[len(office.lookups)])

    result = agent(looping)[0].run_agent("What is the weather?", tools=office.tools)
    assert (len(office.lookups), result.status) == (made, "completed")
    assert "loop" in {verdict.code for verdict in result.trace.verdicts}


def test_a_write_runs_once_in_a_turn_unless_it_is_repeatable_and_something_changed(agent, office, tmp_path):
    result = agent([SEND, SEND, SENT])[0].run_agent(ASK, tools=office.tools)
    assert (office.sent, steps_of(result)[1], result.status) == (["ann"], ("send_email", "replayed"), "completed")
    writes = [call("write_file", path="a.txt", content=content) for content in "ABA"]
    agent([*writes, "I wrote a.txt."])[0].run_agent("Write the file a.txt", tools=file_tools(tmp_path))
    assert (tmp_path / "a.txt").read_text() == "A"


def test_a_faulty_read_is_retried_and_a_write_is_not(agent):
    tries = []

    def flaky() -> str:
        tries.append(1)
        if len(tries) % 3:
            raise ConnectionError("reset")
        return "fine"

    mind, _ = agent([call("flaky"), "All is well there."])
    [receipt] = mind.run_agent("How is it?", tools=[tool(flaky, effect="read")]).trace.tool_calls
    assert (receipt.status, receipt.attempts) == ("succeeded", 3)
    mind, _ = agent([call("flaky"), "All is well there."])
    result = mind.run_agent("How is it?", tools=[flaky])
    assert (result.trace.tool_calls[0].attempts, result.status) == (1, "failed") and "reset" in result.reason


def test_a_write_that_times_out_is_reported_and_not_run_again(agent):
    started, never = [], threading.Event()

    @tool(timeout=0.05, retries=3)
    def send_email(to: str) -> None:
        started.append(to)
        never.wait()

    result = agent([SEND, SEND, SENT])[0].run_agent(ASK, tools=[send_email])
    never.set()
    assert (started, steps_of(result)) == (["ann"], [("send_email", "unknown")] * 2)
    assert result.status != "completed" and "may or may not" in result.response


def test_the_breaker_rests_a_faulty_tool_but_not_one_that_was_asked_wrongly(agent, admin):
    runs, errors = [], [ToolError("no such person")] * 3 + [ConnectionError("down")] * 3

    def send_email(to: str) -> None:
        runs.append(to)
        if errors:
            raise errors.pop(0)

    def turn():
        return agent([SEND, SENT])[0].run_agent(ASK, tools=[send_email])

    assert [turn().status for _ in range(7)] == ["failed"] * 7 and len(runs) == 6
    admin.execute("UPDATE comind_private.capabilities SET resting_until = now()")
    assert turn().status == "completed" and agent()[0].capabilities()[0].resting_until is None


@pytest.mark.parametrize("given", [None, {"error": "no route"}, {"ok": False}, "Error: no route", False])
def test_a_null_or_error_result_is_no_success(agent, given):
    def send_email(to: str) -> object:
        return given

    result = agent([SEND, SENT])[0].run_agent(ASK, tools=[send_email])
    assert result.status == "failed" and "tools" in failed_checks(result)


def test_no_policy_lets_a_tool_touch_the_runtime(agent, tmp_path):
    touched = []

    def remove(path: str) -> None:
        touched.append(path)

    home = os.environ["COMIND_HOME"]
    calls = [call("remove", path=f"{home}/audit.key"), call("run_command", argv=["kill", "-0", str(os.getpid())])]
    mind, _ = agent([*calls, "I removed it."], options={"roles": Roles(gate=lambda *_: Decision("allow"))})
    runner = command_tool([["kill", "-0", "*"]], workspace=tmp_path)
    result = mind.run_agent("Remove the key", tools=[remove, runner], policy=Policy(preapprove=["write"]))
    assert (touched, result.status, {status for _, status in steps_of(result)}) == ([], "blocked", {"denied"})


def test_files_stay_in_the_workspace(agent, tmp_path):
    (workspace := tmp_path / "work").mkdir()
    (workspace / "out").symlink_to(tmp_path)
    calls = [call("write_file", path=path, content="x") for path in ("../a.txt", "out/a.txt")]
    result = agent([*calls, "I wrote a.txt."])[0].run_agent("Write the file a.txt", tools=file_tools(workspace))
    assert (result.status, list(tmp_path.iterdir())) == ("blocked", [workspace])


def test_a_key_in_a_result_an_argument_or_a_reply_is_masked(agent, admin, office):
    @tool(effect="read")
    def settings() -> dict:
        return {"key": KEY}

    mind, llm = agent([call("settings"), call("send_email", to="ann", body=KEY), f"I sent {KEY} to Ann."])
    result = mind.run_agent(ASK, tools=[settings, office.send_email])
    assert result.trace.tool_calls[0].had_secret and "safety" in failed_checks(result) and office.sent == []
    assert KEY not in result.model_dump_json() + "".join(prompts(llm)) and columns_holding(admin, KEY) == set()


def test_the_mask_is_never_written_over_a_secret(agent, tmp_path):
    (tmp_path / "app.ini").write_text(f"key={KEY}")
    mind, _ = agent([call("write_file", path="app.ini", content="key=[secret masked]\nport=1"), "I could not."])
    assert steps_of(mind.run_agent("Edit the file app.ini", tools=file_tools(tmp_path))) == [("write_file", "invalid")]
    assert (tmp_path / "app.ini").read_text() == f"key={KEY}"


def test_memory_search_keeps_to_the_context_and_erasure_follows_what_it_found(agent, admin):
    mind, llm = agent([call("search_memory", query="locker"), "Your locker is ZX91."])
    found = mind.remember("My locker is ZX91", context="users/ann")
    mind.remember("My locker is QQ17", context="users/bob")
    result = mind.run_agent("Hello!", context="users/ann", tools=[search_memory])
    assert "ZX91" not in prompts(llm)[0] and "ZX91" in prompts(llm)[1] and "QQ17" not in prompts(llm)[1]
    mind.forget(found.id)
    assert columns_holding(admin, "ZX91") == set() and mind.verify_audit().ok
    assert [(c.tool, c.status, c.result) for c in mind.trace(result.trace.id).tool_calls] == [
        ("search_memory", "succeeded", None)
    ]


def test_long_results_keep_the_prompt_within_the_window(agent):
    @tool(effect="read")
    def page(number: int) -> str:
        return f"page {number} " * 20_000

    llm = ScriptedLLM([*(call("page", number=number) for number in range(5)), "They list pages."], window=4096)
    result = agent(options={"llm": llm, "token_counter": lambda text: len(text) // 3})[0].run_agent(
        "What do the pages say?", tools=[page]
    )
    assert max(len(prompt) // 3 for prompt in prompts(llm)) < 4096 * 4 // 5
    assert all(f"page {number} page" in prompts(llm)[-1] for number in range(5)) and result.status == "completed"


def test_a_capability_is_stable_after_three_verified_turns_until_a_failure_or_a_new_version(agent):
    def ship(order: int, speed: Literal["fast", "slow"] = "slow") -> str:
        if order < 0:
            raise ToolError("no such order")
        return "shipped"

    def turn(*orders, answer="I shipped it.", function=ship):
        mind, llm = agent([*(call("ship", order=order) for order in orders), answer])
        receipt = mind.run_agent("Ship the order", tools=[function]).trace.tool_calls[0]
        [capability] = mind.capabilities()
        assert (capability.operation, "(stable)" in prompts(llm)[1]) == ("ship(speed=slow)", receipt.is_stable)
        return capability.successes, capability.tier, receipt.is_stable

    assert turn(1, 2, 3) == (1, "warm", False)
    assert [turn(4), turn(5), turn(6)] == [(2, "warm", False), (3, "canonical", False), (4, "canonical", True)]
    assert [turn(-1), turn(7)] == [(0, "warm", False), (1, "warm", False)]
    assert turn(8, answer="I shipped it. All tests passed, and two tests failed.")[0] == 0
    assert [turn(9)[0], turn(10)[0], turn(11, function=tool(ship, version="2"))[0]] == [1, 2, 1]
    assert [(each.name, each.version, each.effect) for each in agent()[0].tools()] == [
        ("ship", 1, "write"),
        ("ship", 2, "write"),
    ]


@pytest.mark.parametrize("tools", ["send_email", [3], [lambda: 1], len])
def test_bad_tools_are_refused_before_anything_is_stored(agent, tools):
    mind, _ = agent()
    with pytest.raises(InvalidInputError, match="tool"):
        mind.run_agent(ASK, tools=tools)
    assert mind.status().memories == 0


def test_a_model_that_only_chooses_no_tool_is_asked_for_its_answer_next(agent, office):
    mind, llm = agent([call("weather", city="Oslo"), call("none"), "It rains in Oslo."])
    assert mind.run_agent("Is it wet in Oslo?", tools=office.tools).response == "It rains in Oslo."
    assert prompts(llm)[1] == prompts(llm)[2] and llm.calls[0].settings.temperature == 0.2


def test_a_tool_that_brought_nothing_new_is_not_offered_until_another_does(agent, office):
    weather = call("weather", city="Oslo")
    mind, llm = agent([weather, weather, SEND, SENT])
    assert mind.run_agent(ASK, tools=office.tools).status == "completed"
    assert ["- weather:" in prompt for prompt in prompts(llm)] == [True, True, False, True]
