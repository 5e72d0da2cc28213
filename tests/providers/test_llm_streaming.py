"""OpenAILLM with a listener, settings and attachments."""

import os
from typing import ClassVar

import pytest
from pydantic import BaseModel

from comind_pg.errors import ModelError, ModelTimeoutError
from comind_pg.providers import Message, OpenAILLM, Proposal, StreamingLLM
from comind_pg.providers.llm import retry_loop
from comind_pg.types.llm import Attachment, ModelSettings
from tests.providers.test_llm import RED, Answer, fails, fill, says
from tests.providers.test_llm_actions import act
from tests.support.stand_in import StandIn
from tests.support.streams import Heard, events, unfinished

USAGE = {"choices": [], "usage": {"prompt_tokens": 21, "completion_tokens": 7}}


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def call_delta(arguments, name=None, **fields):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


STREAMED_RED = events(delta(content='{"text": '), delta(content='"red"}'), delta("stop"), USAGE, "[DONE]")


def heard_by(listener, url, **options):
    return OpenAILLM("m", url, **options).using(ModelSettings(), listener)


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(retry_loop, "sleep", lambda _: None)


def test_each_piece_is_heard_and_the_tokens_are_counted():
    pieces = ['{"text": "r', 'e\u2028d"}']
    reply = events(delta(reasoning="Hm."), *(delta(content=piece) for piece in pieces), delta("stop"), USAGE)
    with StandIn(reply) as server:
        llm = heard_by(heard := Heard(), server.url)
        filled = fill(llm)
    assert isinstance(llm, StreamingLLM)
    assert heard.requests == [["", *pieces, "", ""]]
    assert filled.value.text == "re\u2028d"
    assert [(each.prompt_tokens, each.completion_tokens) for each in filled.attempts] == [(21, 7)]
    assert server.requests[0].json["stream_options"] == {"include_usage": True}


@pytest.mark.parametrize(
    "deltas",
    [
        [
            call_delta("", "read", index=0, id="a"),
            call_delta('{"path"', "read", index=1, id="b"),
            call_delta('{"path": "a"}', index=0),
            call_delta(': "b"}', index=1),
        ],
        [call_delta('{"path": "a"}', "read", index=0, id="a"), call_delta('{"path": "b"}', "read", index=0, id="b")],
        [call_delta({"path": "a"}, "read"), call_delta('{"path"', "read"), call_delta(': "b"}')],
    ],
    ids=["interleaved", "one index", "no index"],
)
def test_tool_calls_are_put_together_and_not_heard_as_text(deltas):
    with StandIn(events(delta(content="Reading."), *deltas, delta("tool_calls"), "[DONE]")) as server:
        acted = act(heard_by(heard := Heard(), server.url))
    assert heard.texts == [acted.text] == ["Reading."]
    assert acted.calls == [Proposal(tool="read", arguments={"path": path}) for path in "ab"]


def test_a_whole_answer_to_a_request_for_a_stream_is_heard_at_once():
    with StandIn(RED) as server:
        filled = fill(heard_by(heard := Heard(), server.url))
    assert (heard.requests, filled.attempts[0].completion_tokens) == ([['{"text": "red"}']], 7)


@pytest.mark.parametrize("is_named", [True, False])
@pytest.mark.parametrize("parameter", ["stream_options", "stream"])
def test_a_server_that_rejects_a_part_of_streaming_is_soon_asked_without_it(parameter, is_named):
    rejection = fails(400, f"Unknown field {parameter}" if is_named else "")
    with StandIn(lambda request: rejection if parameter in request.json else RED) as server:
        llm = heard_by(heard := Heard(), server.url)
        assert fill(llm).value.text == "red"
        assert [attempt.mode for attempt in fill(llm).attempts] == ["json_schema"]
    assert heard.texts == ['{"text": "red"}']


