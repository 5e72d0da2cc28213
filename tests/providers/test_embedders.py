"""The real local model, and the real HTTP clients against a stand-in."""

import json
import math
import os
import shutil
import socket
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from huggingface_hub import constants as hub_constants

from comind_pg.errors import ConfigurationError, EmbedderUnavailableError, EmbeddingError
from comind_pg.providers import EmbeddingProvider, HuggingFaceEmbedder, LocalEmbedder, OpenAIEmbedder
from comind_pg.providers.embedders import remote as remote_embedder
from comind_pg.providers.model_files import DEFAULT_MODEL, files_from_hub, hub_file
from comind_pg.providers.selection import embedder_from
from comind_pg.settings import Settings
from comind_pg.testing import HashEmbedder
from tests.support.stand_in import DROP, HANG, Reply, StandIn

KEY = "key-that-must-stay-secret"


def dot(left, right):
    return sum(a * b for a, b in zip(left, right, strict=True))


def same(vector):
    return pytest.approx(vector, abs=1e-5)


def run_python(code, **variables):
    environment = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name} | variables
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def failure(embedder, expected):
    """The message of the expected kind of error, whose traceback must show no key."""
    with pytest.raises(EmbeddingError) as caught:
        embedder.embed_documents(["one", "two"])
    assert isinstance(caught.value, EmbedderUnavailableError) == (expected is EmbedderUnavailableError)
    assert KEY not in "".join(traceback.format_exception(caught.value))
    return str(caught.value)


@pytest.fixture
def server():
    with StandIn(Reply(status=500)) as stand_in:
        yield stand_in


def test_importing_and_constructing_load_no_model_library():
    loaded = run_python(
        "import sys, comind_pg.testing\n"
        "from comind_pg.providers import *\n"
        "LocalEmbedder().name, OpenAIEmbedder().name, HuggingFaceEmbedder('a/b').name\n"
        "print(*sys.modules)"
    )
    assert not {"openai", "onnxruntime", "huggingface_hub", "tokenizers", "numpy"} & set(loaded.split())


@pytest.fixture(scope="module")
def local():
    return LocalEmbedder()


@pytest.fixture(scope="module")
def model_files():
    return files_from_hub(DEFAULT_MODEL)


