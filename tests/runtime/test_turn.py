"""A turn's commits, leases, failures and trace."""

import asyncio
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from comind_pg import (
    AsyncComind,
    Comind,
    ConfigurationError,
    DatabaseError,
    InvalidInputError,
    ModelError,
    ModelReplyError,
    ModelTimeoutError,
    NotFoundError,
    ThreadBusyError,
    TurnError,
)
from comind_pg.providers import OpenAILLM
from comind_pg.testing import HashEmbedder, ScriptedLLM
from scripts import ROOT
from tests.support.helpers import at_once, columns_holding, contents
from tests.support.stand_in import Reply, StandIn
from tests.support.turn_helpers import critique, label_of, prompts, proposal

KEY = "sk-proj-" + "Ab3" * 12


class Gate:
    """A scripted answer that waits to be let through."""

    def __init__(self):
        self.entered, self.opened = threading.Semaphore(0), threading.Event()

    def __call__(self, prompt):
        self.entered.release()
        assert self.opened.wait(60)
        return "At last."

    def await_call(self):
        assert self.entered.acquire(timeout=60)


def test_the_trace_is_the_whole_decision(agent, admin):
    mind, llm = agent(
        lambda prompt: {"response": f"Oslo [{label_of(prompt, 'Oslo')}].", "cited": []},
        critique=critique(proposal("Ann owns a bicycle", "I own a bicycle"), proposal("Ann is wed", "I wed")),
    )
    goal = mind.add_goal("Settle in")
    home, shown = mind.remember_many([{"content": "I live in Oslo"}, {"content": "I live for ice cream"}])
    result = mind.run_agent("I own a bicycle. Where do I live?", thread="t", speaker="Ann")
    trace = result.trace

    assert (result.response, trace.status, trace.task_class) == ("Oslo.", "completed", "recall")
    assert trace == mind.trace(trace.id) == mind.trace() == mind.traces(thread="t")[0]
    assert [item.id for item in trace.packet.lens.goals] == [goal.id]
    assert trace.packet.prompt == prompts(llm)[0]
    assert all("intent" in candidate.memory.signals for candidate in trace.packet.candidates)
    assert [(call.role, call.ok) for call in trace.model_calls] == [("answer", True), ("critic", True)]
    assert (contents(trace.made), contents(trace.rejected)) == (["Ann owns a bicycle"], ["Ann is wed"])
    assert mind.get(trace.made[0].id).sources == [trace.input_id]
    assert {(use.id, use.strength) for use in trace.reinforcements} == {(home.id, 1), (shown.id, 0.05)}
    assert [mind.usage_of(memory.id).consolidation for memory in (home, shown)] == pytest.approx([0.35, 0.3025])
    assert [(memory.role, memory.content) for memory in mind.list_memories(thread="t")][1] == ("assistant", "Oslo.")
    for table, count in [("turn_sections", 5), ("candidate_packs", 2), ("model_calls", 2), ("turn_artifacts", 2)]:
        assert admin.execute(f"SELECT count(*) FROM comind_private.{table}").fetchone() == (count,)
    assert mind.verify_audit().ok and "finish_turn" in [entry.action for entry in mind.audit_log()]


def test_with_no_model_only_run_agent_is_missing(mind):
    with pytest.raises(ConfigurationError, match="COMIND_LLM"):
        mind.run_agent("hello")
    with pytest.raises(NotFoundError):
        mind.trace()
    home = mind.remember("I live in Oslo", context="ann")
    packet = mind.compile_context("Where do I live?", context="ann", thread="t")
    assert mind.status().memories == 1
    trace = mind.record_turn("Where do I live?", "Oslo [m1]", packet=packet).trace
    assert (trace.context, trace.thread, trace.response, trace.model_calls) == ("ann", "t", "Oslo [m1]", [])
    assert [(use.id, use.is_cited) for use in trace.reinforcements] == [(home.id, True)]
    with pytest.raises(InvalidInputError, match="another context"):
        mind.record_turn("x", "y", packet=packet, context="bob")


def test_record_turn_runs_the_critic(agent):
    mind, llm = agent(critique=critique(proposal("The user likes tea", "I like tea")))
    assert contents(mind.record_turn("I like tea", "Good to know").trace.made) == ["The user likes tea"]
    assert prompts(llm) == []


