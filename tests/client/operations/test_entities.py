"""Names found with no model: listed, filtered by, followed in recall, and erased with their memories."""

import pytest

from comind_pg import InvalidInputError
from tests.support.helpers import contents


def names(mind, **place):
    return {entity.name: entity.aliases for entity in mind.entities(**place)}


def store(mind, *texts, **fields):
    return mind.remember_many({"content": text} | fields for text in texts)


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("Yesterday Jane Doe flew to São Paulo with Dr. O'Neill.", {"Jane Doe", "São Paulo", "O'Neill"}),
        ("Globex churned. Acme's renewal is on Friday.", {"Globex", "Acme"}),
        ("Phew. Congrats Ann! I think I will ask Will.", {"Ann", "Will"}),
        ("Priya, our buyer, left.", {"Priya"}),
        ("Вчера я видел Ивана.", {"Вчера", "Ивана"}),
        ("PLEASE DO NOT EVER CALL ME AGAIN", set()),
        ("nothing here, 北京 (100%) \\ [", set()),
    ],
)
def test_names_are_told_by_their_capitals(words_mind, text, found):
    words_mind.remember(text)
    assert set(names(words_mind)) == found


def test_an_entity_has_its_aliases_its_count_and_its_times(words_mind):
    words_mind.remember("We met Jane Doe of International Business Machines", at="2024-01-01")
    words_mind.remember("Jane called from IBM, where JANE DOE is on the door", at="2024-03-01")
    words_mind.remember("Ask Robert, also known as Bob. Then thank Bob.", at="2024-04-01")
    assert names(words_mind)["International Business Machines"] == ["IBM"] and names(words_mind)["Robert"] == ["Bob"]
    [jane] = [each for each in words_mind.entities() if "Jane" in each.aliases]
    assert (jane.mentions, jane.first_at.month, jane.last_at.month) == (2, 1, 3)
    assert len(words_mind.entities(limit=1)) == 1


def test_a_short_form_of_two_names_belongs_to_neither(words_mind):
    store(words_mind, "I met Jane Doe", "I met Jane Roe", "I met Jane")
    assert names(words_mind) == {"Jane": [], "Jane Doe": [], "Jane Roe": []}


def test_a_word_that_mostly_has_no_capital_is_no_name(words_mind):
    store(words_mind, "Pottery calms me", "my pottery class", "more pottery today")
    assert names(words_mind) == {}


def test_speakers_count_and_an_assistants_capitals_do_not(words_mind):
    words_mind.remember("hello there", speaker="Ann", role="user")
    words_mind.remember("Try the Pomodoro Technique", speaker="Claude", role="assistant")
    assert names(words_mind) == {"Ann": []}
    assert contents(words_mind.recall("try", entity="Pomodoro Technique")) == ["Try the Pomodoro Technique"]


def test_each_context_has_its_own_and_its_ancestors(words_mind):
    for context, text in [("", "We sell to Acme"), ("users/ann", "I saw Jane"), ("users/bob", "I saw Jane Doe")]:
        words_mind.remember(text, context=context)
    assert names(words_mind, context="users/ann") == names(words_mind.within("users/ann")) == {"Acme": [], "Jane": []}
    assert names(words_mind, descendants=True) == {"Acme": [], "Jane Doe": ["Jane"]}
    assert words_mind.recall("saw", context="users/ann", entity="Doe") == []


def test_names_follow_an_edit_and_go_with_an_erasure(words_mind):
    [first, second] = store(words_mind, "I met Jane Doe", "I phoned Jane")
    words_mind.forget(first.id)
    assert names(words_mind) == {"Jane": []}
    words_mind.update(second.id, content="I phoned Tom")
    assert names(words_mind) == {"Tom": []}


def test_a_memory_that_was_stored_with_no_names_has_them_all_the_same(words_mind, admin):
    words_mind.remember("I met Jane")
    admin.execute("UPDATE comind_private.memories SET names = NULL")
    assert names(words_mind) == {"Jane": []}


def test_recall_keeps_to_an_entity_under_any_of_its_names(words_mind):
    about = ["Lunch with Jane Okafor", "lunch moved, okafor is late", "Okafor paid for lunch"]
    store(words_mind, *about, "Lunch with Janet", "I will have lunch", "Lunch with Will")
    assert set(contents(words_mind.recall("lunch", entity="jane okafor"))) == set(about)
    assert contents(words_mind.recall("lunch", entity="Will")) == ["Lunch with Will"]
    assert words_mind.recall("lunch", entity="Nobody") == []
    with pytest.raises(InvalidInputError, match="entity"):
        words_mind.recall("lunch", entity=" ")


def test_a_fact_names_what_its_source_left_unnamed(words_mind):
    words_mind.set_profile("default", {"collapse": 0})
    [said, _] = store(words_mind, "they renewed after the pricing call", "another pricing call")
    words_mind.conclude("FACT", "Acme renewed", sources=[said.id])
    assert names(words_mind) == {"Acme": []}
    assert contents(words_mind.recall("pricing", entity="Acme")) == [said.content]


def test_a_shared_name_leads_from_a_match_to_what_does_not_match(real_mind):
    store(
        real_mind,
        *(f"Acme {news}." for news in ("renewed", "has 40 seats", "is in Ohio", "asked for a demo")),
        "The finance chief of Acme is Jane Okafor.",
        "Jane wants SSO.",
        "Globex churned.",
        "Initech asked for a discount.",
    )
    real_mind.set_profile("without", {"entities": 0})
    default, without = (real_mind.recall("Everything about Acme", profile=name) for name in ("default", "without"))
    assert contents(default)[5] == "Jane wants SSO." and default[5].signals["entities"] > 0
    assert contents(without)[5] != "Jane wants SSO."


def test_a_shared_name_never_leads_out_of_the_filter_or_to_an_ordinary_word(words_mind):
    store(words_mind, "The audit is in New York", "I need new shoes", tags=["work"])
    store(words_mind, "I grew up in New York")
    assert len(words_mind.recall("audit")) == 2
    assert contents(words_mind.recall("audit", tags=["work"])) == ["The audit is in New York"]


def test_spellings_of_one_name_are_one_entity_in_a_listing_too(words_mind):
    store(words_mind, "Acme Corp renewed.", "Acme Inc. is late.", "Acme wants more.", context="sales")
    store(words_mind, "I met Siobhán O’Brien.", "O'Brien prefers email.", context="hr")
    assert [entity.mentions for entity in words_mind.entities(context=["sales", "hr"])] == [3, 2]
    for context, name, count in [("sales", "Acme Corp", 3), ("hr", "O’Brien", 2), ("hr", "siobhan", 2)]:
        assert len(words_mind.list_memories(context=context, entity=name)) == count
