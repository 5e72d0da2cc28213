"""The tools of real MCP servers, in this process, over stdio and over HTTP on loopback."""

import asyncio
import os
import socket
import sys
import threading
from contextlib import contextmanager

import pytest
import uvicorn

from comind_pg import AsyncComind, InvalidInputError, ToolServerError
from comind_pg.testing import HashEmbedder, ScriptedLLM
from comind_pg.tools import mcp_tools
from tests.support.stand_in import HANG, Reply, StandIn
from tests.support.turn_helpers import call, steps_of
from tests.tools import mcp_server
from tests.tools.mcp_server import Shop

COMMAND = [sys.executable, mcp_server.__file__]


def receipts(agent, tools, *calls):
    mind, _ = agent([*calls, "That is all."])
    return mind.run_agent("Look after order 7", tools=tools).trace.tool_calls


def has_ended(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    return False


@contextmanager
def served(shop, headers_seen):
    inner = shop.server.streamable_http_app()

    async def app(scope, receive, send):
        if scope["type"] == "http":
            headers_seen.append(dict(scope["headers"]))
        await inner(scope, receive, send)

    server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listening:
        thread = threading.Thread(target=server.run, args=([listening],))
        thread.start()

        def stop():
            server.should_exit = True
            thread.join()

        try:
            yield f"http://127.0.0.1:{listening.getsockname()[1]}/mcp", stop
        finally:
            stop()


def test_every_page_is_listed_with_effects_and_usable_names(caplog):
    with mcp_tools(Shop().server) as tools:
        effects = {tool.name: tool.effect for tool in tools}
    assert list(effects.items())[:5] == [
        ("orders_status", "read"),
        ("add_note", "write"),
        ("cancel_order", "destructive"),
        ("purge", "destructive"),
        ("read_tool", "read"),
    ]
    assert (tools[0].description, tools[0].parameters) == ("The tool orders.status.", mcp_server.ORDER)
    assert (tools[5].name[:4], tools[6].name, len(tools[7].name)) == ("a_b_", "a_b", 64)
    assert len(effects) == len(mcp_server.TOOLS) - 1 and "left out: tool 'broken'" in caplog.text


def test_the_owner_sets_a_prefix_and_overrides_effects():
    with mcp_tools(Shop().server, prefix="shop_", effects={"orders.status": "destructive", "purge": "write"}) as tools:
        effects = {tool.name: tool.effect for tool in tools}
    assert [effects[f"shop_{name}"] for name in ("orders_status", "purge", "read")] == ["destructive", "write", "read"]
    with pytest.raises(InvalidInputError, match=r"'prge'.*purge"), mcp_tools(Shop().server, effects={"prge": "read"}):
        pass
    assert "comind-mcp" not in [thread.name for thread in threading.enumerate()]


def test_a_turn_calls_a_tool_by_the_servers_own_name(agent):
    shop = Shop()
    mind, _ = agent([call("orders_status", number="x"), call("orders_status", number="7"), "Order 7 has shipped."])
    with mcp_tools(shop.server) as tools:
        result = mind.run_agent("Where is order 7?", tools=tools)
    assert steps_of(result) == [("orders_status", "invalid"), ("orders_status", "succeeded")]
    assert (result.status, result.trace.tool_calls[1].result) == ("completed", "shipped")
    assert shop.calls == [("orders.status", {"number": 7})]
    with pytest.raises(ToolServerError, match="has ended"):
        asyncio.run(tools[0](number=7))


def test_results_and_errors_reach_the_receipt(agent):
    shop = Shop()
    with mcp_tools(shop.server) as tools:
        good = receipts(agent, tools, call("chart"), call("totals"), call("summary"))
        bad = receipts(agent, tools, call("orders_status", number=8), call("refuse"))
    shown = ["Sales\n[image, not shown: image/png]", '{"sum": 3}', 'One row.\n{"rows": [1]}']
    assert [one.result for one in good] == shown
    assert [(one.status, one.problem) for one in bad] == [("failed", "No such order."), ("failed", "Not on Sundays.")]
    assert len(shop.calls) == 5


def test_a_tool_without_annotations_waits_for_approval_across_connections(agent):
    shop = Shop()
    mind, _ = agent([call("cancel_order", number=7), "I cancelled order 7."])
    with mcp_tools(shop.server) as tools:
        paused = mind.run_agent("Cancel order 7", tools=tools)
    assert (paused.status, shop.calls) == ("blocked", [])
    mind.approve(paused.approval.id)
    with mcp_tools(shop.server) as tools:
        assert mind.resume_turn(paused.trace.id, tools=tools).status == "completed"
    assert shop.calls == [("cancel_order", {"number": 7})]


def test_an_async_turn_uses_a_child_process_that_ends_with_the_block(url, monkeypatch):
    monkeypatch.setenv("NOT_FOR_THE_SHOP", "private")

    async def scenario():
        llm = ScriptedLLM([call("whoami"), "That is the shop."])
        async with (
            AsyncComind(url, embedder=HashEmbedder(), llm=llm) as db,
            mcp_tools(COMMAND, env={"SHOP": "open"}) as tools,
        ):
            result = await db.tenant("acme").run_agent("Look up the shop", tools=tools)
            pid, *environment = result.trace.tool_calls[0].result.split()
            assert environment == ["open", "None"] and not has_ended(int(pid))
        return int(pid)

    assert has_ended(asyncio.run(scenario()))


def test_a_child_process_is_told_of_a_timeout_and_its_death_leaves_a_write_unknown(agent):
    with mcp_tools(COMMAND, timeout=1) as tools:
        assert receipts(agent, tools, call("hang"))[0].status == "unknown"
        assert receipts(agent, tools, call("add_note", number=7))[0].result == "done, after a cancellation"
        crashed, later = receipts(agent, tools, call("crash"), call("add_note", number=7))
    assert crashed.status == "unknown" and "lost before it answered" in crashed.problem
    assert later.status == "failed" and "was not sent" in later.problem


def test_http_sends_headers_cancels_on_a_timeout_and_reports_a_server_that_has_gone(agent):
    shop, seen = Shop(), []
    with served(shop, seen) as (address, stop), mcp_tools(address, headers={"X-Team": "red"}, timeout=1) as tools:
        found, hung = receipts(agent, tools, call("orders_status", number=7), call("hang"))
        assert (found.result, hung.status) == ("shipped", "unknown") and shop.was_cancelled.wait(10)
        stop()
        [gone] = receipts(agent, tools, call("add_note", number=7))
    assert gone.status == "failed" and "cannot be reached" in gone.problem
    assert {headers[b"x-team"] for headers in seen} == {b"red"}


def test_a_timeout_cancels_the_request(agent):
    shop = Shop()
    with mcp_tools(shop.server, timeout=0.2) as tools:
        assert receipts(agent, tools, call("hang"))[0].status == "unknown" and shop.was_cancelled.wait(10)


def test_a_command_that_is_no_server_is_named(tmp_path):
    for command, words in ((tmp_path / "missing", "FileNotFoundError"), ([sys.executable, "-c", "pass"], "python")):
        with pytest.raises(ToolServerError, match=f"could not connect.*{words}"), mcp_tools(command):
            pass


def test_a_silent_command_is_ended(tmp_path):
    script = f"import os, sys; open({str(tmp_path / 'pid')!r}, 'w').write(str(os.getpid())); sys.stdin.read()"
    silent = mcp_tools([sys.executable, "-c", script], connect_timeout=0.3)
    with pytest.raises(ToolServerError, match=r"within 0\.3 seconds"), silent:
        pass
    assert has_ended(int((tmp_path / "pid").read_text()))


@pytest.mark.parametrize(("reply", "words"), [(Reply(status=401), "401"), (HANG, "(within|Timeout)")])
def test_an_http_server_that_refuses_or_hangs_is_named_without_its_path(reply, words):
    with StandIn(reply) as server:
        connection = mcp_tools(f"{server.url}/private-path", connect_timeout=0.5)
        with pytest.raises(ToolServerError, match=rf"127\.0\.0\.1.*{words}") as raised, connection:
            pass
    assert "private-path" not in str(raised.value)


@pytest.mark.parametrize(
    ("server", "options", "words"),
    [
        ("", {}, "a command must be"),
        (["shop", 7], {}, "a command must be"),
        ("http://", {}, "must have a host"),
        ("shop", {"headers": {"A": "b"}}, "only for a URL"),
        ("http://127.0.0.1", {"headers": {"A": "b\n"}}, "one line"),
        ("http://127.0.0.1", {"env": {}}, "only for a command"),
        ("shop", {"prefix": "a.b"}, "prefix"),
        ("shop", {"effects": {"a": "reads"}}, "read, write, destructive"),
        ("shop", {"timeout": 0}, "positive"),
    ],
)
def test_a_wrong_argument_is_refused_before_connecting(server, options, words):
    with pytest.raises(InvalidInputError, match=words):
        mcp_tools(server, **options)
