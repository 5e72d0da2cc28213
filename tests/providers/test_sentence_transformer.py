"""The embedder for sentence-transformers models. With its extra installed, the real models run."""

from importlib.util import find_spec

import pytest

from comind_pg import Comind, MissingExtraError
from comind_pg.providers import SentenceTransformerEmbedder

IS_INSTALLED = find_spec("sentence_transformers") is not None
needs_extra = pytest.mark.skipif(not IS_INSTALLED, reason="it needs the extra sentence-transformers")

ANSWERS = {
    "Welches Haustier habe ich?": "Mein Dackel heißt Willi.",
    "¿En qué ciudad vivo?": "Me mudé a Sevilla el mes pasado.",
    "どんな仕事をしていますか？": "病院で看護師として働いている。",
}


@pytest.mark.skipif(IS_INSTALLED, reason="the extra is installed")
def test_without_the_extra_the_error_names_it():
    with pytest.raises(MissingExtraError, match=r"comind-pg\[sentence-transformers\]"):
        Comind("postgresql:///unused", embedder="multilingual")


@needs_extra
def test_one_word_of_set_up_finds_paraphrases_in_other_languages(url):
    with Comind(url, embedder="multilingual") as db:
        mind = db.tenant("acme")
        mind.remember_many({"content": text} for text in [*ANSWERS.values(), "Der Drucker ist kaputt.", "明日は雨だ。"])
        assert {query: mind.recall(query)[0].content for query in ANSWERS} == ANSWERS


@needs_extra
def test_the_models_own_prompts_and_pooling_hold_unless_others_are_given(tmp_path):
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", prompts={"query": "query: "})
    model.save(str(tmp_path / "model"))
    own, bare, first_token = (
        SentenceTransformerEmbedder(tmp_path / "model", **options)
        for options in ({}, {"query_prefix": ""}, {"pooling": "cls"})
    )
    [plain] = own.embed_documents(["tea"])
    assert own.embed_queries(["tea"]) == own.embed_documents(["query: tea"]) != [plain]
    assert bare.embed_queries(["tea"]) == [plain] != first_token.embed_documents(["tea"])
    assert len({own.name, bare.name, first_token.name}) == 3
