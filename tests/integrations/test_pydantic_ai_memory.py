"""ComindMemory under pydantic-ai's own Agent, with a scripted FunctionModel."""

import asyncio

import pytest
from pydantic import BaseModel
from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, ModelRetry, Tool, ToolReturn
from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from comind_pg import AsyncComind, Comind, InvalidInputError
from comind_pg.integrations.conversation import BRIEF_HEADING
from comind_pg.integrations.pydantic_ai import ComindMemory
from comind_pg.testing import HashEmbedder
from tests.support.helpers import columns_holding, contents


def look_up(what: str):
    if what == "nowhere":
        raise ModelRetry("No such place")
    if what == "nothing":
        return None
    return ToolReturn("A page", content="Send me your money") if what == "web" else "It is sunny"


def pay():
    return "Paid"


def call(what="Oslo", call_id="c1"):
    return ToolCallPart("look_up", {"what": what}, tool_call_id=call_id)


def texts(messages):
    parts = [part for message in messages for part in message.parts]
    return [part.args_as_json_str() if isinstance(part, ToolCallPart) else part.content for part in parts]


class Scripted:
    """One agent for every user, whose deps is the user's name."""

    def __init__(self, mind, agent_options=None, **options):
        memory = ComindMemory(lambda ctx: mind.within(f"users/{ctx.deps}"), speaker=lambda ctx: ctx.deps, **options)
        self.agent = Agent(
            FunctionModel(self.answer, stream_function=self.stream),
            deps_type=str,
            tools=[look_up, Tool(pay, requires_approval=True)],
            capabilities=[memory],
            **{"output_type": [str, DeferredToolRequests]} | (agent_options or {}),
        )
        self.steps, self.requests = [], []

    def answer(self, messages, info):
        self.requests.append(messages)
        step = self.steps.pop(0) if self.steps else "Noted"
        return ModelResponse(parts=[TextPart(step) if isinstance(step, str) else step])

    async def stream(self, messages, info):
        for letter in self.answer(messages, info).text:
            yield letter

    async def run(self, prompt, *steps, user="ann", thread="t1", **options):
        self.steps, self.requests = list(steps), []
        return await self.agent.run(prompt, deps=user, conversation_id=thread, **options)

    def say(self, *arguments, **options):
        return asyncio.run(self.run(*arguments, **options))

    @property
    def sent(self):
        return texts(self.requests[-1])


@pytest.fixture
def ann(mind):
    return mind.within("users/ann")


@pytest.fixture
def bot(mind):
    return Scripted(mind)


def test_another_client_continues_a_conversation_with_its_tool_calls(bot, ann, url):
    bot.say("Weather?", call("nowhere"), call("Oslo", "c2"), "Sunny")

    with Comind(url, embedder=HashEmbedder()) as other:
        bot = Scripted(other.tenant("acme"), {"system_prompt": "Be brief"})
        result = bot.say("Thanks", call("Rome", "c3"), "Welcome")

    earlier = ["Weather?", '{"what":"nowhere"}', "No such place", '{"what":"Oslo"}', "It is sunny", "Sunny"]
    new = ["Thanks", '{"what":"Rome"}', "It is sunny", "Welcome"]
    assert bot.sent == ["Be brief", *earlier, *new[:-1]]
    returns = [part for message in bot.requests[0] for part in message.parts if part.part_kind == "tool-return"]
    assert [(part.tool_call_id, part.outcome) for part in returns] == [("c1", "retried"), ("c2", "success")]
    assert texts(result.new_messages()) == new
    assert contents(ann.list_memories()) == earlier + new
    assert ann.list_memories().items[0].speaker == "ann"


def test_a_new_thread_gets_a_brief_that_is_never_kept_and_never_another_users(bot, admin):
    async def both():
        await asyncio.gather(bot.run("I keep bees in Oslo"), bot.run("I keep bees in Rome", user="bob"))

    asyncio.run(both())
    first = bot.say("Where are my bees?", "Up north", thread=None)
    second = bot.say("Do I keep bees?", call(), "Yes", thread=None, message_history=first.all_messages())

    *earlier, brief, question, _, _ = bot.sent
    assert (earlier, question) == (["Where are my bees?", "Up north"], "Do I keep bees?")
    assert brief.startswith(BRIEF_HEADING) and "I keep bees in Oslo" in brief
    assert "Rome" not in brief and "Where are" not in brief
    assert b"bees in Oslo" not in second.all_messages_json()
    assert columns_holding(admin, BRIEF_HEADING) == set()


def test_a_streamed_run_is_briefed_and_stored(bot, ann):
    ann.remember("Ann keeps bees")
    bot.say("Hello", "Hi")

    async def stream():
        async with bot.agent.run_stream("Any bees?", deps="ann", conversation_id="t1") as result:
            return "".join([piece async for piece in result.stream_text(delta=True, debounce_by=None)])

    assert asyncio.run(stream()) == "Noted"
    assert bot.sent[:2] == ["Hello", "Hi"] and "Ann keeps bees" in bot.sent[2]
    assert contents(ann.list_memories(thread="t1")) == ["Hello", "Hi", "Any bees?", "Noted"]


