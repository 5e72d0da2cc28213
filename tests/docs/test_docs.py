"""The manual's examples run, a page at a time and in order, and its links lead somewhere."""

import re

import pytest

from scripts import ROOT
from scripts.examples import BLOCK, examples_in, pages
from tests.support.manual import RELEASED_PAGES

PAGES = {page.name: page for page in pages(ROOT)}
# tests/released/test_manual.py runs these, so a page is run here only once its examples have changed.
RELEASED_EXAMPLES = [examples_in(page) for page in RELEASED_PAGES.values()]
EXAMPLES = {
    name: examples
    for name, page in PAGES.items()
    # tests/client/operations/test_analytics.py runs the cookbook on a history of turns, and checks its answers.
    if name != "cookbook.md" and (examples := examples_in(page)) and examples not in RELEASED_EXAMPLES
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_the_examples_run(page, run_page):
    run_page(EXAMPLES[page])


def test_no_two_pages_share_a_name():
    # A release freezes each page's examples under its name.
    assert len(PAGES) == len(pages(ROOT))


def test_an_example_that_runs_elsewhere_names_a_file_that_exists():
    runners = {runner for page in PAGES.values() for runner, _, _ in BLOCK.findall(page.read_text()) if runner}
    assert runners and [runner for runner in runners if not (ROOT / runner).is_file()] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere_and_every_page_is_in_the_contents():
    for page in PAGES.values():
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (page.name, path, anchor)
    assert set(PAGES) - set(re.findall(r"docs/(?:\w+/)?([\w-]+\.md)", PAGES["README.md"].read_text())) == {"README.md"}
