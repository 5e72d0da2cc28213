"""The OpenAI adapter, through the real client."""

import os
import subprocess
import sys
from typing import ClassVar

import pytest
from pydantic import BaseModel, Field

from comind_pg.errors import (
    ConfigurationError,
    ModelError,
    ModelRefusalError,
    ModelReplyError,
    ModelTimeoutError,
    ModelUnavailableError,
)
from comind_pg.providers import Message, OpenAILLM
from comind_pg.providers.llm import retry_loop
from comind_pg.providers.selection import llm_from
from comind_pg.settings import load_settings
from comind_pg.testing import ScriptedLLM
from tests.support.stand_in import DROP, HANG, Reply, StandIn

PROMPT = [Message(role="system", content="Be brief."), Message(role="user", content="Name a colour.")]
KEY = "sk-very-secret"


class Note(BaseModel):
    kind: str = Field(default="fact", json_schema_extra={"enum": ["fact", "wish"]})
    title: str | None = None


class Answer(BaseModel):
    plain_text_field: ClassVar[str] = "text"
    text: str = Field(json_schema_extra={"maxLength": 40})
    main: Note = Field(default=Note(), description="The chief note.")
    notes: list[Note] = Field(default=[], json_schema_extra={"maxItems": 1})


def says(content, finish="stop", **message):
    choice = {"message": {"role": "assistant", "content": content, **message}, "finish_reason": finish}
    return Reply({"choices": [choice], "usage": {"prompt_tokens": 21, "completion_tokens": 7}})


def fails(status, message="", **headers):
    return Reply({"error": {"message": message}}, status, headers)


RED = says('{"text": "red"}')


def fill(llm, schema=Answer):
    return llm.fill(PROMPT, schema, max_tokens=300)


def mode_of(request):
    return request.json.get("response_format", {"type": "text"})["type"]


def shows_schema(request):
    return '"maxItems":1' in request.json["messages"][0]["content"]


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    pauses = []
    monkeypatch.setattr(retry_loop, "sleep", pauses.append)
    return pauses


def test_the_schema_is_sent_strict_and_the_reply_is_judged_by_the_class():
    raw = '{"text": "red", "notes": [{"kind": "unlisted"}, {}]}'
    with StandIn(says(raw)) as server:
        filled = fill(OpenAILLM("m", server.url))
    assert filled.value.notes == [Note(kind="unlisted"), Note()]
    [attempt] = filled.attempts
    assert (attempt.mode, attempt.reply, attempt.prompt_tokens, attempt.completion_tokens) == (
        "json_schema",
        raw,
        21,
        7,
    )
    sent = server.requests[0].json
    assert sent["messages"] == [message.model_dump() for message in PROMPT]
    schema = sent["response_format"]["json_schema"]["schema"]
    assert (schema["required"], schema["additionalProperties"]) == (["text", "main", "notes"], False)
    assert schema["properties"]["main"] == {"$ref": "#/$defs/Note"}
    assert schema["$defs"]["Note"] == {
        "type": "object",
        "properties": {
            "kind": {"type": "string", "enum": ["fact", "wish"]},
            "title": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        },
        "required": ["kind", "title"],
        "additionalProperties": False,
    }


def test_a_bound_too_large_for_a_grammar_is_left_out():
    class Essay(BaseModel):
        text: str = Field(max_length=2000)

    with StandIn(RED) as server:
        fill(OpenAILLM("m", server.url), Essay)
    assert server.requests[0].json["response_format"]["json_schema"]["schema"]["properties"] == {
        "text": {"type": "string"}
    }


def test_a_free_form_dict_goes_by_json_mode():
    class ToolCall(BaseModel):
        arguments: dict[str, int]

    with StandIn(says('{"arguments": {"a": 1}}')) as server:
        assert fill(OpenAILLM("m", server.url), ToolCall).value.arguments == {"a": 1}
    assert mode_of(server.requests[0]) == "json_object"


