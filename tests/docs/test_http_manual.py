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

PAGE = (ROOT / "docs/reference/http.md").read_text()
SAID = {
    "author": {"role": "user"},
    "create_time": 1715938200,
    "content": {"content_type": "text", "parts": ["I live by the harbour"]},
}
CHATGPT = [{"id": "c1", "title": "Bread", "current_node": "n", "mapping": {"n": {"parent": None, "message": SAID}}}]


def test_the_manual_lists_every_route(url):
    paths = create_app(AsyncComind(url, embedder="none")).openapi()["paths"]
    routes = {f"{method.upper()} {path}" for path, operations in paths.items() for method in operations}
    assert set(re.findall(r"^\| `(\w+ /\S+)` \|", PAGE, re.MULTILINE)) == routes


@pytest.mark.skipif(not (shutil.which("npm") and shutil.which("curl")), reason="npm or curl is not on the PATH")
def test_an_imported_chat_reaches_a_brief_in_typescript(url, mind, tmp_path, request):
    request.addfinalizer(EmbeddedServer().stop)
    work = tmp_path / "work"
    example = work / "docs/examples/typescript"
    shutil.copytree(ROOT / "docs/examples/typescript", example, ignore=shutil.ignore_patterns("node_modules"))
    (work / "conversations.json").write_text(json.dumps(CHATGPT))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    examples = "".join(code for _, language, code in BLOCK.findall(PAGE) if language == "sh")
    script = f"""
        trap 'kill $(jobs -p); wait' EXIT
        python -c 'import comind_pg; print(comind_pg.__file__)'
        comind-pg import conversations.json --tenant acme --context users/ann
        {examples.replace("8700", str(port))}
    """
    variables = os.environ | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTHONPATH": str(installed := unpacked_wheel(tmp_path)),
        "NO_PROXY": "127.0.0.1",
        "npm_config_audit": "false",
        "npm_config_fund": "false",
    }
    run = subprocess.run(["bash", "-euc", script], cwd=work, env=variables, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert run.stdout.startswith(str(installed))
    from_typescript = run.stdout.split("node build/example.js")[-1]
    assert all(
        text in from_typescript
        for text in ("I moved to Oslo", "I live by the harbour", "No turn: this needs a language")
    )

    with served(url, llm=ScriptedLLM("You live in Oslo.")) as address:
        variables |= {"COMIND_URL": address, "COMIND_KEY": mind.create_key().secret}
        printed = subprocess.check_output(["node", "build/example.js"], cwd=example, env=variables, text=True)
    assert printed.endswith("Answer: You live in Oslo.\n")
