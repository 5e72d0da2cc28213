"""PydanticAILLM, through each vendor's real SDK."""

import os
import sys
from base64 import b64encode
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec

import pytest

from comind_pg import check_config
from comind_pg.errors import ConfigurationError, MissingExtraError, ModelError, ModelTimeoutError, ModelUnavailableError
from comind_pg.providers import Message, Proposal, PydanticAILLM, StreamingLLM, ToolCallingLLM
from comind_pg.providers.llm import retry_loop
from comind_pg.providers.selection import listed_llm, llm_from
from comind_pg.settings import load_settings
from comind_pg.types.llm import Attachment, ModelSettings
from tests.providers.test_llm import KEY, Answer, fails, fill
from tests.providers.test_llm_actions import act
from tests.support import vendors
from tests.support.stand_in import HANG, Reply, Request, StandIn
from tests.support.streams import Heard, unfinished

RED = ['{"text": ', '"red"}']
CLAUDE = "anthropic:claude-haiku-4-5"
OTHER_KEY = "from-the-environment"
VARIABLES = (
    *("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "GOOGLE_API_KEY", "AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"),
    *("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"),
    "AWS_SECRET_ACCESS_KEY",
)


@dataclass
class Vendor:
    name: str
    reply: Callable
    # What a request holds when it asks for the schema, and for a high reasoning effort.
    schema_mark: str
    effort_mark: str
    query: str = ""

    def says(self, *arguments, **options):
        return lambda request: self.reply(request, *arguments, **options)

    def at(self, url, key=KEY, **options):
        if self.reply is vendors.bedrock:
            key = None  # botocore sends a key over HTTPS only, so these requests are signed.
        return llm_from(self.name, load_settings(llm_url=url + self.query, llm_api_key=key, **options))


VENDORS = {
    "anthropic": Vendor(CLAUDE, vendors.anthropic, "json_schema", "budget_tokens"),
    "google": Vendor("google:gemini-3.8-flash", vendors.gemini, "responseJsonSchema", "thinkingConfig"),
    "bedrock": Vendor(
        "bedrock:us.anthropic.claude-sonnet-4-5-20250929-v1:0", vendors.bedrock, "json_schema", "budget_tokens"
    ),
    "azure": Vendor("azure:gpt-5", vendors.azure, "json_schema", "reasoning_effort", "?api-version=2024-10-21"),
    "responses": Vendor("openai-responses:gpt-6.1-sol", vendors.responses, "json_schema", '"effort"'),
}


@pytest.fixture(params=VENDORS)
def vendor(request):
    if request.param == "google" and not (find_spec("google") and find_spec("google.genai")):
        pytest.skip("google-genai is not installed")
    return VENDORS[request.param]


@pytest.fixture(autouse=True)
def _made_up_credentials(monkeypatch):
    """No SDK is to look for real ones, in a file or at a metadata service."""
    for name in VARIABLES:
        monkeypatch.setenv(name, OTHER_KEY)
    for name in "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE":
        monkeypatch.setenv(name, os.devnull)
    for name in "AWS_BEARER_TOKEN_BEDROCK", "AWS_SESSION_TOKEN", "AWS_PROFILE":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY)
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setattr(retry_loop, "sleep", lambda _: None)


def test_a_schema_is_filled_and_tools_are_called_whole_and_streamed(vendor):
    with StandIn(None) as server:
        llm = vendor.at(server.url)
        assert isinstance(llm, StreamingLLM)
        assert isinstance(llm, ToolCallingLLM)
        assert (llm.name, llm.native_tools) == (vendor.name, True)
        for heard in None, Heard():
            server.replies = [vendor.says(RED), vendor.says(["Read", "ing."], {"path": "a"})]
            filled = fill(llm.using(ModelSettings(), heard))
            assert filled.value.text == "red"
            assert not heard or heard.texts == RED
            acted = act(llm.using(ModelSettings(), heard))
            assert (acted.text, acted.calls) == ("Reading.", [Proposal(tool="read", arguments={"path": "a"})])
            assert not heard or heard.texts == ["Read", "ing."]
            attempts = [*filled.attempts, *acted.attempts]
            assert [(each.mode, each.prompt_tokens, each.completion_tokens) for each in attempts] == [
                ("json_schema", 21, 7),
                ("tools", 21, 7),
            ]
    for request, mark in zip(server.requests, [vendor.schema_mark, "Read a file."] * 2, strict=True):
        assert all(text in request.body.decode() for text in (mark, "Be brief.", "Name a colour."))
        assert KEY in str(request.headers)
        assert OTHER_KEY not in str(request.headers)


