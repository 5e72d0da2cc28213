"""stream_agent, with scripted models."""

import asyncio
import json
import random
import threading
from contextlib import aclosing
from itertools import pairwise

import pytest

from comind_pg import AsyncComind, InvalidInputError, ModelUnavailableError, Policy
from comind_pg.extending import Roles
from comind_pg.providers import Acted, Filled, Proposal
from comind_pg.secrets import MASK
from comind_pg.testing import HashEmbedder, ScriptedLLM
from tests.support.turn_helpers import call, critique, prompts, proposal

SEND, SENT = call("send_email", to="ann"), "I sent the email to Ann."
ANSWER = "Oslo is the capital of Norway."
KEY = "AKIA" + "Q7MADEUP4EXAMPLE"
PATIENCE = 20


def kinds(events):
    """With each run of text as one."""
    types = [event.type for event in events]
    return [kind for place, kind in enumerate(types) if not (kind == "text" == [None, *types][place])]


def shown(events):
    text = ""
    for event in events:
        text = "" if event.type == "revised" else text + event.text
    return text


class Piecewise:
    """Writes each reply in the given pieces. At an Event it waits, and an exception voids the request so far."""

    name, window, native_tools = "piecewise", 16_384, True

    def __init__(self, *replies):
        self.replies, self.was_abandoned = list(replies), threading.Event()

    def using(self, settings, listener=None):
        self.listener = listener
        return self

    def act(self, prompt, tools, *, max_tokens):
        pieces, said = self.replies.pop(0), ""
        self.listener.begin()
        for piece in pieces:
            if isinstance(piece, threading.Event):
                assert piece.wait(PATIENCE)
            elif piece is ConnectionError:
                said = ""
                self.listener.begin()
            elif isinstance(piece, str):
                said += piece
                try:
                    self.listener.hear(piece)
                except Exception:
                    self.was_abandoned.set()
                    raise
        return Acted(said, [piece for piece in pieces if isinstance(piece, Proposal)])

    def fill(self, prompt, schema, *, max_tokens):
        return Filled(schema.model_validate_json(self.act(prompt, [], max_tokens=max_tokens).text))


@pytest.mark.parametrize("reply", [ANSWER, {"response": ANSWER, "done": True}, f"<think>Hm.</think>\n{ANSWER}"])
def test_text_comes_in_pieces_and_last_the_result(agent, reply):
    mind, _ = agent(reply)
    events = list(mind.stream_agent("What is the capital of Norway?", thread="t"))
    assert kinds(events) == ["text", "result"] and len(events) > 4
    assert shown(events) == events[-1].result.response == ANSWER and events[-1].result.trace == mind.trace()


def test_the_first_text_waits_for_neither_the_reply_nor_the_verifier(agent):
    go_on, verified = threading.Event(), []
    roles = Roles(verifier=lambda work: verified.append(work) or Roles().verifier(work))
    llm = Piecewise(['{"response": "Oslo is ', go_on, 'the capital."}'])
    mind, _ = agent(options={"llm": llm, "roles": roles})
    stream = mind.stream_agent("What is the capital of Norway?")
    assert next(stream).text == "Oslo is"
    go_on.set()
    assert (next(stream).text, next(stream).text, verified) == (" the", " capital.", [])
    assert next(stream).result.status == "completed" and verified


def test_the_result_leaves_extraction_to_a_job(client):
    llm = ScriptedLLM("Noted.", critique=critique(proposal("Ann likes tea", "I like tea", source="n1")))
    db = client(llm=llm)
    *_, last = db.tenant("acme").stream_agent("I like tea", speaker="Ann")
    assert last.result.trace.made == [] and not prompts(llm, "critique")
    db.run_jobs()
    assert "Ann likes tea" in [memory.content for memory in db.tenant("acme").list_memories()]


def test_calls_results_and_approvals_are_events(agent, office):
    mind, _ = agent([SEND, call("delete_order", number=7), "I emailed Ann, and deleted order 7."])
    events = list(mind.stream_agent("Email Ann, and delete order 7", tools=office.tools))
    assert kinds(events) == ["tool_call", "tool_result", "tool_call", "approval", "text", "result"]
    assert [event.call.status for event in events[:4]] == ["running", "succeeded", "awaiting", "awaiting"]
    assert events[0].call.id == events[1].call.id and events[3].call == events[-1].result.approval

    mind.approve(events[3].call.id)
    resumed = list(mind.resume_stream(events[-1].result.trace.id, tools=office.tools))
    assert kinds(resumed) == ["tool_call", "tool_result", "text", "result"]
    assert (resumed[-1].result.status, office.sent, office.deleted) == ("completed", ["ann"], [7])


def test_a_revision_takes_back_the_text(agent, office):
    events = list(agent([SENT, SEND, "Ann has it now."])[0].stream_agent("Email Ann", tools=office.tools))
    assert kinds(events) == ["text", "revised", "tool_call", "tool_result", "text", "result"]
    assert "no successful tool call" in next(event.reason for event in events if event.type == "revised")
    assert shown(events) == events[-1].result.response == "Ann has it now."


