"""The built package, outside the checkout, with no setting but its home."""

import asyncio
import json
import os
import subprocess
import sys

import httpx2
import pytest
from mcp import Client, StdioServerParameters

from comind_pg import EmbeddedServer
from tests.support.inspecting import inspector
from tests.support.wheel import unpacked_wheel


def test_a_memory_from_mcp_reaches_the_command_and_the_inspector(tmp_path, request):
    installed = unpacked_wheel(tmp_path)
    request.addfinalizer(EmbeddedServer().stop)

    def python(*arguments):
        return subprocess.check_output([sys.executable, *arguments], cwd=installed, text=True)

    async def remember():
        arguments = ["-m", "comind_pg", "mcp", "--tenant", "acme"]
        server = StdioServerParameters(command=sys.executable, args=arguments, cwd=installed, env=dict(os.environ))
        async with Client(server, read_timeout_seconds=120) as client:
            return (await client.call_tool("remember", {"content": "I keep bees"})).structured_content["id"]

    assert python("-c", "import comind_pg; print(comind_pg.__file__)").startswith(str(installed))
    id = asyncio.run(remember())
    assert json.loads(python("-m", "comind_pg", "recall", "honey", "--tenant", "acme", "--json"))[0]["id"] == id
    with inspector("--tenant", "acme", cwd=installed) as address, httpx2.Client(trust_env=False) as http:
        assert "I keep bees" in http.get(address).text
        assert http.get(address.replace("/?", "/static/style.css?")).status_code == 200


@pytest.mark.parametrize(
    ("extra", "library", "use"),
    [
        ("mcp", "mcp", "main(['mcp'])"),
        ("server", "fastapi", "main(['serve'])"),
        ("inspector", "jinja2", "main(['inspect'])"),
        ("langgraph", "langgraph", "import comind_pg.integrations.langgraph"),
        ("openai-agents", "agents", "import comind_pg.integrations.openai_agents"),
        ("pydantic-ai", "pydantic_ai", "import comind_pg.integrations.pydantic_ai"),
    ],
)
def test_a_missing_extra_gives_the_install_command(extra, library, use):
    script = f"import sys; sys.modules[{library!r}] = None; from comind_pg.cli import main; {use}"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (1, "") and f"pip install 'comind-pg[{extra}]'" in run.stderr