@pytest.mark.parametrize("failure", [ModelTimeoutError("too slow"), RuntimeError("a bug of the provider's")])
def test_a_failed_turn_keeps_its_input_and_its_trace_and_frees_the_thread(agent, failure):
    mind, _ = agent([failure, "Better now."], options={"turn_wait_seconds": 0})
    with pytest.raises(ModelError) as raised:
        mind.run_agent("I moved to Oslo", thread="t", idempotency_key="k")
    trace = raised.value.trace
    assert (trace, trace.status, trace.model_calls[0].ok) == (mind.trace(), "failed", False)
    assert str(failure) in trace.error and "Oslo" in trace.packet.prompt
    assert mind.run_agent("I moved to Oslo", thread="t", idempotency_key="k").response == "Better now."
    assert contents(mind.list_memories()) == ["I moved to Oslo", "Better now."]


@pytest.mark.parametrize("broken", ['{"conclusions": [{"type": "FA', "I would rather not", ModelTimeoutError("slow")])
def test_a_failing_critic_loses_neither_observation_nor_response(agent, broken):
    mind, _ = agent(critique=broken)
    assert mind.run_agent("I moved to Oslo").trace.made == []
    assert contents(mind.list_memories()) == ["I moved to Oslo", "Noted."]


def test_results_commit_together_or_not_at_all(agent, admin):
    mind, _ = agent(critique=critique(proposal("The user likes tea", "I like tea")))
    admin.execute("ALTER TABLE comind_private.model_calls ADD CHECK (role <> 'critic')")
    with pytest.raises(DatabaseError):
        mind.run_agent("I like tea", thread="t")
    assert contents(mind.list_memories()) == ["I like tea"]


@pytest.mark.parametrize("thread", [None, "t"])
def test_racing_retries_with_one_key_are_one_turn(agent, thread):
    mind, llm = agent()
    results = at_once(4, lambda index: mind.run_agent("I like tea", thread=thread, idempotency_key="k"))
    assert len({result.trace.id for result in results}) == len(prompts(llm)) == 1
    assert ({result.response for result in results}, mind.status().memories) == ({"Noted."}, 2)
    with pytest.raises(InvalidInputError, match="another message"):
        mind.run_agent("I like coffee", thread=thread, idempotency_key="k")


def test_turns_on_one_thread_do_not_interleave(agent):
    mind, _ = agent(lambda prompt: "re " + prompt.rsplit("\n", 1)[1])
    at_once(5, lambda index: mind.run_agent(f"apple {index}", thread="t"))
    said = contents(mind.list_memories(thread="t"))
    assert said[1::2] == [f"re {message}" for message in said[::2]] and len(said) == 10


def test_a_slow_turn_renews_its_lease_and_a_dead_one_loses_it(agent, admin):
    gate = Gate()
    slow, _ = agent(gate, options={"turn_lease_seconds": 6})
    other, _ = agent(options={"turn_wait_seconds": 7})
    with ThreadPoolExecutor() as pool:
        running = pool.submit(slow.run_agent, "slow", thread="t")
        gate.await_call()
        with pytest.raises(ThreadBusyError):
            other.run_agent("refused", thread="t")
        gate.opened.set()
        assert running.result().response == "At last."

        gate = Gate()
        stalled, _ = agent(gate)
        running = pool.submit(stalled.run_agent, "stalled", thread="t")
        gate.await_call()
        admin.execute("UPDATE comind_private.turns SET lease_until = now() WHERE status = 'running'")
        other.run_agent("takes over", thread="t")
        gate.opened.set()
        with pytest.raises(TurnError, match="lease ran out"):
            running.result()
    assert contents(other.list_memories(thread="t")) == ["slow", "At last.", "stalled", "takes over", "Noted."]


def test_recall_answers_while_ten_model_calls_hang_on_a_pool_of_two(agent):
    gate = Gate()
    mind, _ = agent(gate, options={"pool_size": 2})
    mind.remember("the heron")
    with ThreadPoolExecutor(10) as pool:
        turns = [pool.submit(mind.run_agent, "wait", thread=n) for n in range(10)]
        for _ in turns:
            gate.await_call()
        assert mind.recall("heron")[0].content == "the heron"
        gate.opened.set()
    assert {turn.result().response for turn in turns} == {"At last."}


