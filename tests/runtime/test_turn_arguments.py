"""What a turn takes beside its message, and how it goes on once it has run out. The models are scripted."""

import base64

import pytest
from pydantic import BaseModel, Field

from comind_pg import Attachment, ConfigurationError, Envelope, InvalidInputError, ModelReplyError, ModelSettings
from comind_pg.providers import PromptCutError
from comind_pg.testing import ScriptedLLM
from tests.support.turn_helpers import call, prompts, steps_of

PNG = b"\x89PNG made up"
ENCODED = base64.b64encode(PNG).decode()
DELETE = [call("delete_order", number=7), "I deleted order 7."]


class Forecast(BaseModel):
    city: str = Field(alias="town")
    is_raining: bool


def test_instructions_are_in_the_system_message_whole_and_last_through_a_pause(agent, office):
    instructions = "Answer as a pirate.\n" + "Be kind. " * 400
    mind, llm = agent(DELETE)
    paused = mind.run_agent("Delete order 7", tools=office.tools, instructions=instructions)
    mind.approve(paused.approval.id)
    mind.resume_turn(paused.trace.id, tools=office.tools)
    assert [instructions in each.messages[0].content for each in llm.calls if each.schema == "answer"] == [True, True]
    with pytest.raises(InvalidInputError, match="shorten the instructions"):
        mind.run_agent("Hello", instructions="Be kind. " * 9000)


def test_an_output_type_is_filled_in_one_call_and_again_for_a_retry(agent):
    mind, llm = agent(forecast={"town": "Oslo", "is_raining": True})
    for _ in range(2):
        result = mind.run_agent("Is it wet in Oslo?", output_type=Forecast, idempotency_key="k")
        assert (result.status, result.output) == ("completed", Forecast(town="Oslo", is_raining=True))
    assert (len(prompts(llm, "forecast")), prompts(llm)) == (1, [])
    with pytest.raises(ModelReplyError, match="is_raining"):
        agent(forecast={"town": "Oslo"})[0].run_agent("Is it wet in Oslo?", output_type=Forecast)
    with pytest.raises(InvalidInputError, match="output_type"):
        mind.run_agent("Is it wet in Oslo?", output_type=dict)


def test_an_output_type_follows_the_tools_and_must_be_passed_again(agent, office):
    script = [call("weather", city="Oslo"), *DELETE]
    mind, _ = agent(script, forecast=lambda prompt: {"town": "Oslo", "is_raining": "rain in Oslo" in prompt})
    paused = mind.run_agent("Is it wet in Oslo? Delete order 7", tools=office.tools, output_type=Forecast)
    mind.approve(paused.approval.id)
    with pytest.raises(InvalidInputError, match="Forecast again"):
        mind.resume_turn(paused.trace.id, tools=office.tools)
    *texts, last = mind.resume_stream(paused.trace.id, tools=office.tools, output_type=Forecast)
    assert paused.output is None and last.result.output.is_raining and last.result.status == "completed"
    assert [event.text for event in texts if event.type == "text"] == [last.result.response]


@pytest.mark.parametrize(
    "part",
    [
        Attachment(data=PNG, media_type="image/png"),
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{ENCODED}"}},
        {"type": "input_image", "image_url": f"data:image/png;base64,{ENCODED}"},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": ENCODED}},
    ],
)
def test_an_image_goes_to_the_model_and_only_a_note_of_it_is_stored(agent, admin, part):
    mind, llm = agent("A cat.")
    result = mind.run_agent([{"type": "text", "text": "What is this?"}, part])
    assert llm.calls[0].messages[-1].attachments == (Attachment(data=PNG, media_type="image/png"),)
    assert result.trace.message == "What is this?\n[image]"
    assert not any(each.attachments for later in llm.calls[1:] for each in later.messages)
    [stored] = admin.execute("SELECT fields::text FROM comind_private.turn_texts").fetchone()
    assert ENCODED not in stored and "made up" not in stored


def test_a_document_of_plain_text_is_not_taken_for_base64(agent):
    mind, llm = agent()
    source = {"type": "text", "media_type": "text/plain", "data": "Call me back soon ok"}
    mind.run_agent(["Read this", {"type": "document", "source": source}])
    assert llm.calls[0].messages[-1].attachments[0].data == b"Call me back soon ok"


def test_a_part_that_cannot_be_sent_is_refused_before_anything_is_stored(agent):
    class Blind:
        name, window, fill = "blind", 16_384, None

    mind, _ = agent()
    for part, cause in [
        ({"type": "image_url", "image_url": {"url": "/home/ann/cat.png"}}, r"message\[1\].*neither base64"),
        ({"type": "file", "file": {"file_id": "f1"}}, "no text, data or URL"),
        ({"type": "image", "data": ENCODED}, "media_type"),
    ]:
        with pytest.raises(InvalidInputError, match=cause):
            mind.run_agent(["Look", part])
    with pytest.raises(InvalidInputError, match="blind takes no attachments"):
        mind.run_agent([Attachment(url="https://example.com/cat.png")], model=Blind())
    assert mind.list_memories().items == []


