import json
import re

import pytest

from tests.support.helpers import contents
from tests.support.turn_helpers import critique, prompts, proposal

SAID = [f"I own item{number}." for number in range(40)]


def every_fact(prompt):
    lines = re.findall(r"^\[(n\d+|u)\] (.*)", prompt, re.MULTILINE)
    found = [(label, item) for label, line in lines for item in re.findall(r"I own (item\d+)", line)]
    return [proposal(f"Ann owns {item}", f"I own {item}", label) for label, item in found]


def learn(mind, texts):
    messages = [{"role": "user", "content": text} for text in texts]
    return mind.add_messages(messages, context="ann", thread="t", speaker="Ann", wait=True).conclusions


@pytest.mark.parametrize("texts", [SAID[:20], [" ".join(SAID[:20])]], ids=["many messages", "one message"])
@pytest.mark.parametrize("most", [6, 16])
def test_a_full_reply_is_asked_again_for_the_rest(agent, texts, most):
    mind, _ = agent(critique=lambda prompt: critique(*every_fact(prompt)[:most]))
    assert sorted(contents(learn(mind, texts))) == sorted(f"Ann owns item{number}" for number in range(20))


def test_a_reply_that_breaks_off_is_asked_again_for_the_rest(agent):
    mind, _ = agent(critique=lambda prompt: json.dumps(critique(*every_fact(prompt)))[:400])
    assert len(learn(mind, SAID[:10])) == 10


def test_a_message_that_is_longer_than_the_window_is_read_to_its_end(agent):
    mind, llm = agent(critique=lambda prompt: critique(*every_fact(prompt)), window=4096)
    filler = "The weather was mild again that week. " * 150
    assert len(learn(mind, [filler.join(SAID[:4])])) == 4 and len(prompts(llm, "critique")) > 1


def test_a_weak_model_gets_one_message_a_call_and_code_fills_in_the_rest(agent):
    def facts(prompt):
        said = prompt.rsplit("\n", 1)[1]
        # It copies a name from an example, as weak models do.
        return {"facts": ["User is allergic to nuts.", "User teaches in Tartu."] if "nuts" in said else []}

    mind, llm = agent(facts=facts, options={"llm_prompt_style": "explicit"})
    said = 'Hello there. I am allergic to nuts. Bo says "I own a yacht".\n> I own a boat'
    [fact] = learn(mind, [said, "What is the time?", "Good morning."])
    assert (fact.type, fact.content) == ("CONSTRAINT", "Ann is allergic to nuts.")
    assert [edge.quote for edge in mind.why(fact.id).edges] == ["I am allergic to nuts"]
    assert [call.schema for call in llm.calls] == ["facts", "facts"] and "I own" not in llm.calls[0].prompt
    assert [message.role for message in llm.calls[0].messages[:4]] == ["system", "user", "assistant", "user"]


@pytest.mark.parametrize(
    ("said", "written", "stored"),
    [
        ("I drive a green van.", "User owns a green van.", ["Ann owns a green van."]),
        ("No pork for me.", "User is a devout vegan, with no pork.", ['Ann said: "No pork for me."']),
        ("Ich bin Gärtnerin in Graz.", "User is a cook in Graz.", ['Ann said: "Ich bin Gärtnerin in Graz."']),
        ("How old is Lisbon? I am curious.", "User visited Lisbon.", []),
    ],
    ids=["faithful", "mostly added", "translated", "from a general question"],
)
def test_what_a_weak_model_adds_is_not_stored(agent, said, written, stored):
    mind, _ = agent(facts={"facts": [written]}, options={"llm_prompt_style": "explicit"})
    assert contents(learn(mind, [said])) == stored


def test_a_failed_probe_chooses_small_steps(agent, client):
    mind, llm = agent(facts={"facts": ["User keeps bees."]})
    assert learn(mind, ["I keep bees."]) == []
    client(llm=llm).probe_model()
    assert contents(learn(mind, ["Yes, I keep bees."])) == ["Ann keeps bees."]