def test_words_before_a_native_call_and_those_of_a_broken_request_are_taken_back(agent, office):
    looking = ["Let me ", "look. ", Proposal(tool="weather", arguments={"city": "Oslo"})]
    llm = Piecewise(looking, ["It is ", "dry ", ConnectionError, "It ", "rains", " [", "s1", "]", "."])
    events = list(agent(options={"llm": llm})[0].stream_agent("Is it raining in Oslo?", tools=office.tools))
    assert kinds(events) == ["text", "revised", "tool_call", "tool_result", "text", "revised", "text", "result"]
    assert shown(events) == events[-1].result.response == "It rains."


def test_what_looks_like_a_citation_stays_in_code(agent, office):
    code = "Use cost[s1], or `x [s1]`:\n```\nd = [s1] + [s9]\n```"
    mind, _ = agent([call("weather", city="Oslo"), f"{code} That is all [s1]."])
    events = list(mind.stream_agent("Which?", tools=office.tools))
    assert shown(events) == f"{code} That is all." and "revised" not in kinds(events)


def test_a_credential_is_masked_however_the_reply_is_cut(agent):
    reply = json.dumps({"response": f'Use {KEY} with password="two words", and "quote" it: 好的。'})
    cuts = random.Random(7)
    for _ in range(8):
        places = [0, *sorted(cuts.sample(range(1, len(reply)), 30)), len(reply)]
        pieces = [reply[start:end] for start, end in pairwise(places)]
        options = {"llm": Piecewise(pieces), "roles": Roles(planner=lambda trouble: "stop")}
        events = list(agent(options=options)[0].stream_agent("How do I sign in?"))
        assert kinds(events) == ["text", "result"]
        assert shown(events) == f'Use {MASK} with password="{MASK}", and "quote" it: 好的。'


def test_a_model_that_cannot_stream_and_a_retry_give_their_text_at_once(agent):
    class Plain:
        name, window, fill = "plain", 16_384, ScriptedLLM(ANSWER).fill

    mind, _ = agent(options={"llm": Plain()})
    for _ in range(2):
        assert [event.text for event in mind.stream_agent("Which?", idempotency_key="k")] == [ANSWER, ""]
    assert len(mind.traces()) == 1


def test_a_reader_that_leaves_ends_the_request_and_frees_the_thread(agent):
    go_on = threading.Event()
    llm = Piecewise(['{"response": "Oslo is ', go_on, "the ", 'capital."}'], ['{"response": "Hello!"}'])
    mind, _ = agent(options={"llm": llm, "turn_wait_seconds": 0})
    for _ in mind.stream_agent("What is the capital of Norway?", thread="t"):
        break
    go_on.set()
    trace = mind.trace()
    assert llm.was_abandoned.wait(PATIENCE) and (trace.status, trace.response) == ("failed", None)
    assert "stream was closed" in trace.error and trace.spent.tokens > 0
    assert list(mind.stream_agent("Hello!", thread="t"))[-1].result.status == "completed"


def test_a_reply_that_is_cancelled_within_a_key_leaves_no_part_of_it(agent):
    never = threading.Event()
    mind, _ = agent(options={"llm": Piecewise(['{"response": "Use ' + KEY[:-1], never])})
    for _ in mind.stream_agent("How do I sign in?"):
        break
    never.set()
    assert mind.trace().model_calls[0].attempts[0].reply == '{"response": "Use '


def test_a_call_that_is_announced_to_a_reader_that_leaves_does_not_run(agent, office):
    mind, _ = agent([SEND, SEND, SENT])
    stream = mind.stream_agent("Email Ann", tools=office.tools)
    assert next(stream).type == "tool_call"
    stream.close()
    assert (office.sent, [receipt.status for receipt in mind.trace().tool_calls]) == ([], ["failed"])
    assert mind.resume_turn(mind.trace().id, tools=office.tools).status == "completed" and office.sent == ["ann"]


def test_a_stream_that_is_never_read_stores_nothing_and_errors_reach_the_reader(agent):
    mind, _ = agent(ModelUnavailableError("down"))
    mind.stream_agent("Hello!").close()
    assert mind.list_memories().items == []
    with pytest.raises(InvalidInputError, match="policy"):
        mind.stream_agent("Hello!", policy="none")
    with pytest.raises(ModelUnavailableError) as raised:
        list(mind.stream_agent("Hello!", policy=Policy()))
    assert raised.value.trace.status == "failed"


def test_an_async_stream_is_read_closed_and_cancelled_alike(url, office):
    never = threading.Event()
    stalls = ['{"response": "Oslo is ', never]
    llm = Piecewise([Proposal(tool="send_email", arguments={"to": "ann"})], ["Ann has ", "it now."], stalls, stalls)

    async def main():
        async with AsyncComind(url, llm=llm, embedder=HashEmbedder(), turn_wait_seconds=0) as db:
            mind, has_text = db.tenant("acme"), asyncio.Event()
            events = [event async for event in mind.stream_agent("Email Ann", thread="t", tools=office.tools)]
            async with aclosing(mind.stream_agent("Which?", thread="t")) as stream:
                await anext(stream)

            async def read():
                async for _ in mind.stream_agent("And which?", thread="t"):
                    has_text.set()

            reader = asyncio.create_task(read())
            await has_text.wait()
            reader.cancel()
            await asyncio.wait([reader])
            return events, reader.cancelled(), [trace.status for trace in await mind.traces()]

    events, is_cancelled, statuses = asyncio.run(main())
    never.set()
    assert kinds(events) == ["tool_call", "tool_result", "text", "result"] and shown(events) == "Ann has it now."
    assert is_cancelled and statuses == ["failed", "failed", "completed"]