@pytest.mark.parametrize("modes", [["json_schema", "json_object"], ["json_schema", "json_object", "text"]])
def test_it_falls_back_and_remembers(modes):
    rejection = fails(400, "This response_format is not supported")
    with StandIn(lambda request: RED if mode_of(request) == modes[-1] else rejection) as server:
        llm = OpenAILLM("m", server.url)
        assert [attempt.mode for attempt in fill(llm).attempts] == modes
        assert fill(llm).value.text == "red"
    assert [mode_of(request) for request in server.requests] == [*modes, modes[-1]]
    assert [shows_schema(request) for request in server.requests] == [False] + [True] * len(modes)


def test_a_server_that_ignores_the_schema_is_told_it():
    with StandIn(says("Red."), RED) as server:
        llm = OpenAILLM("m", server.url)
        assert [fill(llm).value.text for _ in range(2)] == ["Red.", "red"]
    assert [shows_schema(request) for request in server.requests] == [False, True]


@pytest.mark.parametrize(
    ("reply", "setting"),
    [
        (fails(400, "Maximum context length exceeded, response_format and max_tokens included"), "COMIND_LLM_WINDOW"),
        (fails(405, f"Something else about {KEY}"), "COMIND_LLM_URL"),
        (fails(401, f"Incorrect key {KEY[:9]}***"), "COMIND_LLM_API_KEY"),
        (fails(403, f"The key {KEY[:9]}***{KEY[-4:]} may not use m"), "may not use m.*COMIND_LLM_API_KEY"),
        (fails(404, "No such model"), "COMIND_LLM "),
    ],
)
def test_a_lasting_fault_names_its_setting_and_downgrades_nothing(reply, setting):
    with StandIn(reply, RED) as server:
        llm = OpenAILLM("m", server.url, KEY)
        with pytest.raises(ModelError, match=setting) as caught:
            fill(llm)
        assert fill(llm).attempts[0].mode == "json_schema"
    assert type(caught.value) is ModelError
    assert KEY[:9] not in f"{caught.value} {caught.value.attempts}"
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("hosted", "unknown", "wanted"),
    [(False, "max_tokens", "max_completion_tokens"), (True, "max_completion_tokens", "max_tokens")],
)
def test_it_learns_the_name_of_the_token_limit(hosted, unknown, wanted, monkeypatch):
    rejection = fails(400, f"Unsupported parameter: '{unknown}'")
    with StandIn(lambda request: rejection if unknown in request.json else RED) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        llm = OpenAILLM("m", None if hosted else server.url, KEY)
        assert [len(fill(llm).attempts) for _ in range(2)] == [2, 1]
    assert (server.requests[-1].json[wanted], mode_of(server.requests[-1])) == (300, "json_schema")


def test_a_schema_s_temperature_is_dropped_if_the_model_takes_none():
    class Exact(Answer):
        temperature: ClassVar[float] = 0

    rejection = fails(400, "Unsupported value: 'temperature' does not support 0 with this model.")
    with StandIn(lambda request: rejection if "temperature" in request.json else RED) as server:
        assert fill(OpenAILLM("m", server.url), Exact).value.text == "red"
    assert [request.json.get("temperature") for request in server.requests] == [0, None]


@pytest.mark.parametrize(
    ("reply", "error", "requests"),
    [
        (fails(429), ModelUnavailableError, 3),
        (fails(503), ModelUnavailableError, 3),
        (DROP, ModelUnavailableError, 3),
        (Reply(b"<html>\x00"), ModelUnavailableError, 3),
        (Reply({"choices": []}), ModelUnavailableError, 3),
        (says("The colour is", "error"), ModelUnavailableError, 3),
        (says(None, refusal="I will not."), ModelRefusalError, 2),
        (says("Well", "content_filter"), ModelRefusalError, 2),
        (fails(400, "Stopped by the content filter"), ModelRefusalError, 2),
        (fails(500, "Failed to parse input at pos 22: My grammar"), ModelReplyError, 3),
        (says(None), ModelReplyError, 3),
        (says("The colour is", "length"), ModelReplyError, 3),
        (says('{"text": "re', "length"), ModelReplyError, 3),
        (fails(400, "Bad response_format"), ModelError, 3),
    ],
)
def test_a_failure_is_tried_again_within_a_bound(reply, error, requests):
    with StandIn(reply) as server, pytest.raises(ModelError) as caught:
        fill(OpenAILLM("m", server.url))
    assert type(caught.value) is error
    assert len([attempt for attempt in caught.value.attempts if attempt.problem]) == len(server.requests) == requests
    with StandIn(reply, RED) as server:
        assert fill(OpenAILLM("m", server.url)).value.text == "red"