def test_settings_and_attachments_reach_the_server_and_the_environment_s_keys_do_not(vendor):
    attachments = Attachment(media_type="image/png", data=b"abc"), Attachment(media_type="application/pdf", data=b"def")
    if vendor.reply is vendors.azure:  # Its chat completions take no document.
        attachments = attachments[:1]
    prompt = [Message(role="user", content="Look.", attachments=attachments)]
    with StandIn(vendor.says(["A cat."])) as server:
        llm = vendor.at(server.url, key=None).using(ModelSettings(reasoning_effort="high"))
        assert llm.act(prompt, [], max_tokens=16_384).text == "A cat."
    [request] = server.requests
    assert all(b64encode(attachment.data) in request.body for attachment in attachments)
    assert vendor.effort_mark in request.body.decode()
    assert OTHER_KEY not in str(request.headers)


def test_failures_are_retried_by_one_layer_and_become_our_errors(vendor):
    with StandIn(fails(503, "Busy")) as server:
        llm = vendor.at(server.url)
        with pytest.raises(ModelUnavailableError) as caught:
            fill(llm)
        assert len(caught.value.attempts) == len(server.requests) == 3

        reason = f"{'This role' if vendor.reply is vendors.bedrock else KEY} may not use this model"
        server.replies = [Reply({"message": reason, "error": {"code": 403, "message": reason}}, 403)]
        with pytest.raises(ModelError, match="may not use this model") as caught:
            fill(llm)
        assert KEY not in f"{caught.value} {caught.value.attempts}"

        server.replies = [fails(400, "Bad request"), vendor.says(RED)]
        assert [attempt.mode for attempt in fill(llm).attempts] == ["json_schema", "json_object"]
        assert "fits this schema" in server.requests[-1].body.decode()

        server.replies = [vendor.says([""], is_cut=True), vendor.says(RED)]
        assert "on thinking" in fill(llm).attempts[0].problem
        assert b"8192" in server.requests[-1].body


def streamed(vendor, pieces):
    path = ":streamGenerateContent/converse-stream"
    return vendor.reply(Request("POST", path, None, b'{"stream": true, "model": "m"}'), pieces)


def test_a_stream_that_ends_early_is_asked_for_again(vendor):
    whole = streamed(vendor, ["Half a", " sentence."])
    second_piece = whole.body.index(b" sentence.")
    if vendor.reply is vendors.bedrock:
        end = whole.body.rindex(b"\x0b:event-type", 0, second_piece) - 12
    else:
        end = whole.body.rindex(b"\r\n\r\n", 0, second_piece) + 4
    with StandIn(replace(whole, body=whole.body[:end]), whole) as server:
        acted = act(vendor.at(server.url).using(ModelSettings(), heard := Heard()), [])
    assert acted.text == "Half a sentence."
    assert ["".join(pieces) for pieces in heard.requests] == ["Half a", "Half a sentence."]