def test_async_turns_block_nothing_and_a_cancelled_one_frees_its_thread(url):
    gate = Gate()

    async def scenario():
        async with AsyncComind(
            url, embedder=HashEmbedder(), llm=ScriptedLLM(gate), pool_size=2, turn_wait_seconds=0
        ) as db:
            mind = db.tenant("acme")
            await mind.remember("the heron")
            turns = [asyncio.create_task(mind.run_agent("wait", thread=n)) for n in range(10)]
            for _ in turns:
                await asyncio.to_thread(gate.await_call)
            assert (await mind.recall("heron"))[0].content == "the heron"
            turns[0].cancel()
            await asyncio.wait(turns[:1])
            gate.opened.set()
            await asyncio.gather(*turns[1:], mind.run_agent("again", thread=0))
            return [trace.status for trace in await mind.traces(thread=0)]

    assert asyncio.run(scenario()) == ["completed", "failed"]


def test_keys_are_masked_in_memories_traces_and_the_audit_log(agent, admin):
    mind, llm = agent(
        {"response": f"Saved {KEY}", "plan": [KEY], "progress": KEY},
        critique=critique(proposal(f"The key is {KEY}", KEY, key=KEY), proposal("x", "y", source=KEY, type=KEY)),
    )
    secrets = [KEY, "AKIA" + "Q7" * 8, "ghp_" + "x1" * 18, "s3cr3tvalue0123456789", "hunter2pass"]
    message = "Help me store {}, {} and {}, api_key={} and postgres://ann:{}@db/app".format(*secrets)
    result = mind.run_agent(message, thread="t")
    assert result.response == "Saved [secret masked]" and result.trace.message.count("[secret masked]") == 5
    for secret in secrets:
        assert columns_holding(admin, secret) == set() and all(secret not in call.prompt for call in llm.calls)


def test_a_nul_in_a_reply_is_replaced(agent):
    mind, _ = agent('{"response": "a\\u0000b \\ud83d 🎉"}')
    assert mind.run_agent("say\x00 it").response == "a\ufffdb \ufffd 🎉"


def test_the_widest_reach_takes_all_that_a_turn_wrote_after_seeing_the_memory(agent, admin):
    mind, _ = agent(
        lambda prompt: {"response": "It is ZX91", "progress": "told ZX91"} if "ZX91" in prompt else "Fine",
        critique=[critique(), critique(proposal("The user needs the locker code", "locker code")), critique()],
    )
    before = mind.run_agent("Nice weather", thread="other").trace
    secret = mind.remember("locker code ZX91")
    summary = mind.conclude("SUMMARY", "Spoke of locker code ZX91", sources=[secret.id])
    first = mind.run_agent("Find my locker code", thread="t").trace
    second = mind.run_agent("Thanks", thread="t").trace
    assert {"turn_texts.fields", "anchors.progress"} <= columns_holding(admin, "ZX91")

    plan = mind.forget(secret.id, reach="shown", dry_run=True)
    assert set(plan.derived) == {summary.id, first.response_id, first.made[0].id, second.response_id}
    assert (mind.forget(secret.id, reach="shown").traces, plan.requeued) == ([first.id, second.id], [first.made[0].id])
    assert columns_holding(admin, "ZX91") == set() and mind.verify_audit().ok
    left = mind.trace(first.id)
    assert (left.is_erased, left.message, left.response, left.packet.messages) == (
        True,
        "Find my locker code",
        None,
        [],
    )
    assert (len(left.model_calls), left.packet.sections, mind.trace(before.id)) == (2, first.packet.sections, before)


@pytest.mark.parametrize("scope", [{"context": "ZX91"}, {"context": "ZX91", "thread": "ZX91"}, {"everything": True}])
def test_erasing_a_scope_takes_its_turns_whole(agent, admin, scope):
    mind, _ = agent()
    for n in range(26):
        mind.run_agent(f"Plan ZX91 part {n}", context="ZX91", thread="ZX91", speaker="ZX91", idempotency_key=f"ZX91{n}")
    assert "compactions.thread" in columns_holding(admin, "ZX91")
    mind.forget(**scope)
    assert (columns_holding(admin, "ZX91"), mind.traces()) == (set(), [])


