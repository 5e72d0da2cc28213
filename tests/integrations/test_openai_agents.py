"""ComindSession under the SDK's own Runner, with its scripted model."""

import asyncio
import json
import threading

import agents
import pytest
from agents import Agent, RunConfig, Runner, RunState, function_tool
from agents.models.chatcmpl_converter import Converter
from agents.testing import ScriptedModel, assistant_message, function_call
from openai.types.responses import ResponseReasoningItem

from comind_pg import AsyncComind, Comind, InvalidInputError
from comind_pg.integrations.conversation import BRIEF_HEADING
from comind_pg.integrations.openai_agents import ComindSession
from comind_pg.testing import HashEmbedder
from tests.support.helpers import columns_holding, contents

agents.set_tracing_disabled(True)


@function_tool
def look_up(what: str) -> str:
    return "" if what == "nothing" else "It is sunny"


@function_tool(needs_approval=True)
def pay(amount: int) -> str:
    return "Paid"


def call(what="Oslo", call_id="c1"):
    return [function_call("look_up", {"what": what}, call_id=call_id)]


def scripted(*steps):
    model = ScriptedModel([[assistant_message(step)] if isinstance(step, str) else step for step in steps])
    return Agent(name="Aide", instructions="Be brief", model=model, tools=[look_up, pay])


async def run(session, message, agent, streamed=False):
    options = {"session": session, "run_config": RunConfig(call_model_input_filter=session.add_brief)}
    if not streamed:
        return await Runner.run(agent, message, **options)
    result = Runner.run_streamed(agent, message, **options)
    async for _ in result.stream_events():
        pass
    return result


def say(session, message, *steps, streamed=False):
    """Gives what the model was sent first."""
    agent = scripted(*steps or ["Noted"])
    asyncio.run(run(session, message, agent, streamed))
    return agent.model.first_call.input


def texts(items):
    found = [item.get("content", item.get("arguments", item.get("output"))) for item in items]
    return [each if isinstance(each, str) else each[0]["text"] for each in found]


def reply(text):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "role": "assistant", "status": "completed", "content": content}


def history(session, limit=None):
    return texts(asyncio.run(session.get_items(limit)))


@pytest.fixture
def ann(mind):
    return mind.within("users/ann")


@pytest.fixture
def session(ann):
    return ComindSession(ann, "t1", speaker="Ann")


@pytest.mark.parametrize("streamed", [False, True])
def test_another_client_continues_a_conversation_with_its_tool_calls(session, ann, url, streamed):
    reasoning = ResponseReasoningItem(id="rs_1", type="reasoning", summary=[], encrypted_content="opaque")
    step = [reasoning, assistant_message("Looking"), *call(), *call("nothing", "c2")]
    say(session, "Weather?", step, "Sunny", streamed=streamed)

    with Comind(url, embedder=HashEmbedder()) as other:
        sent = say(ComindSession(other.tenant("acme").within("users/ann"), "t1"), "Thanks", streamed=streamed)

    assert sent == [
        {"role": "user", "content": "Weather?"},
        reply("Looking"),
        {"type": "function_call", "call_id": "c1", "name": "look_up", "arguments": '{"what":"Oslo"}'},
        {"type": "function_call", "call_id": "c2", "name": "look_up", "arguments": '{"what":"nothing"}'},
        {"type": "function_call_output", "call_id": "c1", "output": "It is sunny"},
        {"type": "function_call_output", "call_id": "c2", "output": ""},
        reply("Sunny"),
        {"role": "user", "content": "Thanks"},
    ]
    roles = [message["role"] for message in Converter.items_to_messages(sent)]
    assert roles == ["user", "assistant", "tool", "tool", "assistant", "user"]
    assert [memory.speaker for memory in ann.list_memories()][:3] == ["Ann", None, "look_up"]


@pytest.mark.parametrize("streamed", [False, True])
def test_a_new_thread_gets_a_brief_that_is_never_stored_and_never_another_users(session, ann, mind, admin, streamed):
    say(session, "I keep bees in Oslo")
    say(ComindSession(mind.within("users/bob"), "t1"), "I keep bees in Rome")
    later = ComindSession(ann, "t2")

    say(later, "Where are my bees?", call(), "Up north", streamed=streamed)
    *earlier, brief, question = texts(say(later, "Do I keep bees?", streamed=streamed))

    assert (earlier, question) == (
        ["Where are my bees?", '{"what":"Oslo"}', "It is sunny", "Up north"],
        "Do I keep bees?",
    )
    assert brief.startswith(BRIEF_HEADING) and "I keep bees in Oslo" in brief
    assert "Rome" not in brief and "Where are" not in brief and "Do I keep" not in brief
    assert columns_holding(admin, BRIEF_HEADING) == set()


def test_a_limit_never_parts_a_call_from_its_result(session, ann):
    say(session, "Weather?", call(), "Sunny")
    assert [len(history(session, limit)) for limit in (-1, 0, 1, 2, 3, 4, 5)] == [0, 0, 1, 1, 3, 4, 4]
    limited = ComindSession(ann, "t1", session_settings={"limit": 2})
    assert history(limited) == ["Sunny"]
    kept, brief, _ = texts(say(limited, "And the weather now?"))
    assert kept == "Sunny" and '"Weather?"' in brief


def test_an_exchange_that_is_said_again_is_kept_even_with_the_same_ids(session):
    for _ in range(3):
        say(session, "yes", call(), "Done")
    assert history(session) == ["yes", '{"what":"Oslo"}', "It is sunny", "Done"] * 3