@pytest.mark.parametrize(
    "broken",
    [
        events(delta(content="Half a"), delta("error"), "[DONE]"),
        events(delta(content="Half a"), {"error": {"message": "Overloaded"}}),
        events(delta(content="Half a")),
        events(delta(content="Half a"), '{"choi'),
        events(delta(content="Half a"), **{"Content-Length": "9999"}),
    ],
    ids=["finish reason", "error event", "early end", "half an event", "lost connection"],
)
def test_a_stream_that_breaks_off_is_asked_for_again(broken):
    with StandIn(broken, STREAMED_RED) as server:
        filled = fill(heard_by(heard := Heard(), server.url))
    assert ["".join(pieces) for pieces in heard.requests] == ["Half a", '{"text": "red"}']
    assert [(each.reply, bool(each.problem)) for each in filled.attempts] == [
        ("Half a", True),
        ('{"text": "red"}', False),
    ]


@pytest.mark.parametrize("error", [ValueError("stop"), KeyboardInterrupt()])
def test_what_the_listener_raises_closes_the_connection_and_passes_through(error):
    with unfinished(events(delta(content="One"))) as (url, hung_up):
        with pytest.raises(type(error)) as caught:
            fill(heard_by(Heard(error), url))
        assert hung_up.wait(5)
    assert caught.value is error


def test_a_stream_that_stalls_times_out():
    with unfinished(events(delta(content="One"))) as (url, _), pytest.raises(ModelTimeoutError) as caught:
        fill(heard_by(Heard(), url, timeout=0.3))
    assert caught.value.attempts[0].reply == "One"


def test_settings_apply_to_the_copy_alone_and_yield_to_a_schema_s_temperature():
    class Exact(Answer):
        temperature: ClassVar[float] = 0

    with StandIn(RED) as server:
        llm = OpenAILLM("m", server.url)
        tuned = llm.using(ModelSettings(temperature=0.7, reasoning_effort="low", max_tokens=200))
        fill(tuned), fill(tuned, Exact), fill(llm)
    sent = [tuple(map(each.json.get, ("temperature", "reasoning_effort", "max_tokens"))) for each in server.requests]
    assert sent == [(0.7, "low", 200), (0, "low", 200), (None, None, 300)]


def test_attachments_go_as_parts_and_stay_through_a_repair():
    attachments = (
        Attachment(url="https://example.com/a.png"),
        Attachment(media_type="image/png", data=b"abc"),
        Attachment(media_type="audio/mpeg", data=b"abc"),
        Attachment(media_type="application/pdf", data=b"abc"),
    )
    with StandIn(says(""), RED) as server:
        prompt = [Message(role="user", content="Look.", attachments=attachments)]
        OpenAILLM("m", server.url).fill(prompt, Answer, max_tokens=300)
    for request in server.requests:
        text, *parts = request.json["messages"][-1]["content"]
        assert text["text"].startswith("Look.")
        assert parts == [
            {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}},
            {"type": "image_url", "image_url": {"url": "data:image/png;base64,YWJj"}},
            {"type": "input_audio", "input_audio": {"data": "YWJj", "format": "mp3"}},
            {"type": "file", "file": {"filename": "attachment.pdf", "file_data": "data:application/pdf;base64,YWJj"}},
        ]


def test_a_document_by_url_is_refused_before_any_request():
    document = Attachment(media_type="application/pdf", url="https://example.com/a.pdf")
    with StandIn(RED) as server, pytest.raises(ModelError, match="only images by URL"):
        OpenAILLM("m", server.url).act([Message(role="user", content="", attachments=(document,))], [], max_tokens=9)
    assert server.requests == []


@pytest.mark.real_model
def test_a_real_server_streams_its_reply_and_counts_it():
    llm = OpenAILLM("test", os.environ["COMIND_TEST_LLM_URL"], timeout=300)

    class Choice(BaseModel):
        is_red: bool

    last = fill(llm.using(ModelSettings(temperature=0), heard := Heard()), Choice).attempts[-1]
    assert len(heard.texts) > 1
    assert "".join(heard.texts) == last.reply
    assert min(last.prompt_tokens, last.completion_tokens) > 0
