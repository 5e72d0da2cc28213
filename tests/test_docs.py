"""The manual's Python examples run, a page at a time."""

import re

import pytest

from comind_pg import Comind
from tools.freeze_schema import ROOT

# These need a model or a file of the reader's own.
NOT_RUNNABLE = {"embedders.md", "embedded.md", "import.md"}
EXAMPLES = {
    page.name: examples
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if page.name not in NOT_RUNNABLE
    and (examples := re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_examples_run_and_store_something(page, url, admin, monkeypatch):
    monkeypatch.setenv("COMIND_DATABASE_URL", url)
    names = {}
    for example in EXAMPLES[page]:
        exec(example, names)
    for client in names.values():
        if isinstance(client, Comind):
            client.close()
    assert admin.execute("SELECT count(*) FROM comind_private.memories").fetchone()[0] > 0
