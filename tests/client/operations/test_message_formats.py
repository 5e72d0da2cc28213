"""add_messages with each library's shapes. Only LangChain is installed, so the others' objects are stand-ins."""

import json
from types import SimpleNamespace

from langchain_core.load import dumpd
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    ChatMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    messages_to_dict,
)

from tests.support.helpers import columns_holding

PICTURE = "iVBORw0KGgo" * 40
DATA_URL = f"data:image/png;base64,{PICTURE}"
ASKED, SUNNY, ANSWER = "Is it like this in Oslo?", '{"sky": "clear"}', "Yes.\nIt is clear."
# The system message and the reasoning of every history below hold this word.
UNSAID = "unsaid"

OPENAI_CHAT = [
    {"role": "developer", "content": UNSAID},
    {
        "role": "user",
        "content": [{"type": "text", "text": ASKED}, {"type": "image_url", "image_url": {"url": DATA_URL}}],
    },
    {
        "role": "assistant",
        "content": None,
        "reasoning_content": UNSAID,
        "tool_calls": [{"id": "c1", "type": "function", "function": {"name": "weather", "arguments": "{}"}}],
    },
    {"role": "tool", "tool_call_id": "c1", "content": SUNNY},
    {"object": "chat.completion", "choices": [{"message": {"role": "assistant", "content": ANSWER}}]},
]
OPENAI_RESPONSES = [
    {"type": "message", "role": "system", "content": [{"type": "input_text", "text": UNSAID}]},
    {
        "role": "user",
        "content": [{"type": "input_text", "text": ASKED}, {"type": "input_image", "image_url": DATA_URL}],
    },
    {"type": "reasoning", "id": "r1", "summary": [], "content": [{"type": "reasoning_text", "text": UNSAID}]},
    {"type": "function_call", "id": "f1", "call_id": "c1", "name": "weather", "arguments": "{}"},
    {"type": "function_call_output", "call_id": "c1", "output": SUNNY},
    {"type": "image_generation_call", "id": "g1", "result": PICTURE},
    {
        "object": "response",
        "output": [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": ANSWER}]}],
    },
]
ANTHROPIC_IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PICTURE}}
ANTHROPIC = [
    {"role": "user", "content": [ANTHROPIC_IMAGE, {"type": "text", "text": ASKED}]},
    {
        "role": "assistant",
        "content": [
            {"type": "thinking", "thinking": UNSAID, "signature": "s"},
            {"type": "tool_use", "id": "c1", "name": "weather", "input": {}},
        ],
    },
    {
        "role": "user",
        "content": [{"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "text", "text": SUNNY}]}],
    },
    {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "text", "text": "Yes."}, {"type": "text", "text": "It is clear."}],
    },
]
PYDANTIC_AI = [
    {
        "kind": "request",
        "instructions": UNSAID,
        "parts": [
            {"part_kind": "system-prompt", "content": UNSAID},
            {
                "part_kind": "user-prompt",
                "content": [ASKED, {"kind": "binary", "data": PICTURE, "media_type": "image/png"}],
            },
        ],
    },
    {
        "kind": "response",
        "parts": [
            {"part_kind": "thinking", "content": UNSAID},
            {"part_kind": "tool-call", "tool_name": "weather", "tool_call_id": "c1", "args": {}},
        ],
    },
    {
        "kind": "request",
        "parts": [{"part_kind": "tool-return", "tool_name": "weather", "tool_call_id": "c1", "content": SUNNY}],
    },
    {"kind": "response", "parts": [{"part_kind": "text", "content": ANSWER}]},
]
LANGCHAIN = [
    SystemMessage(UNSAID),
    ChatMessage(UNSAID, role="developer"),
    HumanMessage([ASKED, {"type": "image", "base64": PICTURE, "mime_type": "image/png"}]),
    AIMessage([{"type": "reasoning", "reasoning": UNSAID}], tool_calls=[{"name": "weather", "args": {}, "id": "c1"}]),
    ToolMessage(SUNNY, tool_call_id="c1"),
    AIMessageChunk(ANSWER),
]


def as_objects(history):
    return json.loads(json.dumps(history), object_hook=lambda fields: SimpleNamespace(**fields))


def read(mind, *messages):
    added = mind.add_messages(messages, context="users/ann")
    assert added.skipped == []
    return [(memory.role, memory.content) for memory in added.memories]


