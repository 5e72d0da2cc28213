"""An embedding server that rejects one passage, limits its rate, or leaves out a field."""

import time
from dataclasses import replace

import pytest

from comind_pg import EmbedderUnavailableError, EmbeddingError, doctor
from comind_pg.providers import OpenAIEmbedder
from comind_pg.providers.embedders import remote
from comind_pg.testing import HashEmbedder
from tests.support.helpers import contents
from tests.support.stand_in import Reply, StandIn

NOTES = [{"content": f"note {n}"} for n in range(40)]
POISONED = "the poison heron"
REPORT = "The garden has roses and tulips. " * 45 + "poison " * 300


def answering(status=400, rejects=lambda text: "poison" in text):
    def reply(request):
        texts = request.json["input"]
        if any(map(rejects, texts)):
            return Reply({"error": "input is too large"}, status)
        # Like a server that omits zero values, it gives the first item no index.
        vectors = enumerate(HashEmbedder(64).embed_documents(texts))
        return Reply({"data": [{"embedding": vector} | ({"index": n} if n else {}) for n, vector in vectors]})

    return reply


WORKING = answering(rejects=lambda text: False)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(remote, "RETRY", replace(remote.RETRY, first_delay=0))
    with StandIn(WORKING) as stand_in:
        yield stand_in


@pytest.fixture
def db(client, server):
    return client(embedder=OpenAIEmbedder("small", url=server.url))


def counts(mind):
    status = mind.status()
    return status.unembedded, status.unembeddable


def by_meaning(mind, query):
    return mind.recall(query, profile="vector_only")[0]


@pytest.mark.parametrize("status", [400, 500])
def test_a_dense_passage_is_embedded_in_pieces(db, server, status):
    server.replies = [answering(status, rejects=lambda text: len(text) > 200)]
    mind, dense = db.tenant("acme"), "heron " * 50 + "otter " * 50
    assert all(memory.embedded for memory in mind.remember_many([*NOTES[:5], {"content": dense}]))
    assert by_meaning(mind, "heron otter").signals["cosine"] > 0.95
    assert by_meaning(mind, "note 0").content == "note 0"


@pytest.mark.parametrize("status", [400, 500])
def test_a_rejected_passage_is_set_aside_until_reembed_and_holds_up_no_other(db, server, url, clock, status):
    server.replies = [answering(status)]
    mind = db.tenant("acme")
    bad, *good = mind.remember_many([{"content": POISONED}, *NOTES])
    assert not bad.embedded and all(memory.embedded for memory in good)
    assert db.run_jobs().failed == {} and counts(mind) == (1, 1)

    sent = len(server.requests)
    clock.advance(hours=1)
    assert "embed" not in db.run_jobs().done and len(server.requests) == sent
    assert contents(mind.recall("heron"))[0] == POISONED
    checkup = doctor(url, tenants="acme", embedder=OpenAIEmbedder("small", url=server.url))
    assert [one.level for one in checkup.findings if str(bad.id) in one.message] == ["warning"]

    assert mind.reembed() == 0 and counts(mind) == (1, 1)
    server.replies = [WORKING]
    assert mind.reembed() == 1 and counts(mind) == (0, 0)


def test_the_job_embeds_a_backlog_around_a_rejected_passage_and_an_edit_tries_again(db, server, client):
    by_words = client(embedder="none").tenant("acme")
    bad, *_ = by_words.remember_many([{"content": POISONED}, *NOTES])
    by_words.add_goal("Find the poison")
    server.replies = [answering(500)]
    mind = db.tenant("acme")
    assert db.run_jobs().failed == {} and counts(mind) == (1, 1)
    assert "embed" not in db.run_jobs().done

    by_words.update(bad.id, "the grey heron")
    assert counts(mind) == (1, 0) and db.run_jobs().done["embed"] == 1 and counts(mind) == (0, 0)


def test_the_other_passages_of_a_long_memory_are_found_by_meaning(db, server):
    server.replies = [answering()]
    mind = db.tenant("acme")
    report = mind.remember(REPORT)
    db.run_jobs()
    assert counts(mind) == (1, 1) and by_meaning(mind, "The garden has roses and tulips.").id == report.id

    server.replies = [WORKING]
    assert mind.reembed() == 1 and by_meaning(mind, "poison").signals["cosine"] > 0.95


@pytest.mark.parametrize("others", [0, 40])
def test_a_change_of_model_passes_over_a_rejected_passage(db, server, client, others):
    client().tenant("acme").remember_many([{"content": POISONED}, *NOTES[:others]])
    server.replies = [answering()]
    mind = db.tenant("acme")
    assert mind.reembed() == others
    assert (mind.status().model, counts(mind)) == ("openai:small", (1, 1))
    assert contents(mind.recall("heron"))[0] == POISONED


@pytest.mark.parametrize("answers_first", [[], [Reply(status=500)] * 3 + [WORKING]], ids=["at once", "midway"])
def test_a_server_that_fails_for_every_text_is_down_and_nothing_is_set_aside(db, server, client, answers_first):
    client(embedder="none").tenant("acme").remember_many(NOTES[:4])
    server.replies = [*answers_first, Reply(status=500)]
    mind = db.tenant("acme")
    assert "embed" not in db.run_jobs().done and not mind.remember("one more").embedded
    with pytest.raises(EmbedderUnavailableError, match="HTTP 500"):
        mind.reembed()
    assert counts(mind) == (5, 0)


def test_an_outage_that_ends_before_the_harmless_text_blames_no_passage(db, server):
    server.replies = [Reply(status=500)] * 3 + [WORKING]
    assert db.tenant("acme").remember("the grey heron").embedded


def test_a_server_that_refuses_every_text_is_a_lasting_fault(db, server):
    server.replies = [Reply({"error": "no such model"}, 400)]
    with pytest.raises(EmbeddingError, match="no such model"):
        db.tenant("acme").remember_many(NOTES)
    assert len(server.requests) == 2


def test_reembed_waits_as_long_as_the_server_asks_and_repeats_no_request_that_passed(db, server, client):
    client().tenant("acme").remember_many(NOTES)
    times = []

    def timed(reply):
        return lambda request: times.append(time.monotonic()) or reply(request)

    limited = timed(lambda request: Reply(status=429, headers={"Retry-After": "3"}))
    server.replies = [WORKING, WORKING, limited, timed(WORKING)]
    assert db.tenant("acme").reembed() == 40
    assert [len(request.json["input"]) for request in server.requests] == [1, 32, 8, 8] and times[1] - times[0] >= 3


@pytest.mark.parametrize(("retry_after", "requests"), [("0.001", 9), ("3600", 1), ("Fri, 01 Jan 2100 00:00:00 GMT", 1)])
def test_reembed_gives_up_on_a_rate_limit_that_does_not_end(db, server, client, retry_after, requests):
    client().tenant("acme").remember("hello")
    server.replies = [Reply(status=429, headers={"Retry-After": retry_after})]
    with pytest.raises(EmbedderUnavailableError, match="HTTP 429"):
        db.tenant("acme").reembed()
    assert len(server.requests) == requests