def test_a_history_that_is_passed_again_is_stored_once_and_brings_back_nothing_erased(session, ann):
    say(session, "My locker code is QQ77")
    result = asyncio.run(run(session, "Weather?", scripted(call(), "Sunny")))
    whole = [*asyncio.run(session.get_items(6))[:2], *result.to_input_list()[2:]]
    ann.forget(ann.list_memories().items[0].id)

    say(session, [*whole, {"role": "user", "content": "Thanks"}], "Welcome")

    assert history(session) == ["Weather?", '{"what":"Oslo"}', "It is sunny", "Sunny", "Thanks", "Welcome"]


def test_a_forgotten_message_leaves_the_history_with_the_call_that_used_it(session, ann, admin):
    say(session, "My locker code is QQ77")
    say(session, "Open it", call("QQ77"), "Opened")

    ann.forget(ann.list_memories().items[0].id)

    assert texts(say(session, "Bye")) == ["Open it", "Opened", "Bye"]
    assert columns_holding(admin, "QQ77") == set()


def test_pop_takes_one_item_at_a_time_and_the_question_can_be_asked_again(session, ann):
    say(session, "Hello", "Hi")
    say(session, "Weather?", call(), "Sunny")
    note = ann.remember("A note of the application's", thread="t1")
    items = asyncio.run(session.get_items())

    assert [asyncio.run(session.pop_item()) for _ in range(4)] == items[:1:-1]
    assert contents(ann.list_memories()) == ["Hello", "Hi", note.content]
    say(session, "Weather?", call(), "Sunny")
    assert asyncio.run(session.get_items()) == items


def test_clear_takes_one_thread_of_one_user_and_its_id_can_be_used_again(session, ann, mind):
    others = [ComindSession(ann, "t2"), ComindSession(mind.within("users/bob"), "t1")]
    for each in (session, *others):
        say(each, "Hello", "Hi")

    asyncio.run(session.clear_session())

    assert asyncio.run(session.pop_item()) is None
    assert [history(each) for each in (session, *others)] == [[], ["Hello", "Hi"], ["Hello", "Hi"]]
    say(session, "Hello", "Hi")
    assert history(session) == ["Hello", "Hi"]


@pytest.mark.parametrize("streamed", [False, True])
def test_a_run_that_waits_for_approval_goes_on_from_its_saved_state(session, ann, streamed):
    agent = scripted([function_call("pay", {"amount": 5}, call_id="p1")], "All paid")

    async def approve_later():
        paused = await run(session, "Pay the bill", agent, streamed)
        assert texts(await session.get_items()) == ["Pay the bill"]
        state = await RunState.from_string(agent, paused.to_state().to_string())
        state.approve(state.get_interruptions()[0])
        await run(ComindSession(ann, "t1"), state, agent, streamed)

    asyncio.run(approve_later())
    assert history(session) == ["Pay the bill", '{"amount":5}', "Paid", "All paid"]


def test_the_other_kinds_of_tool_come_back_and_a_hosted_tools_do_not(session, ann):
    items = [
        reply("Looking") | {"phase": "commentary"},
        {"type": "custom_tool_call", "call_id": "a", "name": "sql", "input": "SELECT 1"},
        {"type": "custom_tool_call_output", "call_id": "a", "output": "1"},
        {"type": "shell_call", "call_id": "b", "action": {"commands": ["ls"]}},
        {"type": "shell_call_output", "call_id": "b", "output": [{"stdout": "a.txt", "stderr": ""}]},
        {"type": "apply_patch_call", "call_id": "c", "status": "completed", "operation": {"path": "a.txt"}},
        {"type": "apply_patch_call_output", "call_id": "c", "status": "completed", "output": "Deleted"},
    ]
    hosted = {"type": "mcp_call", "id": "mcp_1", "name": "wiki", "arguments": "{}", "output": "A page"}
    asyncio.run(session.add_items([*items, hosted]))
    assert asyncio.run(session.get_items()) == items
    assert contents(ann.list_memories(speaker="wiki")) == ["A page"]


def test_masked_arguments_are_still_json(session):
    say(session, "Log in", [function_call("look_up", '{"what": "x", "password": 83920175}', call_id="c1")], "Done")
    arguments = history(session)[1]
    assert "83920175" not in arguments and "[secret masked]" in json.loads(arguments)["arguments"]


def test_an_async_mind_works(url, ann):
    async def converse():
        async with AsyncComind(url, embedder=HashEmbedder()) as db:
            session = ComindSession(db.tenant("acme").within("users/ann"), "t1")
            for message in ("Hello", "Again"):
                await run(session, message, scripted("Hi"))
            await session.pop_item()

    asyncio.run(converse())
    assert contents(ann.list_memories()) == ["Hello", "Hi", "Again"]


def test_a_blocking_mind_is_never_called_on_the_event_loop(session, monkeypatch, ann):
    threads, original = set(), type(ann)._run
    monkeypatch.setattr(type(ann), "_run", lambda *given: threads.add(threading.current_thread()) or original(*given))
    say(session, "Hello")
    assert threads and threading.current_thread() not in threads


def test_bad_input_is_refused_by_name(db, mind, ann, session):
    for arguments, cause in [((mind, "t"), "whole tenant"), ((db, "t"), "not a Comind"), ((ann, None), "session_id")]:
        with pytest.raises(InvalidInputError, match=cause):
            ComindSession(*arguments)
    with pytest.raises(InvalidInputError, match="list of dicts"):
        asyncio.run(session.add_items("Hello"))
