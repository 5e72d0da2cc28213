import pytest

from tests.support.helpers import contents
from tests.support.turn_helpers import critique, label_of, proposal

# The message, what the critic proposes, and why it must be rejected.
REJECTED = [
    ("ok", proposal("Ann's wedding is in June", "ok"), "no source has"),
    ("ok", proposal("The user is planning a wedding", "ok"), "do not bear it out"),
    ("ok", proposal("The user is planning a wedding", "planning a wedding"), "quote is not in [u]"),
    ("I like tea", proposal("Ann likes tea", ""), "quote is not in [u]"),
    ("I like tea", {"type": "FACT", "content": "Ann likes tea"}, "cites no source"),
    ("I like tea", proposal("Ann likes tea", "I like tea", source="m99"), "was not shown"),
    ("I like tea", proposal("Ann likes tea", "I like tea", type="SUMMARY"), "type must be"),
    ("Any diet?", proposal("Ann is vegan", "I'm vegan", source="a"), "assistant's own words"),
    ("I use Rust", proposal("Bob uses Rust", "I use Rust"), "name or number 'Bob'"),
    ("My rent is 900", proposal("Ann's rent is 1900", "My rent is"), "name or number '1900'"),
    ("I don't like tea", proposal("Ann likes tea", "like tea"), "denies"),
    ("I like tea", proposal("Ann does not like tea", "like tea"), "denies"),
    ("Do I use Vim?", proposal("Ann uses Vim", "I use Vim"), "only asks"),
    ("do i live in Oslo", proposal("Ann lives in Oslo", "live in Oslo"), "only asks"),
    ("If I move to Paris I will cycle", proposal("Ann moved to Paris", "move to Paris"), "supposes"),
    ("I am allergic to peanuts", proposal("Ann is allergic to shellfish", "allergic"), "do not bear it out"),
    ("I have two kids", proposal("Ann has three kids", "kids"), "name or number 'three'"),
    ("I take 5 mg of warfarin", proposal("Ann takes 5 g of warfarin", "warfarin"), "changes a unit"),
    ("I like tea but not coffee", proposal("Ann likes coffee but not tea", "I like tea"), "denies"),
    ("Any diet?", proposal("Ann decided to be vegan", "I'm vegan", "a", type="DECISION"), "what the user decided"),
]
KEPT = [
    ("I'm vegan, can you suggest a cafe?", proposal("Ann is vegan", "I'm vegan")),
    ("Let's go with Postgres", proposal("Ann decided to use Postgres", "go with Postgres", type="DECISION")),
    ("I fly the day after tomorrow", proposal("Ann flies the day after tomorrow", "I fly")),
    ("Our budget is 5,000 euros", proposal("The budget is 5000 euros", "5,000 euros")),
    ("I have two kids", proposal("Ann has 2 kids", "two kids")),
    ("I can't wait to start at Equinor", proposal("Ann is starting at Equinor", "start at Equinor")),
    ("I moved to Oslo", proposal("Ann lives in Oslo", "i MOVED to  oslo.")),
    ("I have a peanut allergy", proposal("Ann is allergic to peanuts", "peanut allergy", type="CONSTRAINT")),
    ("I don't eat meat, but I love fish", proposal("Ann loves fish", "I love fish")),
    ("I don't eat meat", proposal("Ann does not eat meat", "don't eat meat")),
    ("我住在北京", proposal("Ann 住在北京", "住在北京")),
    ("Any plans?", proposal("The assistant will book the table", "I will book the table", "a", type="TASK")),
]


def test_what_no_source_bears_out_is_rejected_with_its_reason(agent):
    mind, _ = agent("I'm vegan.", critique=[critique(proposed) for _, proposed, _ in REJECTED])
    for number, (message, _, reason) in enumerate(REJECTED):
        [artifact] = mind.run_agent(message, speaker="Ann", context=f"c{number}").trace.artifacts
        assert reason in (artifact.rejected or ""), message
    assert {memory.type for memory in mind.list_memories(descendants=True)} == {"OBSERVATION"}


def test_what_is_borne_out_is_kept_with_its_exact_source_and_span(agent):
    mind, _ = agent("I will book the table.", critique=[critique(proposed) for _, proposed in KEPT])
    for number, (message, proposed) in enumerate(KEPT):
        trace = mind.run_agent(message, speaker="Ann", context=f"c{number}").trace
        assert trace.rejected == [], message
        [edge] = mind.why(trace.made[0].id).edges
        assert edge.to_id == (trace.response_id if proposed["type"] == "TASK" else trace.input_id)
        assert edge.quote in mind.get(edge.to_id).content


def test_keys_goal_links_and_importance_are_stored(agent):
    fact = proposal("Ann lives in Oslo", "moved to Oslo", key="Ann/Home", goals=["g1", "g7"], confidence=7)
    mind, _ = agent(critique=critique(fact, importance=0.9))
    goal = mind.add_goal("Settle in")
    trace = mind.run_agent("I moved to Oslo", context="users/ann").trace
    made = mind.get(trace.made[0].id)
    assert (made.key, made.context, made.confidence, made.attribution) == ("ann/home", "users/ann", 1, "told")
    assert ([link.id for link in made.goals], mind.get(trace.input_id).importance) == ([goal.id], 0.9)


