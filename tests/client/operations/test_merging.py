"""What is merged or flagged, and what becomes of the ids."""

import asyncio

import pytest

from comind_pg import AsyncComind, InvalidInputError, NotFoundError
from comind_pg.testing import HashEmbedder, ScriptedLLM
from scripts.cookbook import queries
from tests.support.helpers import columns_holding, contents, day, events, ids

PAIRS = """
merged | Ann is a vegetarian | Ann is vegetarian
merged | The budget is 5,000 euros | Budget is 5000 euros
merged | Ann likes tea, coffee and milk | Ann likes tea coffee and milk.
merged | Ann's book is "Emma" | Ann’s book is Emma
merged | Ann likes green tea | ann  likes GREEN tea!
merged | Ann lives in Oslo | ANN LIVES IN OSLO
merged | Ann likes green tea | Ann Likes Green Tea
merged | The limit is 100 MB | the limit is 100 MB.
merged | Анна любит чай | анна любит чай.
merged | 安娜喜欢茶 | 安娜喜欢茶。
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
apart | Andreas is allergic to nuts | Andrea is allergic to nuts
apart | The limit is 100 MB | The limit is 100 Mb
apart | The limit is 100 MB | the limit is 100 mb
apart | THE LIMIT IS 100 MB | The limit is 100 Mb
apart | The laser gives 5mW | the laser gives 5MW
apart | Speeds are in MB/s | speeds are in mb/s
apart | Ann likes Turkey | Ann likes turkey
apart | Ann studies AIDS | Ann studies aids
apart | Ann works with the US | ann works with us
apart | An Nguyen is here | Nguyen is here
apart | Ann likes The Who | Ann likes Who
apart | It was -5 outside | It was 5 outside
apart | Ann ran 1.5 km | Ann ran 15 km
apart | Ann ran 1,5 km | Ann ran 15 km
apart | Ann ran .5 km | Ann ran 5 km
apart | The pipe is 5" long | The pipe is 5' long
apart | Ann writes C++ | Ann writes C
apart | Ann writes C# | Ann writes C
apart | The fee is $5 | The fee is €5
apart | The fee is 5% | The fee is 5
apart | The room has 9 m² | The room has 9 m2
apart | Ann will re-sign | Ann will resign
apart | Ann is vegan? | Ann is vegan
apart | Ann owes Bob | Bob owes Ann
apart | Ann runs on Mondays | Ann is running on Mondays
apart | Ann is just | Ann is
apart | Ann chose plan a | Ann chose plan
apart | Ann met Rene | Ann met René
apart | Анна любит чай | Анна любила чай
apart | 安娜喜欢茶 | 安娜喜欢酒
apart | वह कम खाता है | वह काम खाता है
apart | Ann feels 😀 | Ann feels 😢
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
    assert [[outcome(mind, *facts), *pair[1:]] for facts, pair in zip(stated, pairs, strict=True)] == pairs


@pytest.mark.parametrize("again", ["I like hiking", "I like the hiking"])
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
    kept, repeat = state(mind, "Ann likes green tea"), state(mind, "Ann likes the green tea")
    turn = mind.run_agent("Which tea does Ann like?").trace
    cited = admin.execute("SELECT memory_id::text FROM comind_analytics.recalls WHERE is_cited").fetchall()
    mind.overnight()
    assert (repeat.id,) in cited and outcome(mind, kept, repeat) == "merged"
    assert admin.execute(query).fetchall() == []
    mind.update(kept.id, "Ann likes black tea")
    assert [str(row[0]) for row in admin.execute(query)] == [turn.id] * len(cited)


def test_a_key_and_a_branch_go_by_the_same_rule(mind):
    first = state(mind, "The limit is 100 MB", key="limit")
    assert state(mind, "Limit is 100 MB", key="limit").id == first.id
    branch = mind.branch()
    seen = mind.remember("Seen", scratch=branch.id)
    draft = mind.conclude("FACT", "The limit is 100 MB", sources=[seen.id], key="limit")
    state(mind, "The limit is 100 Mb", key="limit")
    assert contents(mind.key_history("limit")) == ["The limit is 100 MB", "The limit is 100 Mb"]
    assert [conflict.id for conflict in mind.settle(branch.id, verified=[draft.id]).conflicts] == [draft.id]

    unkeyed = state(mind, "The speed is 5 MB")
    assert state(mind, "The speed is 5 Mb", key="speed").id != unkeyed.id and mind.get(unkeyed.id).key is None
    for date, unit in (("2024-06-01", "MB"), ("2024-01-01", "Mb")):
        state(mind, f"The quota is 9 {unit}", key="quota", at=day(date))
    assert contents(mind.key_history("quota")) == ["The quota is 9 Mb", "The quota is 9 MB"]


def details(memory):
    names = ("status", "at", "valid_until", "sources", "title", "metadata", "tags", "importance", "stale")
    return {name: getattr(memory, name) for name in names}


def test_an_undone_merge_leaves_both_as_they_were_for_good(mind, admin):
    goal = mind.add_goal("Travel")
    kept = state(mind, "Renew the passport", tags=["papers"], at=day("2024-06-01"))
    extras = {"title": "QQ77", "metadata": {"crm": "QQ77"}, "tags": ["QQ77"], "importance": 0.9, "goals": [goal.id]}
    own = mind.remember("It runs out in May")
    repeat = mind.conclude("FACT", "Renew passport", sources=[*kept.sources, own.id], at=day("2024-01-01"), **extras)
    mind.overnight()
    assert (mind.get(kept.id).title, mind.get(kept.id).sources) == ("QQ77", repeat.sources)

    assert ids(mind.undo_merge(repeat.id)) == [repeat.id]
    mind.overnight()
    assert [details(mind.get(each.id)) for each in (kept, repeat)] == [details(kept), details(repeat)]
    assert set(ids(mind.recall("passport", types=["FACT"]))) == {kept.id, repeat.id}
    assert admin.execute("SELECT memory_id::text FROM comind_private.goal_links").fetchall() == [(repeat.id,)]
    assert events(admin, "undo_merge") == [("acme", {"restored": repeat.id})] and mind.verify_audit().ok
    with pytest.raises(InvalidInputError, match="part of no merge"):
        mind.undo_merge(repeat.id)
    assert mind.forget(repeat.id).erased == [repeat.id] and columns_holding(admin, "QQ77") == set()


def test_one_repeat_or_all_can_be_restored(mind, cli, url):
    kept = mind.conclude("FACT", "Ann has the key", sources=[mind.remember("First", thread="a").id])
    shared = [mind.remember("Again", thread=thread).id for thread in "bc"]
    one, other = (mind.conclude("FACT", text, sources=shared) for text in ("Ann has a key", "Ann has key"))
    mind.overnight()
    assert "Ann has a key" in cli("undo-merge", one.id, "--tenant", "acme").stdout
    survivor = mind.get(kept.id)
    assert (survivor.sources, survivor.tier) == ([*kept.sources, *shared], "canonical")
    assert mind.get(other.id).status == "retracted"

    async def undo_all():
        async with AsyncComind(url, embedder=HashEmbedder(), autonomy=False) as db:
            return await db.tenant("acme").undo_merge(kept.id)

    mind.update(kept.id, "Ann has the keys")
    assert [details(each) for each in asyncio.run(undo_all())] == [details(other)]
    assert (mind.get(kept.id).sources, mind.get(kept.id).tier) == (kept.sources, "warm")


def test_a_merge_is_undone_after_its_survivor_was_split(mind):
    first = state(mind, "Ann has the flat", key="home", at=day("2024-01-01"))
    repeat = state(mind, "Ann has a flat", at=day("2024-09-01"))
    mind.overnight()
    state(mind, "Ann has a house", key="home", at=day("2024-05-01"))
    assert [details(each) for each in mind.undo_merge(repeat.id)] == [details(repeat)]
    assert mind.get(first.id).sources == first.sources


def test_a_repeat_expires_with_its_survivor(mind, admin):
    kept, repeat = state(mind, "Ann likes green tea"), state(mind, "Ann likes the green tea")
    mind.overnight()
    assert outcome(mind, kept, repeat) == "merged"
    mind.update(kept.id, expires_at="2020-01-01")
    mind.maintain()
    with pytest.raises(NotFoundError):
        mind.get(repeat.id)