class TestLocal:
    @pytest.fixture
    def folder(self, model_files, tmp_path):
        folder = tmp_path / "my models" / "model"
        folder.mkdir(parents=True)
        (folder / "model.onnx").symlink_to(model_files.graph)
        shutil.copyfile(model_files.tokenizer, folder / "tokenizer.json")
        return folder

    @pytest.fixture
    def empty_cache_and_hub(self, server, tmp_path, monkeypatch):
        template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(hub_constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(hub_constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(hub_constants, "HF_HUB_OFFLINE", False)
        return server

    def test_finds_meaning_without_shared_words(self, local):
        pet, tax = local.embed_documents(["We adopted a puppy", "Taxes are due in April"])
        [query] = local.embed_queries(["new dog"])
        assert dot(query, pet) > dot(query, tax) + 0.3
        assert (len(query), math.hypot(*query)) == (384, pytest.approx(1))

    def test_a_vector_does_not_depend_on_its_batch_or_thread(self, local):
        texts = [f"note {n} " + "on the weather " * (n * 7 % 11) for n in range(40)]
        with ThreadPoolExecutor(4) as pool:
            alone = list(pool.map(lambda text: local.embed_documents([text])[0], texts))
        assert local.embed_documents(texts) == [same(vector) for vector in alone]

    @pytest.mark.parametrize(("words_before", "is_read"), [(253, True), (254, False), (50_000, False)])
    def test_reads_256_tokens(self, local, words_before, is_read):
        cat, car = local.embed_queries(["the " * words_before + last for last in ("cat", "car")])
        assert (cat != same(car)) == is_read

    def test_special_token_spellings_stay_text(self, local):
        typed, spaced = local.embed_documents(["a [SEP] b [MASK]", "a [ sep ] b [ mask ]"])
        assert typed == same(spaced)

    def test_odd_texts(self, local):
        vectors = local.embed_documents(["", " ", "\x00", "\ud800", "東京 🙂"])
        assert [math.hypot(*vector) for vector in vectors] == same([1] * 5)
        assert local.embed_documents([]) == []

    def test_prefixes_and_pooling_change_vectors_and_name(self, local):
        prefixed = LocalEmbedder(query_prefix="query: ", document_prefix="passage: ")
        first_token = LocalEmbedder(pooling="cls")
        query, passage, plain = local.embed_documents(["query: tea", "passage: tea", "tea"])
        assert prefixed.embed_queries(["tea"]) == [same(query)]
        assert prefixed.embed_documents(["tea"]) == [same(passage)]
        assert first_token.embed_documents(["tea"]) != [same(plain)]
        assert len({local.name, prefixed.name, first_token.name}) == 3

    def test_they_can_be_settings(self):
        named = embedder_from(Settings(embedder_pooling="cls", embedder_query_prefix="query: "))
        assert named.name == LocalEmbedder(pooling="cls", query_prefix="query: ").name != LocalEmbedder().name

    @pytest.mark.parametrize("options", [{"pooling": "max"}, {"max_tokens": 0}])
    def test_bad_options(self, options):
        with pytest.raises(ConfigurationError, match=next(iter(options))):
            LocalEmbedder(**options)

    def test_a_folder_copy_is_the_same_embedder(self, local, folder):
        copy = LocalEmbedder(str(folder))
        assert copy.name == local.name
        assert copy.embed_documents(["tea"]) == [same(local.embed_documents(["tea"])[0])]

    def test_the_8_bit_graph_and_the_full_one_give_comparable_vectors_under_one_name(self, local, folder):
        (folder / "model.onnx").unlink()
        (folder / "model.onnx").symlink_to(hub_file(DEFAULT_MODEL, "onnx/model.onnx", ""))
        full, text = LocalEmbedder(folder), ["We adopted a puppy, and it has eaten my slippers"]
        assert full.name == local.name
        assert 0.98 < dot(full.embed_documents(text)[0], local.embed_documents(text)[0]) < 0.9999
        (folder / "model_quantized.onnx").symlink_to(files_from_hub(DEFAULT_MODEL).graph)
        assert LocalEmbedder(folder).embed_documents(text) == [same(local.embed_documents(text)[0])]

    def test_a_cache_with_only_the_full_graph_needs_no_download(self, model_files, tmp_path, request):
        full = hub_file(DEFAULT_MODEL, "onnx/model.onnx", "")
        for file in (full, model_files.tokenizer):
            copy = tmp_path / file.relative_to(hub_constants.HF_HUB_CACHE)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.symlink_to(file)
        hub = request.getfixturevalue("empty_cache_and_hub")
        assert len(LocalEmbedder().embed_queries(["tea"])[0]) == 384
        assert hub.requests == []

    def test_folders_are_named_by_their_contents(self, tmp_path):
        def name(parent, graph):
            folder = tmp_path / parent / "model"
            (folder / "onnx").mkdir(parents=True)
            (folder / "onnx/model.onnx").write_text(graph)
            (folder / "tokenizer.json").write_text("{}")
            return LocalEmbedder(folder).name

        assert name("a", "one") == name("b", "one") != name("c", "two")

    @pytest.mark.parametrize("path", ["./no/such/folder", "~no-such-user/model"])
    def test_missing_folder(self, path):
        assert "does not exist. Check COMIND_EMBEDDER" in failure(LocalEmbedder(path), EmbeddingError)

    @pytest.mark.parametrize("file", ["model.onnx", "tokenizer.json"])
    def test_missing_or_damaged_file(self, folder, file, capfd):
        (folder / file).unlink()
        assert file in failure(LocalEmbedder(folder), EmbeddingError)
        (folder / file).write_text("damaged")
        assert "cannot be run" in failure(LocalEmbedder(folder), EmbeddingError)
        assert capfd.readouterr().out == ""

    @pytest.mark.usefixtures("model_files")
    def test_a_cached_model_runs_with_no_network_telemetry_or_output(self, server):
        printed = run_python(
            "import os, sys\n"
            "from comind_pg.providers import LocalEmbedder\n"
            "class Watcher:\n"
            "    def find_spec(self, name, *_):\n"
            "        assert name != 'onnxruntime' or os.environ['ORT_DISABLE_TELEMETRY'] == '1'\n"
            "sys.meta_path.insert(0, Watcher())\n"
            "assert LocalEmbedder().embed_queries(['tea'])\n"
            "assert sys.modules['huggingface_hub'].constants.HF_HUB_DISABLE_TELEMETRY",
            HF_ENDPOINT=server.url,
        )
        assert (printed, server.requests) == ("", [])

    @pytest.mark.parametrize("reply", [DROP, Reply(status=503), Reply(status=429)])
    def test_a_hub_that_is_down_is_an_outage(self, empty_cache_and_hub, reply):
        empty_cache_and_hub.replies = [reply]
        embedder = LocalEmbedder()
        assert "cannot be downloaded now" in failure(embedder, EmbedderUnavailableError)
        assert embedder.name == f"local:{DEFAULT_MODEL}"
        assert len(empty_cache_and_hub.requests) == 1

    def test_the_model_loads_once_the_outage_ends(self, model_files, request, monkeypatch):
        request.getfixturevalue("empty_cache_and_hub")
        embedder = LocalEmbedder()
        failure(embedder, EmbedderUnavailableError)
        monkeypatch.undo()
        assert len(embedder.embed_queries(["tea"])[0]) == 384

    @pytest.mark.parametrize("status", [401, 404])
    def test_an_unknown_model_is_a_lasting_fault(self, empty_cache_and_hub, status):
        empty_cache_and_hub.replies = [Reply(status=status)]
        message = failure(LocalEmbedder("nobody/nothing"), EmbeddingError)
        assert "nobody/nothing" in message
        assert "COMIND_EMBEDDER" in message


def texts_in(request):
    return request.json.get("input") or request.json["inputs"]


def lengths(request):
    """Answers in either protocol with each text's length. OpenAI's items come in reverse."""
    vectors = [[len(text), 0.5] for text in texts_in(request)]
    if "inputs" in request.json:
        return Reply(vectors)
    return Reply({"data": [{"index": i, "embedding": vector} for i, vector in enumerate(vectors)][::-1]})


@pytest.mark.parametrize("adapter", [OpenAIEmbedder, HuggingFaceEmbedder])
class TestRemote:
    @pytest.fixture(autouse=True)
    def own_keys_and_no_waiting(self, monkeypatch):
        monkeypatch.setattr(remote_embedder, "RETRY", replace(remote_embedder.RETRY, first_delay=0))
        monkeypatch.setattr(hub_constants, "HF_HUB_OFFLINE", False)
        for variable in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "HF_TOKEN"):
            monkeypatch.setenv(variable, "from-the-environment")

    @pytest.fixture
    def embedder(self, adapter, server):
        server.replies = [lengths]
        return adapter("a/model", url=server.url, api_key=KEY)

    def test_batches_keep_their_order(self, embedder, server):
        assert embedder.embed_documents(["x" * n for n in range(1, 71)]) == [[n, 0.5] for n in range(1, 71)]
        assert embedder.embed_documents([]) == []
        assert [len(texts_in(request)) for request in server.requests] == [32, 32, 6]
        assert {request.headers["Authorization"] for request in server.requests} == {f"Bearer {KEY}"}

    def test_prefixes_come_from_the_environment_and_are_part_of_the_name(self, adapter, embedder, server, monkeypatch):
        settings = {"": embedder.name, "_URL": server.url, "_QUERY_PREFIX": "query: ", "_DOCUMENT_PREFIX": "passage: "}
        for name, value in settings.items():
            monkeypatch.setenv(f"COMIND_EMBEDDER{name}", value)
        prefixed = embedder_from(Settings())
        prefixed.embed_queries(["tea"])
        prefixed.embed_documents(["tea"])
        assert [texts_in(request) for request in server.requests] == [["query: tea"], ["passage: tea"]]
        assert isinstance(prefixed, adapter) and prefixed.name != embedder.name
        with pytest.raises(ConfigurationError, match="set it on the server"):
            embedder_from(Settings(embedder_pooling="cls"))

    def test_queries_are_made_sendable(self, embedder, server):
        embedder.embed_queries(["東" * 100_000, "", "a\ud800"])
        long, *others = texts_in(server.requests[0])
        assert set(long) == {"東"}
        assert 750 <= len(long.encode()) <= 8000
        assert others == [" ", "a\ufffd"]

    def test_a_custom_url_gets_no_key_unasked(self, adapter, server):
        server.replies = [lengths]
        assert adapter("a/model", url=server.url).embed_queries(["tea"]) == [[3, 0.5]]
        [request] = server.requests
        assert "Authorization" not in request.headers
        assert "from-the-environment" not in str(request.headers)

    def test_the_hosted_service_gets_the_usual_key(self, adapter, server, monkeypatch):
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setattr(hub_constants, "INFERENCE_PROXY_TEMPLATE", server.url + "/{provider}")
        server.replies = [lengths]
        adapter("a/model").embed_queries(["tea"])
        [request] = server.requests
        assert request.headers["Authorization"] == "Bearer from-the-environment"
        hosted_path = "/hf-inference/models/a/model/pipeline/feature-extraction"
        assert request.path == ("/embeddings" if adapter is OpenAIEmbedder else hosted_path)

    def test_a_brief_outage_goes_unnoticed(self, embedder, server):
        server.replies = [DROP, Reply(status=503), lengths]
        assert embedder.embed_queries(["tea"]) == [[3, 0.5]]

    @pytest.mark.parametrize("reply", [DROP, Reply({"error": KEY}, 502), Reply(status=429)])
    def test_an_outage_is_tried_three_times(self, embedder, server, reply):
        server.replies = [reply]
        assert embedder.name in failure(embedder, EmbedderUnavailableError)
        assert len(server.requests) == 3

    def test_a_server_that_asks_for_a_long_pause_is_not_tried_again(self, embedder, server):
        server.replies = [Reply(status=429, headers={"Retry-After": "100"})]
        assert "HTTP 429" in failure(embedder, EmbedderUnavailableError)
        assert len(server.requests) == 1

    def test_a_passage_that_is_refused_is_split_and_each_piece_has_the_prefix(self, adapter, server):
        def short_only(request):
            return Reply(status=413) if max(map(len, texts_in(request))) > 150 else lengths(request)

        server.replies = [short_only]
        short, split = adapter("a/model", url=server.url, document_prefix="p: ").embed_documents(["tea", "x" * 200])
        assert short == [6, 0.5] and split[0] / split[1] == pytest.approx(103 / 0.5)

    def test_a_refused_connection_is_an_outage(self, adapter):
        with socket.socket() as not_listening:
            not_listening.bind(("127.0.0.1", 0))
            embedder = adapter("a/model", url=f"http://127.0.0.1:{not_listening.getsockname()[1]}")
            assert "cannot be reached" in failure(embedder, EmbedderUnavailableError)

    def test_a_timeout_is_not_tried_again(self, adapter, server):
        server.replies = [HANG, lengths]
        embedder = adapter("a/model", url=server.url, timeout=0.2)
        assert "COMIND_EMBEDDER_TIMEOUT" in failure(embedder, EmbedderUnavailableError)

    @pytest.mark.parametrize(
        ("status", "words"),
        [(401, "COMIND_EMBEDDER_API_KEY"), (400, "no such model"), (404, "no such model"), (422, "HTTP 422")],
    )
    def test_a_refusal_is_a_lasting_fault(self, embedder, server, status, words):
        server.replies = [Reply({"error": f"no such model for {KEY}"}, status)]
        assert words in failure(embedder, EmbeddingError)
        # Where a passage could be the cause, a harmless text is tried too.
        assert len(server.requests) == (2 if status in (400, 422) else 1)

    @pytest.mark.parametrize(
        "reply",
        [
            Reply(b"<html>", headers={"Content-Type": "text/html"}),
            Reply(b"{"),
            Reply(None),
            Reply({"data": []}),
            Reply({"data": [{"index": 0, "embedding": [1]}] * 2}),
            Reply({"data": [{"index": index, "embedding": "text"} for index in (0, 1)]}),
            Reply([[1.0]]),
            Reply([[[1.0], [2.0]], [[3.0], [4.0]]]),  # A vector for each token.
        ],
    )
    def test_a_malformed_reply_is_a_lasting_fault(self, embedder, server, reply):
        server.replies = [reply]
        assert "not one vector for each text" in failure(embedder, EmbeddingError)

    def test_unusable_settings(self, adapter):
        with pytest.raises(ConfigurationError, match="COMIND_EMBEDDER_URL"):
            adapter("a/model", url="localhost:8080")
        with pytest.raises(ConfigurationError, match="COMIND_EMBEDDER_API_KEY"):
            adapter("a/model", api_key="two\nlines")


def test_openai_without_a_key_names_the_setting(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    assert "OPENAI_API_KEY" in failure(OpenAIEmbedder(), EmbeddingError)
    assert server.requests == []


class TestSelection:
    @pytest.mark.parametrize(
        ("setting", "name"),
        [
            ("local", "local:Xenova/all-MiniLM-L6-v2"),
            ("local:a/model", "local:a/model"),
            ("huggingface:a/model", "huggingface:a/model"),
            ("openai", "openai:text-embedding-3-small"),
            ("openai:model:latest", "openai:model:latest"),
        ],
    )
    def test_forms(self, setting, name):
        embedder = embedder_from(Settings(embedder=setting))
        assert isinstance(embedder, EmbeddingProvider)
        assert embedder.name == name

    def test_none(self):
        assert embedder_from(Settings(embedder="none")) is None

    @pytest.mark.parametrize("setting", ["", "bert", "huggingface", "huggingface:", "none:model"])
    def test_anything_else_lists_the_forms(self, setting):
        with pytest.raises(ConfigurationError, match=r"local:<repo or folder>, multilingual, .*huggingface:<model>"):
            embedder_from(Settings(embedder=setting))

    def test_settings_reach_the_server(self, server):
        server.replies = [lengths]
        embedder = embedder_from(
            Settings(
                embedder="openai:big",
                embedder_url=f"{server.url}/v1",
                embedder_api_key=KEY,
                embedder_dimensions=2,
            )
        )
        embedder.embed_queries(["tea"])
        [request] = server.requests
        assert (request.path, request.headers["Authorization"]) == ("/v1/embeddings", f"Bearer {KEY}")
        assert (request.json["model"], request.json["dimensions"]) == ("big", 2)
        assert embedder.name == "openai:big?dimensions=2"


class TestHashEmbedder:
    def test_shared_words_bring_texts_near(self):
        [query] = HashEmbedder().embed_queries(["Green TEA!"])
        equal, near, far = HashEmbedder().embed_documents(["tea, green", "black tea", "tax return"])
        assert dot(query, equal) > dot(query, near) > dot(query, far)
        assert query == equal

    @pytest.mark.parametrize("dimensions", [1, 3072])
    def test_every_text_has_a_unit_vector(self, dimensions):
        vectors = HashEmbedder(dimensions).embed_documents(["", "?!", "\ud800", "a b c d"])
        assert [(len(v), math.hypot(*v)) for v in vectors] == [(dimensions, pytest.approx(1))] * 4

    def test_is_stable_across_processes(self):
        code = "from comind_pg.testing import *; print(HashEmbedder().embed_queries(['green tea']))"
        assert json.loads(run_python(code, PYTHONHASHSEED="1")) == HashEmbedder().embed_queries(["green tea"])

    def test_names(self):
        assert isinstance(HashEmbedder(), EmbeddingProvider)
        assert (HashEmbedder(8).name, HashEmbedder(name="mine").name) == ("hash:8", "mine")
