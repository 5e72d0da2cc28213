"""What is merged or flagged, and what becomes of the ids."""

import pytest

from comind_pg import InvalidInputError, NotFoundError
from comind_pg.testing import ScriptedLLM
from scripts.cookbook import queries
from tests.support.helpers import ids

PAIRS = """
merged | Ann is a vegetarian | Ann is vegetarian
merged | Ann has two cats | Ann has 2 cats
merged | Ann can't swim | Ann cannot swim
merged | Ann runs on Mondays | Ann is running on Mondays
merged | The budget is 5,000 euros | Budget is 5000 euros
flagged | The budget is 5000 euros | The budget is 7000 euros
flagged | The rent is $900 | The rent is $950
flagged | Ann is 34 years old | Ann is 35 years old
flagged | The deadline is 3 March | The deadline is 9 March
flagged | The report is due on May 3rd | The report is due on May 9th
flagged | The meeting is at 10:00 | The meeting is at 14:00
flagged | Ann has two children | Ann has three children
flagged | Ann can swim | Ann can't swim
flagged | Ann can swim | Ann cannot swim
flagged | Ann smokes | Ann no longer smokes
flagged | Ann has a car | Ann doesn't have a car
apart | Ann has a daughter | Ann has daughters
apart | Ann bought iPhone 12 | Ann bought iPhone 15
apart | The server listens on port 80 | The server listens on port 443
apart | Room 1 has 4 chairs | Room 2 has 4 chairs
apart | Room 1 has 4 chairs | Room 2 has 6 chairs
apart | Ann ran 5 km | Ann ran 8 km
apart | Ann is not 34 | Ann is not 35
apart | The budget is 5k | The budget is 5000
apart | Ann studies the university | Ann studies the universe
apart | Ann never smokes | Ann no longer smokes
apart | Ann has a few friends | Ann has few friends
apart | Ann takes vitamin A daily | Ann takes vitamin daily
"""


@pytest.fixture
def mind(client, clock):
    db = client(llm=ScriptedLLM({"response": "Ann likes green tea.", "cited": ["m1", "m2"]}), daily_tokens=0)
    mind = db.tenant("acme")

    def overnight():
        clock.advance(days=1)
        assert db.run_jobs().failed == {}

    mind.overnight = overnight
    return mind


def state(mind, content, kind="FACT", *, context="", speaker=None, **fields):
    return mind.conclude(kind, content, sources=[mind.remember("Heard", context=context, speaker=speaker).id], **fields)


def outcome(mind, first, second):
    relations = {edge.relation for edge in mind.why(second.id).edges if first.id in (edge.from_id, edge.to_id)}
    if first.id == second.id or "merged_into" in relations:
        return "merged"
    return "flagged" if "contradicts" in relations else "apart"


def test_wording_decides_what_is_merged_or_flagged(mind):
    pairs = [line.split(" | ") for line in PAIRS.strip().splitlines()]
    stated = [[state(mind, text, context=f"c{place}") for text in pair[1:]] for place, pair in enumerate(pairs)]
    mind.overnight()
    assert [[outcome(mind, *pair), pair[0].content, pair[1].content] for pair in stated] == pairs


@pytest.mark.parametrize("again", ["I like hiking", "I really like hiking"])
def test_nothing_is_lost_by_a_merge(mind, again):
    differing = [("metadata", {"crm": 1}, {"crm": 2}), ("title", "Hobby", "Sport"), ("speaker", "Ann", "Bob")]
    pairs = [
        (state(mind, "I like hiking", context=name, **{name: one}), state(mind, again, context=name, **{name: other}))
        for name, one, other in differing
    ]
    pairs.append((state(mind, "I live in Oslo", speaker="Ann"), state(mind, "I live in Rome", speaker="Bob")))
    bare = state(mind, "I like hiking", speaker="Ann")
    state(mind, again, speaker="Ann", title="Hobby", metadata={"crm": 2})
    mind.overnight()
    assert [outcome(mind, *pair) for pair in pairs] == ["apart"] * 4
    [hit] = mind.recall("hobby", metadata={"crm": 2})
    assert (hit.id, hit.title, hit.embedded) == (bare.id, "Hobby", True)


def test_a_merged_id_stands_for_its_survivor(mind, cli):
    kept, repeat = state(mind, "Renew the passport", "TASK"), state(mind, "Renew passport", "TASK")
    mind.overnight()
    assert [edge.to_id for edge in mind.why(repeat.id).edges if edge.relation == "merged_into"] == [kept.id]
    assert "said again as" in cli("why", kept.id, "--tenant", "acme").stdout
    assert (mind.close(repeat.id).id, mind.get(kept.id).status) == (kept.id, "closed")
    assert (mind.reopen(repeat.id).id, mind.get(kept.id).status) == (kept.id, "active")
    assert (mind.set_tier(repeat.id, "hot").id, mind.get(kept.id).tier) == (kept.id, "hot")
    assert mind.reinforce(repeat.id) == 1 and mind.usage_of(kept.id).access > 0
    assert mind.link_goal(repeat.id, mind.add_goal("Travel").id).id == kept.id
    for refused in (lambda: mind.update(repeat.id, "Renew the visa"), lambda: mind.link(repeat.id, "related", kept.id)):
        with pytest.raises(InvalidInputError, match=f"merged into {kept.id}"):
            refused()
    assert (
        mind.forget(kept.id, dry_run=True).erased == mind.forget(repeat.id, dry_run=True).erased == ids([kept, repeat])
    )
    mind.forget(repeat.id)
    with pytest.raises(NotFoundError):
        mind.get(kept.id)


def test_a_merge_is_no_correction_but_a_correction_reaches_the_repeat(mind, admin):
    query = queries(turn="", memory="")["Which answers rested on a fact since corrected?"]
    kept, repeat = state(mind, "Ann likes green tea"), state(mind, "Ann really likes green tea")
    turn = mind.run_agent("Which tea does Ann like?").trace
    cited = admin.execute("SELECT memory_id::text FROM comind_analytics.recalls WHERE is_cited").fetchall()
    mind.overnight()
    assert (repeat.id,) in cited and outcome(mind, kept, repeat) == "merged"
    assert admin.execute(query).fetchall() == []
    mind.update(kept.id, "Ann likes black tea")
    assert [str(row[0]) for row in admin.execute(query)] == [turn.id] * len(cited)
