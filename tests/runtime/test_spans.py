"""OpenTelemetry spans, as an SDK in the host application receives them."""

import asyncio
import json
import threading

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from comind_pg import AsyncComind, InvalidInputError, tool
from comind_pg.providers import OpenAILLM
from comind_pg.testing import HashEmbedder, ScriptedLLM
from tests.support.stand_in import Reply, StandIn
from tests.support.turn_helpers import call

KEY = "sk-" + "a1B2" * 8
ASK, SEND, SENT = "Send an email to Ann", call("send_email", to="ann"), "I sent the email to Ann."
TURN = "request > invoke_agent"
NESTED = {
    "request",
    TURN,
    f"{TURN} > retrieval",
    f"{TURN} > chat scripted",
    f"{TURN} > chat scripted > in the model",
    f"{TURN} > execute_tool send_email",
    f"{TURN} > execute_tool send_email > in the tool",
    "request > retrieval",
}


@pytest.fixture
def ended(monkeypatch):
    """Gives the finished spans. The provider is the process's, and could otherwise be set only once."""
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)
    return exporter.get_finished_spans


def hosts_span(name):
    return trace.get_tracer("host").start_as_current_span(name)


def paths(spans):
    by_id = {span.context.span_id: span for span in spans}

    def path(span):
        return f"{path(by_id[span.parent.span_id])} > {span.name}" if span.parent else span.name

    return {path(span) for span in spans}


def named(spans, name):
    return [span for span in spans if span.name.startswith(name)]


def answer(prompt):
    with hosts_span("in the model"):
        return SENT if "[s1]" in prompt else SEND


def test_a_turns_spans_nest_across_its_threads(agent, ended):
    def send_email(to: str) -> str:
        with hosts_span("in the tool"):
            return "sent"

    mind, _ = agent(answer)
    with hosts_span("request"):
        result = mind.run_agent(ASK, tools=[send_email])
        hits = mind.recall("email", limit=5)
    assert paths(ended()) == NESTED
    [turn], [sending] = named(ended(), "invoke_agent"), named(ended(), "execute_tool")
    assert (turn.attributes["comind.turn.id"], turn.attributes["comind.status"]) == (result.trace.id, "completed")
    assert sending.attributes["gen_ai.tool.call.id"] == result.trace.tool_calls[0].id
    assert [span.attributes["comind.role"] for span in named(ended(), "chat")] == ["answer", "answer", "critic"]
    assert named(ended(), "retrieval")[-1].attributes == {
        "gen_ai.operation.name": "retrieval",
        "gen_ai.request.top_k": 5,
        "comind.tenant": "acme",
        "comind.hits": len(hits),
    }
    mind.record_turn("Hello", "Hello!")
    assert ended()[-1].name == "invoke_agent" and all(span.status.is_ok for span in ended())


def test_turns_that_interleave_on_one_loop_keep_their_own_spans(url, ended):
    both_in_the_tool, never = asyncio.Barrier(2), threading.Event()

    async def send_email(to: str) -> str:
        with hosts_span("in the tool"):
            await both_in_the_tool.wait()
            return "sent"

    async def request(mind):
        with hosts_span("request"):
            await mind.run_agent(ASK, tools=[send_email])
            await mind.recall("email")

    async def main():
        async with AsyncComind(url, embedder=HashEmbedder(), llm=ScriptedLLM(answer)) as db:
            await asyncio.gather(request(db.tenant("a")), request(db.tenant("b")))
        finished, loop = ended(), asyncio.get_running_loop()

        def cancel(prompt):
            loop.call_soon_threadsafe(task.cancel)
            never.wait()
            return "Too late."

        async with AsyncComind(url, embedder="none", llm=ScriptedLLM(cancel)) as db:
            await asyncio.wait([task := asyncio.create_task(db.tenant("c").run_agent(ASK))])
        never.set()
        return finished

    finished = asyncio.run(main())
    requests = named(finished, "request")
    assert len(requests) == 2
    for root in requests:
        own = [span for span in finished if span.context.trace_id == root.context.trace_id]
        assert paths(own) == NESTED and len({span.attributes.get("comind.tenant") for span in own} - {None}) == 1
    assert paths(ended()[len(finished) :]) == {
        "invoke_agent",
        "invoke_agent > retrieval",
        "invoke_agent > chat scripted",
    }


@pytest.mark.parametrize("has_content", [False, True])
def test_users_text_is_left_out_unless_asked_for_and_then_masked(agent, ended, has_content):
    @tool(effect="read")
    def look_up(name: str) -> str:
        if name.startswith("zebra-bad"):
            raise RuntimeError(f"zebra-problem {KEY}")
        return f"zebra-result {KEY}"

    steps = [call("look_up", name=f"zebra-argument {KEY}"), call("look_up", name="zebra-bad"), call("zebra_tool")]
    options = {"span_content": True} if has_content else {}
    mind, _ = agent([*steps, f"zebra-answer {KEY}"], critique=RuntimeError(f"zebra-outage {KEY}"), options=options)
    mind.remember(f"zebra-memory {KEY}")
    mind.recall(f"zebra-query {KEY}")
    mind.run_agent(f"Look up zebra-message {KEY}", context="zebra-context", thread="zebra-thread", tools=[look_up])
    with pytest.raises(InvalidInputError, match="zebra-tier"):
        mind.recall("anything", tier="zebra-tier")

    exported = "".join(span.to_json() for span in ended())
    errors = {span.attributes["error.type"] for span in ended() if not span.status.is_ok}
    assert errors >= {"failed", "denied", "ModelError", "InvalidInputError"} and KEY not in exported
    if has_content:
        texts = "memory query message context thread argument result problem answer outage tier"
        assert [text for text in texts.split() if f"zebra-{text}" not in exported] == []
        [said] = json.loads(named(ended(), "invoke_agent")[0].attributes["gen_ai.input.messages"])
        assert said["parts"] == [{"type": "text", "content": "Look up zebra-message [secret masked]"}]
    else:
        assert "zebra" not in exported


def test_a_model_call_has_its_providers_name_and_counts(agent, ended):
    choice = {"finish_reason": "stop", "message": {"content": '{"response": "Hello!"}'}}
    with StandIn(Reply({"choices": [choice], "usage": {"prompt_tokens": 31, "completion_tokens": 7}})) as server:
        mind, _ = agent(options={"llm": OpenAILLM("small", server.url)})
        mind.run_agent("Hello")
    [chat] = named(ended(), "chat small")
    assert chat.attributes["gen_ai.provider.name"] == "openai"
    assert chat.attributes["gen_ai.usage.input_tokens"] == 31
    assert chat.attributes["gen_ai.usage.output_tokens"] == 7
