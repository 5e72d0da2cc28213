"""The MCP tools at /mcp, with the SDK's client and the API's keys."""

import asyncio

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client


def converse(address, key, script, query="", **options):
    async def run():
        async with (
            httpx2.AsyncClient(headers={"Authorization": f"Bearer {key.secret}"}, trust_env=False) as http,
            Client(streamable_http_client(f"{address}/mcp{query}", http_client=http), **options) as client,
        ):
            return await script(client)

    return asyncio.run(run())


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("confined_by", ["key", "query"])
def test_the_tools_are_confined_as_the_key_is(address, db, mind, mode, confined_by):
    bobs = mind.remember("Bob keeps bees", context="users/bob")
    others = db.tenant("another").remember("They keep bees", context="users/ann")

    async def script(client):
        await client.call_tool("remember", {"content": "I keep bees"})
        found = (await client.call_tool("recall", {"query": "bees"})).structured_content["memories"]
        assert [memory["content"] for memory in found] == ["I keep bees"]
        assert (await client.call_tool("recall", {"query": "bees", "context": "users/bob"})).is_error
        for memory in (bobs, others):
            assert "there is no memory" in (await client.call_tool("forget", {"id": memory.id})).content[0].text

    if confined_by == "key":
        converse(address, mind.create_key(context="users/ann"), script, mode=mode)
    else:
        converse(address, mind.create_key(), script, "?within=users/ann", mode=mode)
    assert mind.contexts() == ["users/ann", "users/bob"]


def test_a_read_only_key_is_offered_no_tool_that_writes(address, mind):
    kept = mind.remember("I keep bees", context="users/ann")

    async def script(client):
        offered = {tool.name for tool in (await client.list_tools()).tools}
        assert offered == {"recall", "brief", "list_memories", "why", "goals"}
        assert "read-only" in (await client.call_tool("forget", {"id": kept.id})).content[0].text
        return await client.call_tool("brief", {"query": "bees", "context": "users/ann"})

    assert "I keep bees" in converse(address, mind.create_key(read_only=True), script).structured_content["text"]