def test_a_turns_settings_lie_over_the_clients_and_bind_only_its_answer(agent):
    mind, llm = agent(options={"llm_settings": {"temperature": 0.2, "reasoning_effort": "low"}})
    mind.run_agent("I like tea", model_settings=ModelSettings(temperature=1, max_tokens=50))
    assert [(each.schema, each.settings) for each in llm.calls] == [
        ("answer", ModelSettings(temperature=1, reasoning_effort="low", max_tokens=50)),
        ("critique", ModelSettings(temperature=0.2, reasoning_effort="low")),
    ]
    with pytest.raises(ConfigurationError, match="temperature"):
        ModelSettings(temperature=3)


def test_a_reply_has_room_to_reason_unless_its_limit_is_set(agent):
    class Noting(ScriptedLLM):
        def fill(self, prompt, schema, *, max_tokens):
            limits.append(max_tokens)
            return super().fill(prompt, schema, max_tokens=max_tokens)

    limits = []
    mind, _ = agent(options={"llm": Noting("Hello!")})
    mind.run_agent("Hello!")
    mind.run_agent("Hello!", model_settings={"max_tokens": 30_000})
    assert limits == [8192, 30_000]


def test_a_model_object_serves_one_turn_in_every_role_and_must_be_passed_again(agent, office):
    (mind, usual), own = agent(), ScriptedLLM(DELETE, name="own")
    paused = mind.run_agent("Delete order 7", tools=office.tools, model=own)
    mind.approve(paused.approval.id)
    with pytest.raises(InvalidInputError, match="pass own again"):
        mind.resume_turn(paused.trace.id, tools=office.tools)
    result = mind.resume_turn(paused.trace.id, tools=office.tools, model=own)
    assert (result.status, result.trace.model, usual.calls) == ("completed", "own", []) and prompts(own, "critique")
    assert agent(options={"llm": None})[0].run_agent("Hello!", model=ScriptedLLM("Hi!")).response == "Hi!"


def test_a_prompt_that_the_server_cut_is_compiled_again_and_no_call_is_repeated(agent, office):
    def cut(prompt):
        llm.window = 4096
        return PromptCutError("cut")

    mind, llm = agent([call("send_email", to="ann"), cut, "Ann has it now."])
    mind.remember_many([{"content": f"Email number {n} to Ann was long. " * 40} for n in range(20)])
    result = mind.run_agent("Email Ann", tools=office.tools)
    sizes = [len(prompt) for prompt in prompts(llm)]
    assert (result.status, office.sent) == ("completed", ["ann"]) and sizes[2] < sizes[1] / 2
    assert "[s1] send_email" in prompts(llm)[2]
    with pytest.raises(PromptCutError):
        agent(PromptCutError("cut"))[0].run_agent("Hello!")


def test_a_task_of_a_dozen_calls_is_completed_by_default(agent, office):
    people = [f"person{number}" for number in range(12)]
    mind, _ = agent([*(call("send_email", to=to) for to in people), "I emailed everyone."])
    assert mind.run_agent("Email everyone", tools=office.tools).status == "completed" and office.sent == people


def short_of_steps(agent, script):
    return agent(script, options={"envelopes": {"balanced": Envelope(steps=2)}})


def test_a_turn_that_runs_out_says_what_was_done_and_goes_on_with_a_new_budget(agent, office):
    a, b, c = (call("send_email", to=to) for to in ("ann", "bo", "cy"))
    mind, _ = short_of_steps(agent, [a, b, c, "Two are out, and one is left.", b, c, "All three have it."])
    given = {"thread": "t", "tools": office.tools, "idempotency_key": "k"}
    first = mind.run_agent("Ann, Bo and Cy should all hear of this", **given)
    assert (first.status, first.trace.ran_out) == ("partial", True) and "used up its steps" in first.reason
    assert first.response == "Two are out, and one is left.\n\nCalls that ran: send_email (ann), send_email (bo)."
    assert mind.run_agent("Ann, Bo and Cy should all hear of this", **given) == first
    packet = mind.compile_context("Go on", thread="t")
    assert packet.anchor.goal.startswith("Ann, Bo and Cy") and "send_email (bo)" in packet.prompt

    last = mind.resume_turn(first.trace.id, tools=office.tools)
    assert (last.status, last.trace.ran_out, office.sent) == ("completed", False, ["ann", "bo", "cy"])
    assert [status for _, status in steps_of(last)] == ["succeeded", "succeeded", "replayed", "succeeded"]
    assert mind.resume_turn(first.trace.id, tools=office.tools) == last and last.trace.spent.steps == 4
    mind.forget(first.trace.input_id)
    assert mind.list_memories().items == []


def test_a_task_that_needs_just_its_budget_is_completed(agent, office):
    mind, _ = short_of_steps(agent, [call("send_email", to="ann"), call("send_email", to="bo"), "Both have it."])
    assert mind.run_agent("Email Ann and Bo", tools=office.tools).status == "completed"
