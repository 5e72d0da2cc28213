"""How OpenAILLM adapts to a server: its limits, what it rejects, a prompt that it cuts, and Azure's URLs."""

import pytest

from comind_pg.errors import ModelError, ModelReplyError, NativeToolsRejectedError, PromptCutError
from comind_pg.providers import Message, OpenAIEmbedder, OpenAILLM
from comind_pg.providers.llm import retry_loop
from comind_pg.types.llm import ModelSettings
from tests.providers.test_llm import KEY, PROMPT, RED, Answer, fails, fill, mode_of, says
from tests.providers.test_llm_actions import act
from tests.support.stand_in import HANG, Reply, StandIn


def counted(reply, **usage):
    return Reply(reply.body | {"usage": usage})


def limits(server):
    return [request.json["max_tokens"] for request in server.requests]


def thinking_for(tokens, cut=None):
    return lambda request: RED if request.json["max_tokens"] > tokens else cut or says("", "length")


@pytest.mark.parametrize(
    "cut",
    [
        says(None, "length"),
        says("<think>Let me see", "length"),
        counted(says('{"te', "length"), completion_tokens=300, completion_tokens_details={"reasoning_tokens": 298}),
    ],
)
def test_a_limit_spent_on_thinking_is_raised_and_remembered(cut):
    with StandIn(thinking_for(5000, cut)) as server:
        llm = OpenAILLM("m", server.url)
        assert [fill(llm).value.text for _ in range(2)] == ["red", "red"]
    assert limits(server) == [300, 8192, 8192]
    assert b"shorter" not in server.requests[1].body


@pytest.mark.parametrize(("own_limit", "sent"), [(300, [300]), (None, [300, 8192, 32768])])
def test_thinking_without_end_fails_with_the_setting_s_name(own_limit, sent):
    with StandIn(says("", "length")) as server, pytest.raises(ModelReplyError, match=r"max_tokens.*LLM_SETTINGS"):
        fill(OpenAILLM("m", server.url).using(ModelSettings(max_tokens=own_limit)))
    assert limits(server) == sent


def test_a_raised_limit_that_is_rejected_is_not_lowered_to_one_that_was_spent():
    replies = says("", "length"), fails(400, "max_tokens is at most 4096")
    with StandIn(*replies) as server, pytest.raises(ModelReplyError, match="thinking"):
        OpenAILLM("m", server.url).act(PROMPT, [], max_tokens=4096)
    assert limits(server) == [4096, 16384]


def test_only_the_default_timeout_grows_for_a_model_that_thinks(monkeypatch):
    monkeypatch.setattr(retry_loop, "DEFAULT_TIMEOUT", 0.05)
    monkeypatch.setattr(retry_loop, "THINKING_TIMEOUT", 0.15)
    with StandIn(HANG) as server:
        for timeout, effort, waited in (0.05, None, 0.05), (0.05, "high", 0.15), (0.04, "high", 0.04):
            with pytest.raises(ModelError, match=f"within {waited} s"):
                fill(OpenAILLM("m", server.url, timeout=timeout).using(ModelSettings(reasoning_effort=effort)))


@pytest.mark.parametrize(
    ("complaint", "tried"),
    [
        ("max_tokens is too large: 16384. gpt-4o-2024-05-13 supports at most 4096 completion tokens", [16384, 4096]),
        ("Invalid max_tokens value, the valid range of max_tokens is [1, 4000]", [16384, 4000]),
        ("This model's maximum context length is 8192 tokens, and you asked for more", [16384, 8192, 4096]),
        ("", [16384, 16384, 16384, 4096]),
    ],
)
def test_a_limit_that_is_too_large_is_lowered_and_remembered(complaint, tried):
    with StandIn(lambda request: fails(400, complaint) if request.json["max_tokens"] > 4096 else RED) as server:
        llm = OpenAILLM("m", server.url)
        for _ in range(2):
            llm.fill(PROMPT, Answer, max_tokens=16384)
    assert limits(server) == [*tried, tried[-1]]
    assert mode_of(server.requests[-1]) == "json_schema"


def test_a_limit_lowered_for_a_long_prompt_does_not_bind_a_short_one():
    with StandIn(fails(400, "The context length is exceeded"), RED) as server:
        llm = OpenAILLM("m", server.url)
        for text in "word " * 4000, "word":
            llm.fill([Message(role="user", content=text)], Answer, max_tokens=4096)
    assert limits(server) == [4096, 2048, 4096]


@pytest.mark.parametrize("complaint", ['"m" does not support thinking', "Bad request"])
def test_a_rejected_setting_is_dropped_with_one_warning_and_the_others_stay(complaint, caplog):
    def reply(request):
        return fails(400, complaint) if request.json.get("reasoning_effort") == "xhigh" else RED

    with StandIn(reply) as server:
        llm = OpenAILLM("m", server.url)
        for effort in "xhigh", "xhigh", "low":
            fill(llm.using(ModelSettings(temperature=0.5, reasoning_effort=effort)))
    sent = [
        (mode_of(each), each.json["temperature"], each.json.get("reasoning_effort")) for each in server.requests[-2:]
    ]
    assert sent == [("json_schema", 0.5, None), ("json_schema", 0.5, "low")]
    [warning] = caplog.messages
    assert "reasoning_effort=xhigh" in warning


def test_a_bare_rejection_of_a_schema_tries_the_next_mode():
    with StandIn(lambda request: Reply(status=400) if mode_of(request) == "json_schema" else RED) as server:
        llm = OpenAILLM("m", server.url)
        fill(llm), fill(llm)
    assert [mode_of(request) for request in server.requests] == ["json_schema", "json_object", "json_object"]


