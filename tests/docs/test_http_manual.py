"""The manual's HTTP and TypeScript examples, on the built package outside the checkout, after an import."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from comind_pg import AsyncComind, EmbeddedServer
from comind_pg.server import create_app
from comind_pg.testing import ScriptedLLM
from scripts import ROOT
from scripts.examples import BLOCK
from tests.support.serving import served
from tests.support.wheel import unpacked_wheel

REFERENCE = (ROOT / "docs/reference/http.md").read_text()
TYPESCRIPT_GUIDE = (ROOT / "docs/guides/typescript.md").read_text()
SAID = {
    "author": {"role": "user"},
    "create_time": 1715938200,
    "content": {"content_type": "text", "parts": ["I live by the harbour"]},
}
CHATGPT = [{"id": "c1", "title": "Bread", "current_node": "n", "mapping": {"n": {"parent": None, "message": SAID}}}]


def blocks_of(page, language):
    return "".join(code for _, written_in, code in BLOCK.findall(page) if written_in == language)


@pytest.fixture
def variables(tmp_path, request):
    """The environment of a shell that has the built package, and an embedded database of its own."""
    request.addfinalizer(EmbeddedServer().stop)
    return os.environ | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTHONPATH": str(unpacked_wheel(tmp_path)),
        "NO_PROXY": "127.0.0.1",
        "npm_config_audit": "false",
        "npm_config_fund": "false",
    }


def output_of(commands, folder, variables):
    """Runs commands that start a server, on a free port, and then stops that server."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    script = f"""
        trap 'kill $(jobs -p); wait' EXIT
        python -c 'import comind_pg; print(comind_pg.__file__)'
        {commands.replace("8700", str(port))}
    """
    run = subprocess.run(["bash", "-euc", script], cwd=folder, env=variables, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert run.stdout.startswith(variables["PYTHONPATH"])
    return run.stdout


def test_the_manual_lists_every_route(url):
    paths = create_app(AsyncComind(url, embedder="none")).openapi()["paths"]
    routes = {f"{method.upper()} {path}" for path, operations in paths.items() for method in operations}
    assert set(re.findall(r"^\| `(\w+ /\S+)` \|", REFERENCE, re.MULTILINE)) == routes


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not on the PATH")
def test_a_message_reaches_a_brief_with_curl(variables, tmp_path):
    printed = output_of(blocks_of(REFERENCE, "sh"), tmp_path, variables)
    assert "I keep bees." in printed.partition('"text":')[2], printed


def test_the_typescript_guide_quotes_the_example_that_is_run():
    quoted = set(blocks_of(TYPESCRIPT_GUIDE, "ts").splitlines())
    example = (ROOT / "docs/examples/typescript/example.ts").read_text()
    assert quoted == {line for line in example.splitlines() if not line.startswith("//")}


@pytest.mark.skipif(not (shutil.which("npm") and shutil.which("curl")), reason="npm or curl is not on the PATH")
def test_an_imported_chat_reaches_a_brief_in_typescript(url, mind, variables, tmp_path):
    work = tmp_path / "work"
    example = work / "docs/examples/typescript"
    shutil.copytree(ROOT / "docs/examples/typescript", example, ignore=shutil.ignore_patterns("node_modules"))
    (work / "conversations.json").write_text(json.dumps(CHATGPT))
    import_chat = "comind-pg import conversations.json --tenant acme --context users/ann\n"
    printed = output_of(import_chat + blocks_of(TYPESCRIPT_GUIDE, "sh"), work, variables)
    from_typescript = printed.split("node build/example.js")[-1]
    assert all(
        text in from_typescript
        for text in ("I moved to Oslo", "I live by the harbour", "No turn: this needs a language")
    )

    with served(url, llm=ScriptedLLM("You live in Oslo.")) as address:
        variables |= {"COMIND_URL": address, "COMIND_KEY": mind.create_key().secret}
        printed = subprocess.check_output(["node", "build/example.js"], cwd=example, env=variables, text=True)
    assert printed.endswith("Answer: You live in Oslo.\n")