def test_a_timeout_is_tried_once_more():
    with StandIn(HANG) as server, pytest.raises(ModelTimeoutError, match="COMIND_LLM_TIMEOUT") as caught:
        fill(OpenAILLM("m", server.url, timeout=0.1))
    assert len(caught.value.attempts) == 2


def test_only_a_short_retry_after_is_waited_for(pauses):
    replies = fails(429, **{"Retry-After": "3"}), fails(429, **{"Retry-After": "600"}), RED
    with StandIn(*replies) as server, pytest.raises(ModelUnavailableError):
        fill(OpenAILLM("m", server.url))
    assert pauses == [3]


def test_a_repair_adds_only_the_schema_and_a_short_note():
    bad = says('{"text": "zebra", "notes": [' + "1, " * 500 + "1]}")
    with StandIn(bad, bad, RED) as server:
        assert [attempt.completion_tokens for attempt in fill(OpenAILLM("m", server.url)).attempts] == [7, 7, 7]
    for request in server.requests[1:]:
        _, user = request.json["messages"]
        assert shows_schema(request)
        assert "notes.0" in user["content"]
        assert len(user["content"]) - len(PROMPT[1].content) < 240
        assert b"zebra" not in request.body


def test_unstorable_characters_do_not_reach_the_value_or_the_attempt():
    with StandIn(says("a\x00\ud800😀")) as server:
        filled = fill(OpenAILLM("m", server.url))
    assert filled.value.text == filled.attempts[0].reply == "a\ufffd\ufffd😀"


def test_the_openai_key_is_not_sent_to_a_custom_url(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with StandIn(RED) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        for llm in OpenAILLM("m", server.url), OpenAILLM("m", server.url, "own"), OpenAILLM("m"):
            fill(llm)
        monkeypatch.delenv("OPENAI_API_KEY")
        with pytest.raises(ModelError, match="COMIND_LLM_API_KEY"):
            fill(OpenAILLM("m"))
    assert [request.headers["Authorization"] for request in server.requests] == [None, "Bearer own", f"Bearer {KEY}"]


def test_settings_choose_the_model():
    with StandIn(RED) as server:
        settings = load_settings(llm_url=server.url, llm_api_key=KEY, llm_window=4096)
        llm = llm_from("openai:qwen:7b", settings)
        fill(llm)
    [request] = server.requests
    assert (llm.name, llm.window, request.json["model"]) == ("openai:qwen:7b", 4096, "qwen:7b")
    assert request.headers["Authorization"] == f"Bearer {KEY}"
    assert llm_from(None, settings) is llm_from("none", settings) is None
    for spec in "gpt-4o", "openai", "openai:", "none:x":
        with pytest.raises(ConfigurationError, match="openai:<model>"):
            llm_from(spec, settings)


def test_the_library_is_not_loaded_before_the_first_call():
    code = "import sys, comind_pg.testing, comind_pg.providers as p; p.OpenAILLM('m'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"openai", "pydantic_ai"}.isdisjoint(loaded)


@pytest.mark.real_model
def test_a_real_model_fills_the_schema_and_rejects_a_long_prompt():
    llm = OpenAILLM("test", os.environ["COMIND_TEST_LLM_URL"], window=4096, timeout=300)
    with pytest.raises(ModelError, match="COMIND_LLM_WINDOW"):
        llm.fill([Message(role="user", content="word " * 5000)], Answer, max_tokens=10)
    filled = fill(llm)
    last = filled.attempts[-1]
    assert last.mode == "json_schema"
    assert min(last.prompt_tokens, last.completion_tokens) > 0
    assert filled.value.main.kind in ("fact", "wish")
    assert len(filled.value.notes) <= 1


def test_a_script_named_for_a_role_is_refused():
    with pytest.raises(ConfigurationError, match="critique="):
        ScriptedLLM("Noted.", critic={"conclusions": []})
