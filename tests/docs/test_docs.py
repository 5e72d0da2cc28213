"""The manual's examples run, a page at a time and in order, and its links lead somewhere.

An example that needs more than a database follows a comment that names what runs it: `<!-- run by tests/... -->`.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from comind_pg import Comind, EmbeddedServer, check_config
from scripts.freeze_schema import ROOT

PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
BLOCK = re.compile(r"^(?:<!-- run by (\S+) -->\n)?```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
NOT_EXAMPLES = ("", "mermaid")
EXAMPLES = {
    name: examples
    for name, page in PAGES.items()
    # tests/client/operations/test_analytics.py runs the cookbook on a history of turns, and checks its answers.
    if name != "cookbook.md"
    and (examples := [block for block in BLOCK.findall(page.read_text()) if block[1] not in NOT_EXAMPLES])
}


def run_shell(script):
    programs = [Path(sys.executable).parent, EmbeddedServer().program("psql").parent, os.environ["PATH"]]
    variables = {"PATH": os.pathsep.join(map(str, programs))}
    subprocess.run(["bash", "-euxo", "pipefail", "-c", script], env=os.environ | variables, check=True)


@pytest.mark.parametrize("page", EXAMPLES)
def test_the_examples_run(page, url, empty_url, admin, monkeypatch, tmp_path, request):
    monkeypatch.setenv("COMIND_DATABASE_URL", url)
    monkeypatch.setenv("EMPTY_DATABASE_URL", empty_url)
    # Building a client for a hosted model wants a key. No example calls one.
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    monkeypatch.chdir(tmp_path)
    request.addfinalizer(EmbeddedServer().stop)
    names = {}
    for runner, language, example in EXAMPLES[page]:
        if runner:
            assert (ROOT / runner).is_file()
        elif language == "python":
            exec(example, names)
        elif language == "sql":
            admin.execute(example)
        elif language == "toml":
            (settings := tmp_path / "comind.toml").write_text(example)
            assert check_config().models
            settings.unlink()
        else:
            assert language == "sh"
            run_shell(example)
    for client in names.values():
        if isinstance(client, Comind):
            client.close()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere_and_every_page_is_in_the_contents():
    for page in PAGES.values():
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (page.name, path, anchor)
    assert set(PAGES) - set(re.findall(r"docs/([\w-]+\.md)", PAGES["README.md"].read_text())) == {"README.md"}
