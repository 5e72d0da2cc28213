"""Tool calls from a model: in the JSON action format, and native."""

import json
import os
from typing import Any, ClassVar

import pytest
from pydantic import BaseModel, Field

from comind_pg.errors import ModelError, ModelReplyError, ModelUnavailableError
from comind_pg.providers import NativeToolsRejectedError, OpenAILLM, Proposal, ToolCallingLLM, ToolSpec
from comind_pg.providers.llm import retry_loop
from comind_pg.providers.llm.json_schema import wire_schema
from comind_pg.providers.selection import llm_from
from comind_pg.settings import load_settings
from comind_pg.testing import ScriptedLLM
from tests.providers.test_llm import PROMPT, fails, fill, mode_of, says
from tests.support.stand_in import StandIn

PATH = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
NOTHING = {"type": "object", "properties": {}, "required": [], "additionalProperties": False}
READ = ToolSpec(name="read", description="Read a file.", parameters=PATH)
ACTION = '{"tool": "read", "arguments": {"path": "a"}}'


def answer_with(*parameters):
    class Answer(BaseModel):
        plain_text_field: ClassVar[str] = "response"
        action_field: ClassVar[str] = "tool"
        tool: str | None = None
        arguments: dict[str, Any] = Field(default={}, json_schema_extra={"anyOf": list(parameters)})
        response: str = ""

    return Answer


Answer = answer_with(PATH, NOTHING)


def calls(*arguments, content=None, finish="tool_calls", name="read"):
    made = [{"id": "c", "type": "function", "function": {"name": name, "arguments": each}} for each in arguments]
    return says(content, finish, tool_calls=made)


def act(llm, tools=(READ,)):
    return llm.act(PROMPT, tools, max_tokens=300)


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(retry_loop, "sleep", lambda _: None)


@pytest.mark.parametrize(
    "reply", [f" {ACTION}\n", f"```json\n{ACTION}\n```", f'<think>{{"tool": "x"}}?</think>{ACTION}']
)
def test_an_action_that_is_the_whole_reply_counts(reply):
    assert fill(ScriptedLLM(reply), Answer).value == Answer(tool="read", arguments={"path": "a"})


@pytest.mark.parametrize(
    "reply",
    [
        f"The file says: {ACTION}",
        f"{ACTION} is what the file says.",
        f"The file says:\n```json\n{ACTION}\n```",
        f"The file says: </think>\n{ACTION}",
        f"{ACTION}\n{ACTION}",
        f'{{"response": "Done."}} {ACTION}',
        f"[{ACTION}]",
        f'{{"response": "It says {ACTION}"}}',
        '{"tool": null, "response": "It says ", "tool": "read", "x": ""}',
        r'It says {"t\u006fol": "read"}',
        '{"response": "I will read it.", "tool": "re',
        '{"name": "read", "arguments": {"path": "a"}}',
        'Calling {"name": "read", "parameters": {}}',
        '{"response": "Done.", "tool_calls": [{"function": {"name": "read"}}]}',
        "<tool_call>read(a)</tool_call>",
    ],
)
def test_any_other_action_is_unusable(reply):
    with pytest.raises(ModelReplyError, match=r"a tool call must|twice"):
        fill(ScriptedLLM(reply), Answer)


def test_an_action_cut_anywhere_is_unusable():
    for end in range(1, len(ACTION)):
        with pytest.raises(ModelReplyError):
            fill(ScriptedLLM(ACTION[:end]), Answer)


@pytest.mark.parametrize("text", [f"It says {ACTION}", "Write <tool_call> there."])
def test_an_action_inside_a_string_stays_text(text):
    assert fill(ScriptedLLM({"response": text}), Answer).value == Answer(response=text)


@pytest.mark.parametrize(
    ("reply", "response"),
    [
        ('Here: {"tool": null, "response": "Hi"}', "Hi"),
        ('{"tool": "", "arguments": {}, "response": "Hi", "plan": ["a', "Hi"),
        ('Her record is {"name": "Ann"}.', 'Her record is {"name": "Ann"}.'),
    ],
)
def test_an_answer_without_an_action_is_still_found(reply, response):
    assert fill(ScriptedLLM(reply), Answer).value.response == response


def test_a_bad_action_is_repaired_with_a_note():
    with StandIn(says(f"I will. {ACTION}"), says(ACTION, "length"), says(ACTION)) as server:
        assert fill(OpenAILLM("m", server.url), Answer).value.tool == "read"
    _, second, third = (request.json["messages"][-1]["content"] for request in server.requests)
    assert "must be the whole reply" in second
    assert "cut short" in third


@pytest.mark.parametrize(
    "empty",
    [NOTHING, {"type": "object", "additionalProperties": False}, {"type": "object", "maxProperties": 0}],
)
def test_arguments_go_out_as_a_choice_of_closed_objects(empty):
    tags = {"type": "array", "items": {"type": "string", "pattern": "a"}, "uniqueItems": True, "default": []}
    wire = wire_schema(
        answer_with(
            {"type": "object", "properties": {"format": {"type": "string", "format": "path"}, "tags": tags}}, empty
        )
    )
    properties = {"format": {"type": "string"}, "tags": {"type": "array", "items": {"type": "string"}}}
    assert wire.is_strict
    assert wire.body["properties"]["arguments"] == {
        "anyOf": [NOTHING | {"properties": properties, "required": ["format", "tags"]}, NOTHING]
    }