def test_a_downgrade_that_did_not_help_is_forgotten():
    with StandIn(*[fails(400, "Bad image")] * 4, RED) as server:
        llm = OpenAILLM("m", server.url, native_tools=True)
        with pytest.raises(NativeToolsRejectedError):
            act(llm)
        assert not llm.native_tools
        with pytest.raises(ModelError, match="Bad image"):
            fill(llm)
        assert (llm.native_tools, fill(llm).attempts[0].mode) == (True, "json_schema")


@pytest.mark.parametrize("complaint", ["Function tools with reasoning_effort are not supported", ""])
def test_refused_tools_give_way_and_the_reasoning_stays(complaint):
    with StandIn(lambda request: fails(400, complaint) if "tools" in request.json else RED) as server:
        llm = OpenAILLM("m", server.url, native_tools=True)
        tuned = llm.using(ModelSettings(reasoning_effort="high"))
        with pytest.raises(NativeToolsRejectedError):
            act(tuned)
        fill(tuned)
    assert (llm.native_tools, server.requests[-1].json["reasoning_effort"]) == (False, "high")


def words(count, role="user"):
    return Message(role=role, content="garden " * count)


def tokens_of(messages):
    return sum(len(message["content"].split()) + 5 for message in messages)


def ollama(window):
    """Drops the oldest messages that are not the system's, and then cuts what is left."""

    def reply(request):
        system, *rest = request.json["messages"]
        while len(rest) > 1 and tokens_of([system, *rest]) > window:
            rest.pop(0)
        return counted(RED, prompt_tokens=min(tokens_of([system, *rest]), window))

    return reply


@pytest.mark.parametrize(
    ("window", "prompt"),
    [
        (4096, [words(6000, "system"), words(10)]),
        (4096, [words(4200, "system"), words(10)]),
        (4096, [words(100, "system"), words(5000), words(5, "assistant"), words(10)]),
        (4096, [words(100, "system"), *[words(300), words(300, "assistant")] * 12, words(10)]),
        (2048, [words(100, "system"), words(5000)]),
        (8192, [words(100, "system"), words(12000)]),
    ],
    ids=["long", "barely too long", "one message dropped", "many dropped", "small window", "large window"],
)
def test_a_cut_prompt_lowers_the_window_with_one_warning(window, prompt, caplog):
    with StandIn(ollama(window)) as server:
        llm = OpenAILLM("m", server.url)
        with pytest.raises(PromptCutError) as caught:
            llm.using(ModelSettings()).fill(prompt, Answer, max_tokens=300)
        assert llm.window == window
        assert llm.fill([words(100, "system"), words(window // 2)], Answer, max_tokens=300).value.text == "red"
    assert "read only" in caught.value.attempts[-1].problem
    [warning] = caplog.messages
    assert "OLLAMA_CONTEXT_LENGTH" in warning
    assert "COMIND_LLM_WINDOW" in warning


@pytest.mark.parametrize(
    "usage",
    [
        {},
        {"prompt_tokens": 0},
        {"prompt_tokens": 21},
        {"prompt_tokens": 1000},
        {"prompt_tokens": 5500},
        {"prompt_tokens": 2500, "cache_read_input_tokens": 4000},
        {"prompt_tokens": 2500, "prompt_tokens_details": {"cached_tokens": 4000}},
    ],
)
def test_other_low_counts_are_no_cut(usage):
    with StandIn(counted(RED, **usage)) as server:
        llm = OpenAILLM("m", server.url)
        llm.fill([words(3000, "system"), words(3000)], Answer, max_tokens=300)
    assert (llm.window, len(server.requests)) == (16_384, 1)


def test_a_low_count_is_no_cut_if_the_server_has_read_as_much_before():
    with StandIn(counted(RED, prompt_tokens=7000), counted(RED, prompt_tokens=3000)) as server:
        llm = OpenAILLM("m", server.url)
        for _ in range(2):
            llm.fill([words(3000, "system"), words(3000)], Answer, max_tokens=300)
    assert llm.window == 16_384


def test_a_prompt_that_fills_a_power_of_two_by_chance_is_checked_once():
    with StandIn(ollama(32_768)) as server:
        llm = OpenAILLM("m", server.url)
        filled = [llm.fill([words(86, "system"), words(4000)], Answer, max_tokens=300) for _ in range(2)]
    assert [each.attempts[-1].prompt_tokens for each in filled] == [4096, 4096]
    assert (llm.window, limits(server)) == (16_384, [300, 16, 300])


@pytest.mark.parametrize("operation", ["", "/", "/chat/completions"])
def test_an_azure_url_keeps_its_version_and_gets_its_header(operation):
    with StandIn(RED) as server:
        fill(OpenAILLM("m", f"{server.url}/openai/deployments/d{operation}?api-version=2024-10-21", KEY))
    [request] = server.requests
    assert request.path == "/openai/deployments/d/chat/completions?api-version=2024-10-21"
    assert request.headers["api-key"] == KEY


def test_the_embedder_takes_an_azure_url_too():
    with StandIn(Reply({"data": [{"index": 0, "embedding": [0.6, 0.8]}]})) as server:
        embedder = OpenAIEmbedder("m", f"{server.url}/openai/deployments/d?api-version=2024-10-21", KEY)
        assert embedder.embed_queries(["tea"]) == [[0.6, 0.8]]
    [request] = server.requests
    assert (request.path, request.headers["api-key"]) == (
        "/openai/deployments/d/embeddings?api-version=2024-10-21",
        KEY,
    )


def test_azure_s_header_does_not_follow_a_redirect():
    with StandIn(RED) as other, StandIn(Reply(status=307, headers={"Location": other.url})) as server:
        with pytest.raises(ModelError, match="HTTP 307"):
            fill(OpenAILLM("m", f"{server.url}?api-version=1", KEY))
        assert other.requests == []