def test_repeating_a_recalled_fact_twenty_times_is_no_new_evidence(agent):
    def eager(prompt):
        cites = [("u", "I use Vim"), ("u", "editor"), ("a", "You use Vim"), (label_of(prompt, "Vim") or "u", "Vim")]
        proposals = [proposal("Ann uses Vim", quote, source, confidence=0.7) for source, quote in cites]
        return critique(*proposals, proposal("Ann uses Vim", "You use Vim", "a", type="DECISION"))

    mind, _ = agent("You use Vim.", critique=eager)
    first = mind.run_agent("I use Vim", speaker="Ann").trace
    for _ in range(20):
        assert mind.run_agent("Which editor do I use? Is it Vim?", speaker="Ann").trace.made == []
    [fact] = mind.list_memories(types=["FACT"])
    assert (fact.sources, fact.confidence, len(mind.list_memories(types=["DECISION"]))) == ([first.input_id], 0.7, 0)


def test_an_insight_may_join_recalled_clues_and_is_marked_inferred(agent):
    def deduce(prompt):
        clues = [{"source": label_of(prompt, quote), "quote": quote} for quote in ("red clay", "only at the quarry")]
        insight = {"type": "INSIGHT", "content": "Vale was at the quarry", "evidence": clues}
        return critique(insight, insight | {"evidence": clues[:1]}, insight | {"type": "FACT"})

    mind, _ = agent(critique=deduce)
    clues = mind.remember_many(
        [{"content": "Vale has red clay on his boots"}, {"content": "Clay is only at the quarry"}]
    )
    trace = mind.run_agent("Where did Vale get the clay?").trace
    made = mind.get(trace.made[0].id)
    assert (made.attribution, made.sources) == ("inferred", [clue.id for clue in clues])
    assert ["two clues" in trace.rejected[0].rejected, "nothing new" in trace.rejected[1].rejected] == [True, True]


@pytest.mark.parametrize(
    ("message", "content", "is_replaced"),
    [
        ("I live in Bergen now", "Ann lives in Bergen", True),
        ("I moved to Bergen", "Ann moved to Bergen", True),
        ("Bob uses Rust", "Bob uses Rust", False),
        ("My sister lives in Rome", "Ann's sister lives in Rome", False),
        ("I visited Oslo zoo", "Ann visited Oslo zoo", False),
        ("I use Rust", "Ann uses Rust", False),
        ("Bob lives in Oslo too", "Bob lives in Oslo", False),
    ],
)
def test_a_fact_is_replaced_only_by_one_on_the_same_matter(agent, message, content, is_replaced):
    mind, _ = agent(critique=critique(proposal(content, message, key="ann/home")))
    mind.conclude("FACT", "Ann lives in Oslo", sources=[mind.remember("Oslo").id], key="ann/home")
    trace = mind.run_agent(message, speaker="Ann").trace
    live = [fact.content for fact in mind.list_memories(types=["FACT"]) if fact.status == "active"]
    assert live == [content if is_replaced else "Ann lives in Oslo"]
    assert is_replaced or "about something else" in trace.rejected[0].rejected


def test_a_model_neither_replaces_what_is_canonical_nor_revives_what_was_forgotten(agent):
    def propose(prompt):
        clues = [{"source": label_of(prompt, quote), "quote": quote} for quote in ("vote green", "green poster")]
        insight = {"type": "INSIGHT", "content": "Ann votes green", "evidence": clues}
        return critique(proposal("Refunds take 90 days", "Refunds take 90 days", key="refunds"), insight)

    mind, _ = agent(critique=propose)
    vote, _ = mind.remember_many([{"content": "I vote green", "speaker": "Ann"}, {"content": "A green poster"}])
    mind.forget(mind.conclude("FACT", "Ann votes green", sources=[vote.id]).id)
    policy = mind.conclude("FACT", "Refunds take 30 days", sources=[mind.remember("policy").id], key="refunds")
    mind.set_tier(policy.id, "canonical")
    canonical, forgotten = mind.run_agent("Refunds take 90 days, says the green team.").trace.rejected
    assert "canonical" in canonical.rejected and "forgotten" in forgotten.rejected


def test_relative_dates_count_from_the_speakers_own_day(agent):
    cases = [
        ("2023-05-24", "Yesterday I ran", "Ann ran yesterday", "Ann ran on 2023-05-23"),
        ("2026-06-01T21:00-05:00", "I ran today", "Ann ran today", "Ann ran on 2026-06-01"),
        ("2023-05-24", "I ran two weeks ago", "Ann ran two weeks ago", "Ann ran in the week of 2023-05-08"),
        ("2023-05-24", "I ran last Wednesday", "Ann ran last Wednesday", "Ann ran on 2023-05-17"),
        ("2023-05-24", "Pay by next Friday", "Ann pays by next Friday", "Ann pays by 2023-05-26"),
        ("2023-06-01", "I ran yesterday", "Ann ran on 31 May 2023", "Ann ran on 31 May 2023"),
        ("2026-06-01T21:00-05:00", "I ran today", "Ann ran on 2026-06-02", None),
        ("2023-05-24", "I ran", "Ann ran yesterday", None),
        ("2023-05-24", "I read Norway Today", "Ann reads Norway Today", "Ann reads Norway Today"),
    ]
    mind, _ = agent(critique=[critique(proposal(claim, message)) for _, message, claim, _ in cases])
    for number, (at, message, _, expected) in enumerate(cases):
        trace = mind.run_agent(message, at=at, speaker="Ann", context=f"c{number}").trace
        assert contents(trace.made) == ([expected] if expected else []), trace.rejected