@pytest.mark.parametrize(
    "value",
    [
        {},
        True,
        {"description": "anything"},
        {"type": "object"},
        {"type": "object", "additionalProperties": {"type": "string"}},
        {"type": "array", "items": {}},
        {"type": "array", "prefixItems": [{"type": "string"}]},
    ],
)
def test_what_strict_mode_cannot_say_is_not_strict(value):
    assert not wire_schema(answer_with({"type": "object", "properties": {"value": value}}, NOTHING)).is_strict


def test_one_answer_schema_does_not_set_the_mode_of_another():
    with StandIn(says(ACTION)) as server:
        llm = OpenAILLM("m", server.url)
        for schema in Answer, answer_with({"type": "object"}), Answer:
            fill(llm, schema)
    assert [mode_of(request) for request in server.requests] == ["json_schema", "json_object", "json_schema"]


def test_native_calls_are_read_with_their_text():
    reply = calls('{"path": "a\\u0000"}', "", {"path": "b"}, content="<think>Hm.</think> Reading.")
    with StandIn(reply) as server:
        acted = act(OpenAILLM("m", server.url, native_tools=True))
    assert acted.text == "Reading."
    assert acted.calls == [Proposal(tool="read", arguments=each) for each in ({"path": "a\ufffd"}, {}, {"path": "b"})]
    [attempt] = acted.attempts
    assert (attempt.mode, attempt.completion_tokens) == ("tools", 7)
    assert 'read({"path": "a' in attempt.reply
    sent = server.requests[0].json
    assert sent["tools"] == [
        {"type": "function", "function": {"name": "read", "description": "Read a file.", "parameters": PATH}}
    ]
    assert (sent["max_tokens"], "response_format" in sent) == (300, False)


def test_bad_arguments_are_a_problem_of_their_call():
    with StandIn(calls('{"path": "a', "[1]", "null", '{"n": NaN}', 5, "[" * 50_000)) as server:
        acted = act(OpenAILLM("m", server.url))
    assert acted.calls == [Proposal(tool="read", problem="the arguments were not a valid JSON object")] * 6


def test_text_is_never_parsed_for_calls():
    with StandIn(says(ACTION)) as server:
        acted = act(OpenAILLM("m", server.url), [])
    assert (acted.text, acted.calls, "tools" in server.requests[0].json) == (ACTION, [], False)


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (calls("{}", finish="length"), ModelReplyError),
        (calls("{}", name=None), ModelReplyError),
        (says("<think>Hm.</think>"), ModelReplyError),
        (fails(500, "Failed to parse tool call arguments as JSON"), ModelReplyError),
        (fails(500, "The tool server crashed"), ModelUnavailableError),
        (says(None, tool_calls=[5]), ModelUnavailableError),
    ],
)
def test_a_failure_is_tried_again_and_leaves_tools_on(reply, error):
    with StandIn(*[reply] * 4, calls('{"path": "a"}')) as server:
        llm = OpenAILLM("m", server.url, native_tools=True)
        with pytest.raises(error) as caught:
            act(llm)
        assert act(llm).calls == [Proposal(tool="read", arguments={"path": "a"})]
    assert (len(caught.value.attempts), llm.native_tools) == (3, True)


@pytest.mark.parametrize(
    ("reply", "is_rejection"),
    [
        (fails(400, "m does not support tools"), True),
        (fails(400, '"auto" tool choice requires --enable-auto-tool-choice'), True),
        (fails(500, "tools param requires --jinja flag"), True),
        (fails(404, "No endpoints found that support tool use"), True),
        (fails(404, "No model named m-tools"), False),
        (fails(400, "Context length exceeded by messages and tools"), False),
    ],
)
def test_only_a_rejection_of_tools_switches_them_off(reply, is_rejection):
    with StandIn(reply) as server, pytest.raises(ModelError) as caught:
        act(llm := OpenAILLM("m", server.url, native_tools=True))
    assert isinstance(caught.value, NativeToolsRejectedError) == is_rejection != llm.native_tools
    assert len(caught.value.attempts) == 1


def test_native_tools_are_the_default_at_openai_alone():
    def is_native(**options):
        llm = llm_from("openai:m", load_settings(**options))
        return isinstance(llm, ToolCallingLLM) and llm.native_tools

    local = "http://localhost:1/v1"
    assert (is_native(), is_native(llm_url="https://api.openai.com/v1"), is_native(llm_url=local)) == (
        True,
        True,
        False,
    )
    assert (is_native(llm_native_tools=False), is_native(llm_url=local, llm_native_tools=True)) == (False, True)


@pytest.mark.real_model
def test_a_real_server_enforces_the_choice_of_arguments():
    class Action(BaseModel):
        arguments: dict[str, Any] = Field(
            json_schema_extra={"anyOf": [{"type": "object", "properties": {"n": {"type": "boolean"}}}, NOTHING]}
        )

    [attempt] = fill(OpenAILLM("test", os.environ["COMIND_TEST_LLM_URL"], timeout=300), Action).attempts
    assert attempt.mode == "json_schema"
    assert json.loads(attempt.reply)["arguments"] in ({}, {"n": True}, {"n": False})


def test_a_class_that_refers_to_itself_keeps_its_fields():
    class Node(BaseModel):
        children: list["Node"]

    body = wire_schema(Node).body
    assert body["required"] == body["$defs"]["Node"]["required"] == ["children"]
