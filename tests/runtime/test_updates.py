import re

import pytest

from comind_pg.testing import HashEmbedder
from tests.support.turn_helpers import critique, prompts, proposal

HOME = "ann/home"
# The fact under the key, the message, what is proposed under that key, and whether it replaces the fact.
UNDER_THE_KEY = [
    ("Ann lives in Oslo", "I live in Bergen now", "Ann lives in Bergen", True),
    ("Ann lives in Oslo", "I moved to Bergen", "Ann moved to Bergen", True),
    ("Ann vive en Madrid", "Me mudé a Sevilla", "Ann se mudó a Sevilla", True),
    ("Ann is dating Tom", "Tom and I broke up", "Ann is single", True),
    ("Ann's budget for Rome is 5000 euros", "actually make it 3k", "Ann's budget for Rome is 3000 euros", True),
    ("Ann rents a flat in Ghent", "I switched to oat milk", "Ann switched to oat milk", False),
    ("Ann lives in Oslo", "Bob uses Rust", "Bob uses Rust", False),
    ("Ann lives in Oslo", "My sister lives in Rome", "Ann's sister lives in Rome", False),
    ("Ann lives in Oslo", "I use Rust", "Ann uses Rust", False),
    ("Ann lives in Oslo", "Bob lives in Oslo too", "Bob lives in Oslo", False),
    ("Ann lives in Oslo", "I hope to live in Rome", "Ann hopes to live in Rome", False),
    ("Ann lives in Oslo", "Do I live in Rome?", "Ann lives in Rome", False),
    ("Ann is allergic to peanuts", "I'm allergic to walnuts", "Ann is allergic to walnuts", False),
]


def in_force(mind, context=""):
    return {fact.content for fact in mind.list_memories(context=context, types=["FACT"], status="active")}


def state(mind, fact, **fields):
    return mind.conclude("FACT", fact, sources=[mind.remember("told", context=fields.get("context", "")).id], **fields)


@pytest.mark.parametrize("knows_meaning", [True, False])
def test_a_key_replaces_only_a_fact_on_the_same_matter_and_the_other_is_kept(agent, local_embedder, knows_meaning):
    script = [critique(proposal(new, message, key=HOME)) for _, message, new, _ in UNDER_THE_KEY]
    mind, _ = agent(critique=script, options={"embedder": local_embedder if knows_meaning else HashEmbedder()})
    for number, (old, message, new, is_replaced) in enumerate(UNDER_THE_KEY):
        state(mind, old, key=HOME, context=f"c{number}")
        mind.run_agent(message, speaker="Ann", context=f"c{number}")
        assert in_force(mind, f"c{number}") == ({new} if is_replaced else {old, new}), message


@pytest.mark.parametrize("old_key", [None, "ann/car"])
@pytest.mark.parametrize("new_key", [None, "ann/vehicle"])
def test_an_update_is_found_whatever_the_keys(agent, local_embedder, old_key, new_key):
    said = "I traded the car in for a Mazda"
    script = critique(proposal("Ann drives a Mazda", said, key=new_key))
    mind, _ = agent(critique=script, options={"embedder": local_embedder})
    old = state(mind, "Ann drives a Toyota", key=old_key)
    state(mind, "Ann plays the cello")
    new = mind.run_agent(said, speaker="Ann").trace.made[0]
    assert in_force(mind) == {"Ann drives a Mazda", "Ann plays the cello"}
    assert (new.key, new.relations) == (old_key or new_key, {old.id: "replaces"})


@pytest.mark.parametrize(
    ("relation", "facts", "edge"),
    [
        ("same", {"Ann drinks tea"}, None),
        ("replaces", {"Ann drinks green tea"}, "supersedes"),
        ("adds", {"Ann drinks tea", "Ann drinks green tea"}, None),
        ("contradicts", {"Ann drinks tea", "Ann drinks green tea"}, "contradicts"),
    ],
)
def test_a_model_that_can_be_asked_decides(agent, relation, facts, edge):
    script = critique(proposal("Ann drinks green tea", "I drink green tea"))
    mind, _ = agent(critique=script, comparison={"relations": [relation]})
    old = state(mind, "Ann drinks tea")
    trace = mind.run_agent("I drink green tea", speaker="Ann").trace
    edges = [found.relation for found in mind.why(old.id).edges if found.relation != "derived_from"]
    assert (in_force(mind), edges) == (facts, [edge] if edge else [])
    assert trace.input_id in mind.get(trace.made[0].id).sources
    assert trace.model_calls[-1].role == "critic" and trace.model_calls[-1].prompt == []


def test_a_fact_of_a_sibling_or_an_ancestor_is_neither_shown_nor_replaced(agent):
    script = critique(proposal("Ann lives in Bergen", "I moved to Bergen"))
    mind, llm = agent(critique=script, comparison={"relations": ["replaces"]})
    for context in ("users", "users/bob"):
        state(mind, "Ann lives in Oslo", context=context)
    mind.run_agent("I moved to Bergen", speaker="Ann", context="users/ann")
    assert not prompts(llm, "comparison") and in_force(mind, "users/bob") == {"Ann lives in Oslo"}


def homes(prompt):
    found = re.findall(r'^\[(n\d+)\].*"(I live in (\w+))"', prompt, re.MULTILINE)
    return critique(*(proposal(f"Ann lives in {city}", said, label) for label, said, city in reversed(found)))


def test_a_later_message_replaces_an_earlier_one_of_its_batch_and_old_history_replaces_nothing(agent):
    mind, _ = agent(critique=homes)

    def tell(*cities, **when):
        messages = [{"role": "user", "content": f"I live in {city}"} for city in cities]
        mind.add_messages(messages, context="ann", speaker="Ann", wait=True, **when)

    tell("Oslo", "Bergen", "Narvik")
    tell("Paris", at="2020-01-01")
    assert in_force(mind, "ann") == {"Ann lives in Narvik"}
    assert len(mind.list_memories(context="ann", status="superseded")) == 3


@pytest.mark.parametrize(
    ("topic", "answer", "is_replaced"),
    [("home", "both true", True), ("travel", "replaces", True), ("travel", "both true", False)],
)
def test_with_a_weak_model_words_of_change_need_a_second_sign(agent, topic, answer, is_replaced):
    mind, _ = agent(
        facts={"facts": ["User's boat is in Bergen now."]},
        topics={"fact_topic": "home", "message_topic": topic},
        succession={"answer": answer},
        options={"llm_prompt_style": "explicit"},
    )
    state(mind, "Ann sleeps on a boat", context="ann")
    said = [{"role": "user", "content": "My boat is in Bergen now"}]
    mind.add_messages(said, context="ann", speaker="Ann", wait=True)
    assert ("Ann sleeps on a boat" not in in_force(mind, "ann")) == is_replaced
