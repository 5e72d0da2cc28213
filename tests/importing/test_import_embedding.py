"""When an import embeds: beside the storing, or in a job afterwards."""

import asyncio
import threading

import pytest

from comind_pg import AsyncComind, EmbedderMismatchError, InvalidInputError
from comind_pg.importing import BadRowsError, import_file
from comind_pg.testing import HashEmbedder
from tests.support.helpers import WatchedEmbedder, contents, notes
from tests.support.import_helpers import counts, json_lines, write

ROWS = 600


@pytest.fixture
def history(tmp_path):
    rows = ({"id": number, "text": f"Parcel p{number} has left"} for number in range(ROWS))
    return write(tmp_path / "history.jsonl", json_lines(*rows))


def test_a_batch_is_stored_while_the_next_is_embedded_and_each_passage_only_once(client, history):
    has_stored, is_embedding_more = threading.Event(), threading.Event()

    class Waiting(WatchedEmbedder):
        def embed_documents(self, texts):
            if self.seen:
                is_embedding_more.set()
                assert has_stored.wait(60)
            return super().embed_documents(texts)

    def on_progress(progress):
        if progress.stage == "storing" and progress.done:
            assert is_embedding_more.wait(60)
            has_stored.set()

    mind = client(embedder=(embedder := Waiting())).tenant("acme")
    report = import_file(mind, history, on_progress=on_progress)
    assert (report.created, report.unembedded, len(embedder.seen)) == (ROWS, 0, ROWS)
    assert contents(mind.list_memories(limit=1000)) == [f"Parcel p{number} has left" for number in range(ROWS)]
    assert (counts(import_file(mind, history)), len(embedder.seen)) == ((0, 0, ROWS), ROWS)


def test_a_bad_last_row_costs_no_embedding(client, history):
    mind = client(embedder=(embedder := WatchedEmbedder())).tenant("acme")
    with pytest.raises(BadRowsError):
        import_file(mind, write(history, history.read_text() + json_lines({"text": "Late", "at": "soon"})))
    assert (embedder.seen, mind.status().memories) == ([], 0)


def test_an_outage_leaves_the_rows_to_the_job(client, history):
    mind = client(embedder=(embedder := WatchedEmbedder())).tenant("acme")
    embedder.is_down = True
    assert import_file(mind, history).unembedded == mind.status().unembedded == ROWS


def test_later_is_searchable_by_words_at_once_and_embedded_by_the_job(client, history):
    db = client(embedder=(embedder := WatchedEmbedder()))
    mind = db.tenant("acme")
    report = import_file(mind, history, embed="later")
    assert (report.created, report.unembedded, embedder.seen) == (ROWS, ROWS, [])
    [hit] = mind.recall("p417")
    assert (hit.content, hit.embedded) == ("Parcel p417 has left", False)
    db.run_jobs()
    assert mind.status().unembedded == 0 and mind.get(hit.id).embedded


def test_what_is_written_after_an_import_is_embedded_before_its_backlog(client, history):
    db = client(embedder=(embedder := WatchedEmbedder()))
    import_file(db.tenant("acme"), history, embed="later")
    client(embedder="none").tenant("acme").remember("I have just moved to Oslo")
    db.run_jobs()
    assert embedder.seen.index("I have just moved to Oslo") < ROWS / 2


@pytest.mark.parametrize("embed", ["now", "later"])
def test_another_embedder_is_refused(client, mind, history, embed):
    mind.remember("The first")
    with pytest.raises(EmbedderMismatchError):
        import_file(client(embedder=HashEmbedder(16)).tenant("acme"), history, embed=embed)
    assert mind.status().memories == 1


def test_the_command_embeds_later_and_says_who_will(cli, history):
    result = cli("import", history, "--embed", "later")
    assert result.stdout == f"{ROWS} created, 0 updated, 0 unchanged, {ROWS} stored without a vector\n"
    assert "comind-pg worker" in result.stderr
    assert cli("import", history, "--embed", "never").exit_code == 2


def test_only_the_batches_that_were_given_are_stored(mind):
    given = []
    with pytest.raises(InvalidInputError, match="content"):
        for stored in mind.remember_batches([notes(2), [], notes(3), [{"content": " "}], notes(4)]):
            given.append(len(stored))
    assert given[:2] == [2, 0] and mind.status().memories == sum(given)


def test_a_later_batch_can_undo_an_earlier_ones_edit(url):
    async def main():
        async with AsyncComind(url, embedder=HashEmbedder()) as db:
            mind = db.tenant("acme")
            await mind.remember("Oslo", source_id="home")
            batches = [[{"content": city, "source_id": "home"}] for city in ("Bergen", "Oslo")]
            return [(each.content, each.version, each.embedded) async for [each] in mind.remember_batches(batches)]

    assert asyncio.run(main()) == [("Bergen", 2, True), ("Oslo", 3, True)]