@pytest.mark.parametrize("by", ["id", "context"])
def test_an_erasure_during_a_turn_is_not_undone_by_its_results(agent, admin, by):
    def answer(prompt):
        mind.forget(secret.id) if by == "id" else mind.forget(context="ann")
        return "It is ZX91"

    mind, _ = agent(answer)
    secret = mind.remember("locker code ZX91", context="ann")
    with pytest.raises(TurnError, match="erased"):
        mind.run_agent("What is my locker code?", context="ann")
    assert columns_holding(admin, "ZX91") == set()


def test_a_turn_runs_on_a_list_with_no_provider_library():
    script = """
import sys
from comind_pg.extending import run_turn
from comind_pg.testing import ScriptedLLM
from comind_pg.demo.list_store import ListStore
from tests.support.turn_helpers import critique, proposal

llm = ScriptedLLM(
    lambda prompt: "Oslo" if "FACT" in prompt else "Noted",
    critique=critique(proposal("The user moved to Oslo", "moved to Oslo")),
)
store = ListStore()
run_turn(store, llm, "I moved to Oslo", thread="one")
print(run_turn(store, llm, "Where have I moved?", thread="two").response)
print(sorted({"openai", "onnxruntime", "huggingface_hub", "tokenizers"} & set(sys.modules)))
"""

    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=ROOT, check=True)
    assert run.stdout == "Oslo\n[]\n"


def test_real_token_usage_reaches_the_trace_through_the_openai_client(url):
    def completion(content):
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": content}}
        return Reply({"choices": [choice], "usage": {"prompt_tokens": 120, "completion_tokens": 7}})

    replies = map(completion, ['<think>hm</think>```json\n{"response": "Hello"}\n```', "", '{"conclusions": []}'])
    with StandIn(*replies) as server, Comind(url, embedder="none", llm="openai:any", llm_url=server.url) as db:
        result = db.tenant("t").run_agent("I like tea")
    assert result.response == "Hello"
    assert [(call.prompt_tokens, call.completion_tokens) for call in result.trace.model_calls] == [(120, 7), (240, 14)]


@pytest.mark.real_model
def test_several_turns_with_a_real_model(url, local_embedder):
    llm = OpenAILLM("test", url=os.environ["COMIND_TEST_LLM_URL"], window=2048, timeout=120)
    with Comind(url, embedder=local_embedder, llm=llm, llm_prompt_style="explicit") as db:
        mind = db.tenant("t")
        said = [("one", "My cat is called Biscuit."), ("one", "Hello!"), ("two", "What is my cat called?")]

        def turn(thread, message):
            # A weak model now and then rambles past the limit. A host would try again, as here.
            for _ in range(2):
                with suppress(ModelReplyError):
                    return mind.run_agent(message, thread=thread, speaker="Ann", idempotency_key=message)
            return mind.run_agent(message, thread=thread, speaker="Ann", idempotency_key=message)

        traces = [turn(*saying).trace for saying in said]
        # A message is shown as its fact, if the model drew one.
        told = {traces[0].input_id, *(made.id for made in traces[0].made)}
        assert any(shown.memory.id in told and "Biscuit" in shown.memory.text for shown in traces[-1].packet.shown)
        for trace in traces:
            answer = trace.model_calls[0]
            assert trace.response and answer.completion_tokens > 0
            assert 0 < answer.attempts[0].prompt_tokens <= trace.packet.tokens
            for made in trace.made:
                assert all(cited.quote in mind.get(cited.id).content for cited in made.evidence)


def test_a_packet_carries_its_speaker_and_time_to_record_turn(agent):
    mind, _ = agent(critique=critique(proposal("Ann ran yesterday", "I ran yesterday")))
    packet = mind.compile_context("I ran yesterday", speaker="Ann", at="2023-05-24T22:00-05:00")
    assert contents(mind.record_turn("I ran yesterday", "Well done", packet=packet).trace.made) == [
        "Ann ran on 2023-05-23"
    ]


def test_a_turn_whose_process_died_shows_as_failed(mind, admin):
    admin.execute("""SELECT comind.begin_turn('acme', '{"content": "hello"}', lease_seconds => 0)""")
    assert (mind.trace().status, mind.trace().message) == ("failed", "hello")
