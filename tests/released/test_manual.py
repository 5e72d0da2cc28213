"""The examples of each released manual still run, on today's code and schema."""

from pathlib import Path

import psycopg
import pytest
from psycopg import sql

from comind_pg import Comind
from comind_pg.testing import HashEmbedder
from scripts.examples import examples_in
from tests.support import story
from tests.support.manual import RELEASED_PAGES

COOKBOOKS = {path.parts[-3]: path for path in sorted(Path(__file__).parent.glob("*/manual/cookbook.txt"))}


@pytest.mark.parametrize("page", RELEASED_PAGES)
def test_the_released_examples_run(page, run_page):
    run_page(examples_in(RELEASED_PAGES[page]))


@pytest.mark.parametrize("version", COOKBOOKS)
def test_each_query_of_the_released_cookbook_answers_an_analyst(version, url, new_role):
    analyst, analyst_url = new_role(url)
    with Comind(url, embedder=HashEmbedder(), models=story.models()) as db:
        told = story.tell(db.tenant("acme"))
        db.grant_analyst(analyst, "acme")
    queries = [example.code for example in examples_in(COOKBOOKS[version])]
    assert queries
    with psycopg.connect(analyst_url) as connection:
        for query in queries:
            filled = query.replace(":'turn'", sql.quote(told.old_home.id))
            filled = filled.replace(":'memory'", sql.quote(told.insight.id))
            assert connection.execute(filled).fetchall(), query