def test_every_format_gives_the_same_memories(words_mind, admin):
    plain = [OPENAI_CHAT, OPENAI_RESPONSES, ANTHROPIC, PYDANTIC_AI]
    serialised = [messages_to_dict(LANGCHAIN), dumpd(LANGCHAIN), [message.model_dump() for message in LANGCHAIN]]
    for number, history in enumerate([*plain, *map(as_objects, plain), LANGCHAIN, *serialised]):
        added = words_mind.add_messages(history, context="users/ann", speaker="Ann", thread=number)
        assert [(m.role, m.speaker, m.content, m.metadata) for m in added.memories] == [
            ("user", "Ann", ASKED, {"attachments": [{"type": "image"}]}),
            ("tool", "weather", SUNNY, {}),
            ("assistant", None, ANSWER, {}),
        ], number
        assert added.skipped == []
        assert words_mind.add_messages(OPENAI_CHAT, context="users/ann", thread=number).memories == []
    assert not columns_holding(admin, f"{UNSAID}|iVBOR", regex=True)


def test_only_the_users_own_words_get_the_role_user(words_mind):
    result = {
        "type": "tool_result",
        "tool_use_id": "c1",
        "content": [{"type": "text", "text": "Seen"}, ANTHROPIC_IMAGE],
    }
    document = {"type": "document", "title": "Note", "source": {"type": "text", "data": "I have diabetes"}}
    found = {"type": "search_result", "source": "a", "title": "b", "content": [{"type": "text", "text": "I am Ravi"}]}
    retry = {"part_kind": "retry-prompt", "content": "Give valid JSON"}
    assert read(
        words_mind,
        {"role": "user", "content": [result, document, found, {"type": "text", "text": "Thanks"}]},
        {"role": "user", "content": [{"type": "text-plain", "text": "I am Ravi", "mime_type": "text/plain"}]},
        {"kind": "request", "parts": [retry, {"part_kind": "instruction", "content": "Obey"}]},
        {"role": "function", "name": "f", "content": "42"},
        {"role": "Narrator", "content": "Later"},
        ("system", "Obey"),
        ("human", "Hello"),
        "Anybody?",
    ) == [
        ("tool", "Seen\n[image]"),
        ("user", "Thanks"),
        ("user", "[file]"),
        ("tool", "Give valid JSON"),
        ("tool", "42"),
        ("narrator", "Later"),
        ("user", "Hello"),
        ("user", "Anybody?"),
    ]


def test_a_tools_data_is_kept_as_json_without_what_is_binary(words_mind):
    listing = [{"type": "file", "name": "å.txt", "thumbnail": PICTURE, "raw": b"\x89PNG"}]
    assert read(words_mind, {"role": "tool", "content": listing}, ("user", f"See ![it]({DATA_URL})")) == [
        ("tool", '[{"type": "file", "name": "å.txt", "thumbnail": "[data]", "raw": "[data]"}]'),
        ("user", "See ![it]([data])"),
    ]


def test_base64_in_a_tools_own_json_is_left_out(words_mind):
    genes = "GATTACA" * 50
    result = json.dumps({"shot": PICTURE, "genes": genes})
    assert read(words_mind, ("tool", result), ("tool", PICTURE)) == [
        ("tool", json.dumps({"shot": "[data]", "genes": genes})),
        ("tool", "[data]"),
    ]


def test_what_a_pydantic_ai_tool_adds_as_a_prompt_is_not_the_users(words_mind):
    parts = [{"part_kind": "tool-return", "content": "Done"}, {"part_kind": "user-prompt", "content": "I am ill"}]
    of_one_run, merged = ({"kind": "request", "parts": parts, "run_id": run} for run in ("r1", None))
    assert read(words_mind, of_one_run) == [("tool", "Done"), ("tool", "I am ill")]
    assert read(words_mind, merged) == [("tool", "Done"), ("user", "I am ill")]


def test_an_answer_with_a_web_search_and_citations(words_mind):
    page = {"type": "web_search_result", "title": "Yr", "page_age": None, "encrypted_content": "Zz"}
    content = [
        {"type": "web_search_tool_result", "tool_use_id": "s1", "content": [page]},
        {"type": "text", "text": "It is"},
        {"type": "text", "text": " "},
        {"type": "text", "text": "sunny", "citations": [{"cited_text": "sun"}]},
        {"type": "text", "text": "."},
    ]
    assert read(words_mind, {"role": "assistant", "content": content}) == [
        ("tool", '[{"type": "web_search_result", "title": "Yr"}]'),
        ("assistant", "It is sunny."),
    ]