def test_what_the_listener_raises_closes_the_connection_and_passes_through(vendor):
    error = TimeoutError("the turn's own")
    reply = streamed(vendor, ["One "] * 50)
    with unfinished(replace(reply, body=reply.body[: len(reply.body) // 2])) as (url, hung_up):
        with pytest.raises(TimeoutError) as caught:
            act(vendor.at(url).using(ModelSettings(), Heard(error)), [])
        assert hung_up.wait(5)
    assert caught.value is error


def test_a_silent_server_times_out():
    with StandIn(HANG) as server, pytest.raises(ModelTimeoutError, match="COMIND_LLM_TIMEOUT"):
        fill(PydanticAILLM(CLAUDE, server.url, timeout=0.1))


def test_threads_share_a_model_with_its_vendor_s_variables(monkeypatch):
    with StandIn(partial(vendors.azure, pieces=RED)) as server, ThreadPoolExecutor(4) as threads:
        monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.url)
        monkeypatch.setenv("OPENAI_API_VERSION", "2024-10-21")
        llm = PydanticAILLM("azure:gpt-4o").using(ModelSettings(temperature=0.25))
        assert [filled.value.text for filled in threads.map(fill, [llm] * 8)] == ["red"] * 8
    assert {(each.headers["api-key"], each.json["temperature"]) for each in server.requests} == {(OTHER_KEY, 0.25)}


def test_bedrock_s_key_in_the_environment_is_not_sent_to_a_url(monkeypatch):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", OTHER_KEY)
    with pytest.raises(ConfigurationError, match="set COMIND_LLM_API_KEY too"):
        PydanticAILLM(VENDORS["bedrock"].name, "https://127.0.0.1:1")


def test_a_missing_key_names_its_variable(monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    with StandIn(HANG) as server, pytest.raises(ModelError, match="ANTHROPIC_API_KEY"):
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        fill(PydanticAILLM(CLAUDE))


def test_a_listed_model_has_its_own_server_and_key():
    with StandIn(partial(vendors.azure, pieces=RED)) as server:
        url = f"{server.url}/openai/deployments/d/chat/completions?api-version=2024-10-21"
        settings = load_settings(llm_api_key="another", models={"a": {"llm": "azure:d", "url": url, "api_key": KEY}})
        fill(listed_llm("a", settings.models["a"], settings))
    [request] = server.requests
    assert (server.url + request.path, request.headers["api-key"]) == (url, KEY)


def test_the_window_is_the_model_s_own_unless_the_owner_sets_one():
    def window(**options):
        return check_config(embedder="none", **options).models[0].window

    assert window(llm=CLAUDE) == 200_000
    assert window(llm="anthropic:unheard-of") == 128_000
    assert window(llm=CLAUDE, llm_window=16_384) == 16_384
    assert window(models={"a": {"llm": CLAUDE, "window": 9000}}, llm_window=5000) == 9000


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        ({"llm": "nobody:m"}, "has no provider 'nobody'"),
        ({"llm": CLAUDE, "helper_llm": "openai:m", "llm_api_key": KEY}, "cannot share"),
        ({"llm": CLAUDE, "llm_url": "localhost"}, "COMIND_LLM_URL"),
        ({"llm": "gateway/anthropic:m", "llm_api_key": KEY}, "cannot apply"),
    ],
)
def test_settings_that_cannot_work_are_refused(options, hint):
    with pytest.raises(ConfigurationError, match=hint):
        check_config(embedder="none", **options)


@pytest.mark.parametrize(
    ("module", "command"), [("pydantic_ai", r"comind-pg\[pydantic-ai\]"), ("groq", r"pydantic-ai-slim\[groq\]")]
)
def test_a_missing_library_gives_the_pip_command(module, command, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(MissingExtraError, match=f"pip install .{command}"):
        PydanticAILLM("groq:m")


def test_a_model_object_works_when_wrapped_and_is_refused_bare():
    from pydantic_ai.messages import ModelResponse, TextPart
    from pydantic_ai.models.fallback import FallbackModel
    from pydantic_ai.models.function import FunctionModel

    model = FunctionModel(lambda *_: ModelResponse(parts=[TextPart("".join(RED))]))
    for each in model, FallbackModel(model):
        assert fill(PydanticAILLM(each)).value == Answer(text="red")
    for options in {"llm": model}, {"models": {"a": {"llm": model}}}:
        with pytest.raises(ConfigurationError, match=r"pass PydanticAILLM\(model\)"):
            check_config(embedder="none", **options)
