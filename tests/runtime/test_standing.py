"""The standing part of a brief, in compiled contexts."""

import pytest

from tests.support.turn_helpers import prompts

ANN = {"context": "users/ann"}
BULLETS, ALLERGY = "Always answer in short bullet points", "Ann is allergic to shellfish"


def tell(mind):
    said = mind.remember_many(
        {"content": text, "role": "user", "at": "2024-01-01", **ANN} for text in (BULLETS, "Shellfish makes me ill")
    )
    return mind.conclude("CONSTRAINT", BULLETS, sources=said[0].id), mind.conclude("FACT", ALLERGY, sources=said[1].id)


def standing_of(packet):
    return packet.messages[0].content, packet.messages[1].content.split("\n## ")[0]


def test_what_stands_is_in_every_prompt_and_can_be_cited_and_erased(agent):
    mind, llm = agent({"response": "- Try a chicken paella.", "cited": ["m2"]}, window=4096)
    rule, allergy = tell(mind)
    mind.remember_many(
        {"content": f"Paella recipe {n} needs rice", "role": "user", "thread": "t", **ANN} for n in range(400)
    )

    trace = mind.run_agent("Suggest a paella recipe", thread="t", **ANN).trace
    [prompt] = prompts(llm, "answer")
    assert f'## Standing\n[m1] 2024-01-01 CONSTRAINT: "{BULLETS}"\n[m2] 2024-01-01 FACT: "{ALLERGY}"' in prompt
    assert "Keep to each CONSTRAINT" in prompt
    # To stand earns a memory nothing.
    used = {each.id: each.is_cited for each in trace.reinforcements}
    assert used[allergy.id] and rule.id not in used

    packets = [mind.compile_context(message, **ANN) for message in ("Hello!", "Plan a trip", "Is shellfish safe?")]
    packets.append(mind.record_turn("Why?", "Because.", **ANN).trace.packet)
    assert len({standing_of(packet) for packet in packets}) == 1
    assert all(packet.prompt.count(ALLERGY) == 1 for packet in packets)
    assert BULLETS not in mind.compile_context("Hello!", context="users/bob").prompt

    assert trace.response_id in mind.forget(allergy.id).derived
    assert ALLERGY not in mind.trace(trace.id).model_dump_json()


def test_a_standing_fact_that_the_request_finds_counts_as_recalled_and_hides_its_source(mind):
    said = mind.remember("I keep bees", role="user", **ANN)
    fact = mind.conclude("FACT", "Ann keeps bees", sources=said.id)
    [shown] = mind.compile_context("Who keeps bees?", **ANN).shown
    assert (shown.memory.id, shown.label, shown.section) == (fact.id, "m1", "recalled") and shown.memory.score > 0


def test_a_turn_has_its_own_speakers_words_and_marks_what_is_in_doubt(mind):
    for name, food in [("Ann", "nuts"), ("Bob", "eggs")]:
        said = mind.remember(f"No {food} for me", role="user", speaker=name, context="team")
        mind.conclude("CONSTRAINT", f"Never serve {food}", sources=said.id)
    mind.conclude("FACT", "Bob sails to Crete", sources=said.id, modality="planned", doubt="it may be a joke")

    greeted = mind.compile_context("Hello!", context="team", speaker="Bob")
    assert [shown.memory.text for shown in greeted.shown] == ["Never serve eggs"]
    assert '(planned) (unconfirmed): "Bob sails' in mind.compile_context("Who sails?", context="team").prompt


@pytest.mark.parametrize("window", [2048, 128_000])
def test_much_that_stands_leaves_room_for_the_rest(words_mind, window):
    said = words_mind.remember("Much to say", role="user", **ANN)
    for n in range(45):
        words_mind.conclude("FACT", f"Fact {n} " + "漢字 and more " * n, sources=said.id)
    tell(words_mind)
    words_mind.set_tier(words_mind.remember("The door code is 4417", **ANN).id, "hot")

    packet = words_mind.compile_context("Hello!", window=window, **ANN)
    assert BULLETS in packet.prompt and "4417" in packet.prompt
    assert all(section.tokens <= section.budget for section in packet.sections)
    assert packet.tokens <= window * 0.8
