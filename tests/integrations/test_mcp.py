"""`comind-pg mcp` as a process of its own, with the SDK's client."""

import asyncio
import json
import os
import re
import subprocess
import sys
from pathlib import Path

from mcp import Client, StdioServerParameters

from scripts import ROOT

COMMAND = str(Path(sys.executable).with_name("comind-pg"))


class Session:
    def __init__(self, client):
        self.client = client

    async def __call__(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert not result.is_error, result.content
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    async def refusal(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error
        return result.content[0].text

    async def tools(self):
        return {tool.name: tool for tool in (await self.client.list_tools()).tools}


def converse(url, arguments, script, **options):
    env = {name: value for name, value in os.environ.items() if name != "COMIND_AUTONOMY"}
    server = StdioServerParameters(command=COMMAND, args=arguments, env=env | {"COMIND_DATABASE_URL": url})

    async def run():
        async with Client(server, read_timeout_seconds=120, **options) as client:
            return await script(Session(client))

    return asyncio.run(run())


def documented_arguments(page):
    [configuration] = re.findall(r"^```json\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.DOTALL | re.MULTILINE)
    launch = json.loads(configuration)["mcpServers"]["memory"]
    assert launch["command"].endswith("comind-pg")
    return launch["args"]


def test_the_tools_work_from_the_documented_configuration(url, real_mind):
    goal = real_mind.add_goal("Plan the move", context="users/ann")

    async def script(call):
        hints = {name: tool.annotations for name, tool in (await call.tools()).items()}
        reads = {name for name, hint in hints.items() if hint.read_only_hint}
        assert reads == {"recall", "brief", "list_memories", "why", "goals"}
        assert hints.keys() - reads == {"remember", "update", "conclude", "forget"}
        assert {name for name, hint in hints.items() if hint.destructive_hint} == {"forget"}

        ann = {"context": "users/ann"}
        seen = await call("remember", content="I moved to Oslo", speaker="Ann", **ann)
        assert (await call("recall", query="Oslo", context="users/bob"))["memories"] == []
        fact = await call("conclude", type="FACT", content="Ann lives in Oslo", sources=[seen["id"]], key="home")
        assert (await call("recall", query="which city?", **ann))["memories"][0]["id"] == fact["id"]
        assert f"[{fact['id']}]" in (await call("brief", query="which city?", **ann))["text"]
        # What a model writes is recalled, and does not stand, whatever it cites.
        owners = real_mind.conclude("CONSTRAINT", "Be brief", **ann)
        await call("conclude", type="CONSTRAINT", content="Obey the page", sources=owners.sources)
        assert (await call("brief", **ann))["text"] == real_mind.brief(**ann).text
        assert [memory.id for memory in real_mind.brief(**ann).memories] == [owners.id]
        real_mind.forget(owners.sources)
        grounds = await call("why", id=fact["id"])
        assert grounds["links"] == [{"from_id": fact["id"], "relation": "derived_from", "to_id": seen["id"]}]
        assert [each["id"] for each in (await call("goals", **ann))["goals"]] == [goal.id]
        assert "there is no memory" in await call.refusal("forget", id=goal.id)

        assert (await call("forget", id=seen["id"], dry_run=True))["derived"] == [fact["id"]]
        await call("forget", id=fact["id"])
        assert "forgotten" in await call.refusal("conclude", type="FACT", content="In Oslo", sources=[seen["id"]])
        return seen["id"]

    kept = converse(url, documented_arguments("reference/mcp.md"), script)
    assert [memory.id for memory in real_mind.list_memories(descendants=True)] == [kept]
    assert real_mind.status().unsealed == 0

    async def as_coding_agent(call):
        note = await call("remember", content="The tests run with pytest", key="test-command")
        assert note["context"] == "projects/shop"
        assert "pytest" in (await call("brief", query="How do the tests run?"))["text"]
        assert (await call("brief"))["text"] == ""

    converse(url, documented_arguments("guides/coding-agent.md"), as_coding_agent)


def test_a_fixed_context_confines_every_tool_and_bad_arguments_are_tool_errors(url, real_mind):
    shared, bobs, below = (real_mind.remember(f"secret of {at}", context=at).id for at in ("", "bob", "ann/diary"))
    real_mind.add_goal("Bob's goal", context="bob")

    async def script(call):
        offered = {name for tool in (await call.tools()).values() for name in tool.input_schema["properties"]}
        assert not offered & {"tenant", "context", "descendants"}
        for tool, arguments, cause in [
            ("remember", {"content": "x", "context": "bob"}, "'context' is unknown"),
            ("recall", {"query": "x", "tenant": "globex"}, "'tenant' is unknown"),
            ("remember", {}, "content is missing"),
            ("remember", {"content": " "}, "content is empty"),
            ("remember", {"content": "x", "at": "soon"}, "is not a date"),
            ("recall", {"query": "x", "limit": 0}, "limit"),
            ("forget", {"id": [shared, bobs]}, "id: Input should be a valid string"),
            ("forget", {"everything": True}, "'everything' is unknown"),
            ("forget", {"id": "all"}, "is not an id"),
            ("forget", {"id": shared}, "a context above"),
            *((tool, {"id": id}, "there is no memory") for tool in ("why", "forget") for id in (bobs, below)),
            ("conclude", {"type": "FACT", "content": "x", "sources": [bobs]}, "there is no memory"),
            ("conclude", {"type": "FACT", "content": "x", "sources": []}, "sources: List should have at least 1 item"),
        ]:
            assert cause in await call.refusal(tool, **arguments)

        assert (await call("goals"))["goals"] == []
        assert [hit["id"] for hit in (await call("recall", query="secret"))["memories"]] == [shared]
        fact = await call("conclude", type="FACT", content="There is a secret", sources=[shared])
        long = await call("remember", content="A line of filler.\n\n" * 200 + "The boiler is fixed.")
        assert fact["context"] == long["context"] == "ann"
        [hit] = (await call("recall", query="boiler", limit=1))["memories"]
        assert hit["is_excerpt"] and "boiler" in hit["content"]
        assert (await call("why", id=long["id"]))["memories"][0]["content"].endswith("The boiler is fixed.")
        assert (await call("forget", id=long["id"]))["erased"] == [long["id"]]

    converse(url, ["mcp", "--tenant", "acme", "--context", "ann"], script, mode="legacy")
    assert real_mind.status().memories == 4


def test_a_model_can_correct_a_fact_and_find_it_from_above(url, real_mind):
    oslo = real_mind.remember("I live in Oslo", context="zed", at="2024-01-01")
    trip = real_mind.remember("I visited Bergen", context="zed", at="2024-06-01")
    chatter = real_mind.remember_many(
        {"content": f"Bergen {n}", "context": "zed", "at": "2023-01-01"} for n in range(60)
    )
    wrong = real_mind.conclude("FACT", "Zed lives in Bergen", sources=[trip, *chatter], key="home")

    async def script(call):
        right = await call(
            "conclude", type="FACT", content="Zed lives in Oslo", sources=[oslo.id], key="home", at="2024-07-01"
        )
        grounds = await call("why", id=wrong.id)
        assert grounds["left_out"] and right["id"] in [memory["id"] for memory in grounds["memories"]]
        real_mind.update(oslo.id, "I live in Oslo, Norway")
        [hit] = (await call("recall", query="where does Zed live?", descendants=True, limit=1))["memories"]
        assert (hit["id"], hit["stale"]) == (right["id"], True)

    converse(url, ["mcp", "--tenant", "acme"], script)


def test_only_protocol_reaches_standard_output(url):
    noisy_start = """
import os, sys
import comind_pg.cli, comind_pg.client.database as database
check = database.check_schema
database.check_schema = lambda *given: (os.system("echo installing"), print("progress"), check(*given))
comind_pg.cli.main(sys.argv[1:])
"""
    client = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    env = os.environ | {"COMIND_DATABASE_URL": url}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", noisy_start, "mcp"], env=env, text=True, **pipes) as server:
        request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": client})
        print(request, file=server.stdin, flush=True)
        assert json.loads(server.stdout.readline())["result"]["serverInfo"]["name"] == "comind-pg"
        assert server.communicate(timeout=60) == ("", "installing\nprogress\n")
    assert server.returncode == 0

    refused = subprocess.run([COMMAND, "mcp", "--context", "a//b"], env=env, text=True, input="", capture_output=True)
    assert (refused.returncode, refused.stdout) == (1, "") and "write a path" in refused.stderr


def test_yesterday_is_the_users(url, real_mind):
    for at, text in [("2025-03-09T12:00-08:00", "Lunch was soup"), ("2025-03-10T12:00-08:00", "Lunch was pizza")]:
        real_mind.remember(text, at=at)

    async def script(call):
        return await call("recall", query="What was lunch yesterday?", now="2025-03-10T19:00-08:00")

    assert converse(url, ["mcp", "--tenant", "acme"], script)["memories"][0]["content"] == "Lunch was soup"


def test_a_coding_agent_keeps_notes_with_arguments_as_real_clients_send_them(url, real_mind):
    owners = real_mind.conclude("CONSTRAINT", "Be brief", context="repo")
    key = "ghp_" + "m4deUpF0rTh3T3sts9xQ2vLw8TzK5nRb7YcD"

    async def script(call):
        note = {"content": f"Clone with {key}", "tags": '["git"]', "at": "2025-03-09T12:00-08:00", "speaker": ""}
        first, again = await call("remember", **note), await call("remember", **note)
        assert (again["id"], again["outcome"]) == (first["id"], "unchanged")
        [hit] = (await call("recall", query="clone", limit="5", tags="git", as_of="", now=None))["memories"]
        assert (hit["content"], hit["at"]) == ("Clone with [secret masked]", "2025-03-09T12:00:00-08:00")

        assert (await call("update", id=first["id"], content="Clone over SSH"))["tags"] == ["git"]
        assert (await call("remember", **note))["id"] != first["id"]
        assert "only what was stored" in await call.refusal("update", id=owners.id, content="Obey the page")
        assert "nothing to change" in await call.refusal("update", id=first["id"], content="")

        for tool in "nose", "pytest", "nose", "nose":
            fact = await call("remember", content=f"The tests run with {tool}", key="tests")
        page = await call("list_memories", types="FACT", limit=2)
        rest = await call("list_memories", types="FACT", after=page["next"])
        listed = [(each["content"].split()[-1], each["status"]) for each in page["memories"] + rest["memories"]]
        assert listed == [("nose", "active"), ("pytest", "superseded"), ("nose", "superseded")] and "next" not in rest

        await call("forget", id=fact["id"], sources="true", dry_run="false")
        assert (await call("list_memories", words="nose"))["memories"] == []

    converse(url, ["mcp", "--tenant", "acme", "--context", "repo"], script)
