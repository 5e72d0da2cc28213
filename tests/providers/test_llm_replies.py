"""Reading replies, through the scripted model, which shares the adapter's parser."""

import json
from concurrent.futures import ThreadPoolExecutor
from typing import ClassVar

import pytest
from pydantic import BaseModel

from comind_pg.errors import ConfigurationError, ModelReplyError, ModelTimeoutError
from comind_pg.providers import Message
from comind_pg.testing import ScriptedLLM

PROMPT = [Message(role="system", content="Be brief."), Message(role="user", content="Who did it?")]


class Answer(BaseModel):
    plain_text_field: ClassVar[str] = "text"
    text: str
    cited: list[str] = []


class Note(BaseModel):
    content: str
    weight: float = 0.5
    tags: list[str] = []


class Critique(BaseModel):
    notes: list[Note] = []


def fill(llm, schema=Answer):
    return llm.fill(PROMPT, schema, max_tokens=100)


@pytest.mark.parametrize(
    "reply",
    [
        '{"text": "the cook"}',
        '```json\n{"text": "the cook"}\n```',
        '<think>Maybe {"text": "the maid"}?</think>{"text": "the cook"}',
        'Maybe {"text": "the maid"}?</think>\n{"text": "the cook"}',
        'Given {x} and {"y": 1}, I say: {"text": "the cook"} Anything else?',
        '{"text": "the cook", "cited": ["m',
        '```json\n{"text": "the cook"\n```',
        "<think>Hm.</think> the cook",
    ],
)
def test_the_answer_is_found(reply):
    assert fill(ScriptedLLM(reply)).value == Answer(text="the cook")


@pytest.mark.parametrize(
    "prose",
    ["[m1] says so.", 'Send {"port": 80} or {}.', "```python\nx = {1: 2}\n```", "42", "End with </think> here."],
)
def test_prose_is_kept_whole(prose):
    assert fill(ScriptedLLM(prose)).value.text == prose


@pytest.mark.parametrize(
    "reply",
    [
        " \n",
        "<think>Still thinking",
        '{"text": "the co',
        'Here: {"cited": ["m1"], "text": "the co',
        '{"text": "a 5" nail"}',
        "{'text': 'the cook'}",
        "Here: {text: the cook}",
        '{"verdict": "the cook"}',
        '{"text": 5}',
        "```json",
        "null",
        pytest.param('{"text":' + "[" * 50_000, id="endless nesting"),
    ],
)
def test_a_failed_attempt_at_json_is_not_passed_off_as_an_answer(reply):
    with pytest.raises(ModelReplyError) as caught:
        fill(ScriptedLLM(reply))
    assert [attempt.reply for attempt in caught.value.attempts] == [reply]


@pytest.mark.parametrize(
    "reply", ["Nothing to note.", '{"other": 1}', '{"notes": [{"content": "a", "weight": NaN}]}', '{"notes": [{"con']
)
def test_defaults_do_not_hide_a_bad_reply(reply):
    with pytest.raises(ModelReplyError):
        fill(ScriptedLLM(critique=reply), Critique)


def test_a_cut_anywhere_keeps_exactly_the_whole_items():
    notes = [Note(content=f'say "{n}", }}] \\ é😀', weight=0.125, tags=["a", "b"]) for n in range(3)]
    items = [json.dumps(note.model_dump()) for note in notes]
    whole = '{"notes": [' + ", ".join(items) + "]}"
    for end in range(whole.index(items[0]) + len(items[0]), len(whole)):
        filled = fill(ScriptedLLM(critique=whole[:end]), Critique)
        assert filled.value.notes == notes[: sum(item in whole[:end] for item in items)]
        assert "cut short" in filled.attempts[0].problem


@pytest.mark.parametrize(
    "reply", ["a\x00\ud800😀", r'{"text": "a\u0000\ud800\ud83d\ude00"}', {"text": "a\x00\ud800😀"}]
)
def test_unstorable_characters_are_replaced(reply):
    filled = fill(ScriptedLLM(reply))
    assert filled.value.text == "a\ufffd\ufffd😀"
    assert b"\x00" not in filled.attempts[0].reply.encode()


def test_a_script_is_given_in_turn_and_its_last_reply_repeats():
    llm = ScriptedLLM(["one", ModelTimeoutError("slow"), lambda prompt: {"text": prompt}])
    assert fill(llm).value.text == "one"
    with pytest.raises(ModelTimeoutError):
        fill(llm)
    assert [fill(llm).value.text for _ in range(2)] == ["Be brief.\n\nWho did it?"] * 2
    assert [(call.schema, list(call.messages)) for call in llm.calls] == [("answer", PROMPT)] * 4
    assert fill(llm).attempts[0].prompt_tokens is None


def test_an_unscripted_schema_gets_its_defaults_if_it_has_them():
    assert fill(ScriptedLLM(), Critique).value == Critique()
    with pytest.raises(ModelReplyError, match="no script"):
        fill(ScriptedLLM())
    with pytest.raises(ConfigurationError, match="empty"):
        ScriptedLLM([])


def test_threads_each_get_their_own_reply():
    replies = [f"reply {n}" for n in range(200)]
    llm = ScriptedLLM(replies)
    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(lambda _: fill(llm).value.text, replies)) == sorted(replies)