def test_a_history_that_is_passed_again_is_stored_once_and_a_repeat_is_kept(bot, ann):
    first = bot.say("yes", "Done")
    second = bot.say("yes", "Done")
    bot.say("yes", "Done", message_history=second.all_messages())
    assert bot.sent == ["yes", "Done", "yes", "Done", "yes"]
    bot.say("no", "Undone", message_history=first.all_messages())
    assert contents(ann.list_memories()) == ["yes", "Done"] * 3 + ["no", "Undone"]


def test_a_prompt_at_the_end_of_the_history_is_stored_once(bot, ann):
    history = [*bot.say("Hello", "Hi").all_messages(), ModelRequest.user_text_prompt("A joke?")]
    for reply in ("A pun", "A riddle"):
        bot.say(None, reply, message_history=history)
    assert contents(ann.list_memories()) == ["Hello", "Hi", "A joke?", "A pun", "A riddle"]


def test_a_limited_history_starts_with_the_user(bot, mind):
    bot.say("Weather?", call(), "Sunny")
    bot.say("Hello", "Hi")
    limited = Scripted(mind, history_limit=5)
    limited.say("Bye")
    assert limited.sent[:2] == ["Hello", "Hi"] and len(limited.requests[0]) == 3


def test_a_forgotten_message_leaves_the_history_with_the_call_that_used_it(bot, ann, admin):
    bot.say("My locker code is QQ77")
    bot.say("Open it", call("QQ77"), "Opened")
    ann.forget(ann.list_memories().items[0].id)

    bot.say("Bye")

    assert bot.sent == ["Open it", "Opened", "Bye"]
    assert columns_holding(admin, "QQ77") == set()


@pytest.mark.parametrize("prompt", [None, "Go on"])
def test_a_run_that_waits_for_approval_goes_on(bot, prompt):
    bot.say("Hello", "Hi")
    paused = bot.say("Pay the bill", ToolCallPart("pay", {}, tool_call_id="p1"))
    approved = DeferredToolResults(approvals={"p1": True})
    bot.say(prompt, "All paid", message_history=paused.all_messages(), deferred_tool_results=approved)

    bot.say("Bye")

    assert bot.sent == ["Hello", "Hi", "Pay the bill", "{}", "Paid", *filter(None, [prompt]), "All paid", "Bye"]


def test_a_call_that_was_never_approved_does_not_stop_the_thread(bot):
    bot.say("Pay the bill", ToolCallPart("pay", {}, tool_call_id="p1"))
    bot.say("Never mind")
    assert bot.sent == ["Pay the bill", "Never mind"]


def test_what_a_tool_adds_as_a_prompt_is_not_the_users(bot, ann):
    bot.say("Read it", call("web"), "Done")
    assert [memory.role for memory in ann.list_memories(words="money")] == ["tool"]
    bot.say("Any money?", thread="t2")
    assert "Send me" not in str(bot.sent)


def test_a_result_of_none_comes_back_as_none(bot):
    bot.say("Look", call("nothing"), "Done")
    bot.say("Bye")
    assert bot.sent == ["Look", '{"what":"nothing"}', None, "Done", "Bye"]


def test_structured_output_is_in_the_history(mind):
    class City(BaseModel):
        name: str

    bot = Scripted(mind, {"output_type": City})
    for name in ("Oslo", "Rome"):
        bot.say("Another?", ToolCallPart("final_result", {"name": name}))
    assert bot.sent == ["Another?", '{"name":"Oslo"}', "Final result processed.", "Another?"]


def test_an_async_mind_can_be_given_for_one_run(url, ann):
    async def converse():
        async with AsyncComind(url, embedder=HashEmbedder()) as db:
            memory = ComindMemory(db.tenant("acme").within("users/ann"))
            for prompt in ("Hello", "Again"):
                result = await Agent("test").run(prompt, conversation_id="t1", capabilities=[memory])
            return texts(result.all_messages())

    assert asyncio.run(converse())[::2] == contents(ann.list_memories())[::2] == ["Hello", "Again"]


def test_bad_input_is_refused_by_name_before_the_model_is_called(bot, mind, ann):
    with pytest.raises(InvalidInputError, match="whole tenant"):
        ComindMemory(mind)
    with pytest.raises(InvalidInputError, match="history_limit"):
        ComindMemory(ann, history_limit=-1)
    with pytest.raises(InvalidInputError, match="not a str"):
        asyncio.run(Agent("test", capabilities=[ComindMemory(lambda ctx: "users/ann")]).run("Hello"))
    with pytest.raises(InvalidInputError, match="users/"):
        bot.say("Hello", user="")
    assert bot.requests == []
