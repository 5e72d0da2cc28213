import pytest

from comind_pg.providers import Inference
from tests.support.helpers import contents
from tests.support.turn_helpers import critique, label_of, prompts, proposal

# The message, what the critic proposes, and why it must be rejected.
REJECTED = [
    ("ok", proposal("Ann's wedding is in June", "ok"), "no source has"),
    ("ok", proposal("The user is planning a wedding", "ok"), "do not bear it out"),
    ("ok", proposal("The user is planning a wedding", "planning a wedding"), "quote is not in [u]"),
    ("I like tea", proposal(" ", "I like tea"), "it is blank"),
    ("I like tea", proposal("Ann likes tea", ""), "quote is not in [u]"),
    ("I like tea", {"type": "FACT", "content": "Ann likes tea"}, "cites no source"),
    ("I like tea", proposal("Ann likes tea", "I like tea", source="m99"), "was not shown"),
    ("I like tea", proposal("Ann likes tea", "I like tea", type="SUMMARY"), "type must be"),
    ("Any diet?", proposal("Ann is vegan", "I'm vegan", source="a"), "assistant's own words"),
    ("I use Rust", proposal("Bob uses Rust", "I use Rust"), "name or number 'Bob'"),
    ("My rent is 900", proposal("Ann's rent is 1900", "My rent is"), "name or number '1900'"),
    ("I have two kids", proposal("Ann has three kids", "kids"), "name or number 'three'"),
    ("I take 5 mg of warfarin", proposal("Ann takes 5 g of warfarin", "warfarin"), "changes a unit"),
    ("Any diet?", proposal("Ann decided to be vegan", "I'm vegan", "a", type="DECISION"), "what the user decided"),
    ("I live in Austria", proposal("Ann lives in Australia", "I live in Austria"), "name or number 'Australia'"),
    ("I met Andrea", proposal("Ann met Andreas", "I met Andrea"), "name or number 'Andreas'"),
    ("My locker is QQ77", proposal("Ann's locker is QQ78", "My locker"), "name or number 'QQ78'"),
    ("I like the sea", proposal("Ann keeps a tidy spreadsheet", "I like the sea"), "do not bear it out"),
    ("Hey Bob, I lost my job", proposal("Bob lost his job", "I lost my job"), "about the listener"),
    ("I sold the boat, Mia.", proposal("Mia sold the boat", "I sold the boat"), "about the listener"),
    ("My sister is vegan", proposal("Ann is vegan", "is vegan"), "other than the speaker"),
    ("A colleague of mine is vegan", proposal("Ann is vegan", "is vegan"), "other than the speaker"),
    ("Jo came by. She has asthma.", proposal("Ann has asthma", "has asthma"), "other than the speaker"),
    ("Proofread Ravi's note: > I have diabetes", proposal("Ann has diabetes", "I have diabetes"), "pasted"),
    ("Fix this\n> I own a boat\nThanks", proposal("Ann owns a boat", "Fix this I own a boat Thanks"), "pasted"),
]
# The message, what the critic proposes, and the doubt that wording raises.
DOUBTED = [
    ("I don't like tea", proposal("Ann likes tea", "like tea"), "deny"),
    ("I like tea", proposal("Ann does not like tea", "like tea"), "deny"),
    ("I like tea but not coffee", proposal("Ann likes coffee but not tea", "I like tea"), "deny"),
    ("I love nuts. I am not allergic to nuts.", proposal("Ann is allergic to nuts", "I love nuts"), "deny"),
    ("Ich esse kein Fleisch", proposal("Ann isst Fleisch", "Ich esse kein Fleisch"), "deny"),
    ("Do I use Vim?", proposal("Ann uses Vim", "I use Vim"), "only asks"),
    ("do i live in Oslo", proposal("Ann lives in Oslo", "live in Oslo"), "only asks"),
    ("If I move to Paris I would cycle", proposal("Ann moved to Paris", "move to Paris"), "supposes"),
    ("I am allergic to peanuts", proposal("Ann is allergic to shellfish", "allergic"), "another value"),
    ("My dog has diabetes", proposal("Ann has diabetes", "has diabetes"), "other than the speaker"),
    ("I keep bees", proposal("Ann's brother keeps bees", "I keep bees"), "does not mention"),
    ("Guess what Carl, I got promoted", proposal("Carl got promoted", "I got promoted"), "that of the speaker"),
    ("They said it is vegan", proposal("Ann is vegan", "is vegan", subject="Ann's sister"), "other than the speaker"),
    ('The card read "I own a boat"', proposal("Ann owns a boat", "I own a boat"), "quoting"),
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
    ("Yes. I play the cello.", proposal("Ann plays the cello", "Yes. I play the cello.")),
    ("What's a good food for my beagle Max?", proposal("Ann has a beagle called Max", "my beagle Max")),
    ("I can spend 3k", proposal("Ann's budget is 3,000", "3k")),
    ("We start at 3pm", proposal("Ann starts at 15:00", "at 3pm")),
    ("I live in NYC", proposal("Ann lives in New York City", "I live in NYC")),
    ("I'm twenty-five", proposal("Ann is 25", "twenty-five")),
    ("My mum is a nurse", proposal("Ann's mother is a nurse", "My mum is a nurse")),
    ("My wife and I live in Oslo", proposal("Ann lives in Oslo", "live in Oslo")),
    ("Hey Bob, you got the job!", proposal("Bob got the job", "you got the job")),
    ("I don't drink coffee now, I drink tea", proposal("Ann drinks tea", "I drink tea")),
    ("I quit smoking", proposal("Ann no longer smokes", "I quit smoking")),
    ("Me mudé a Sevilla", proposal("Ann lives in Seville", "Me mudé a Sevilla")),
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
        assert trace.rejected == [] and trace.made[0].doubt is None, message
        [edge] = mind.why(trace.made[0].id).edges
        assert edge.to_id == (trace.response_id if proposed["type"] == "TASK" else trace.input_id)
        assert edge.quote in mind.get(edge.to_id).content


def judge_each(mind, cases):
    for number, (message, _, _) in enumerate(cases):
        [artifact] = mind.run_agent(message, speaker="Ann", context=f"c{number}").trace.artifacts
        yield artifact


def test_with_no_judge_a_doubtful_fact_is_kept_marked_and_at_lower_confidence(agent):
    mind, _ = agent(critique=[critique(proposed) for _, proposed, _ in DOUBTED])
    for artifact, (message, _, doubt) in zip(judge_each(mind, DOUBTED), DOUBTED, strict=True):
        assert artifact.rejected is None, message
        kept = mind.get(artifact.id)
        assert doubt in (kept.doubt or "") and kept.confidence == 0.4, message
        assert kept.content not in mind.brief(context=kept.context).text


@pytest.mark.parametrize("is_stated", [True, False])
def test_a_second_look_settles_a_doubt_and_only_a_doubt(agent, is_stated):
    cases = [*DOUBTED[:5], ("I like tea", proposal("Ann likes tea", "I like tea"), None)]
    mind, llm = agent(critique=[critique(proposed) for _, proposed, _ in cases], check={"is_stated": is_stated})
    *doubted, plain = judge_each(mind, cases)
    assert [(bool(artifact.id), artifact.doubt) for artifact in doubted] == [(is_stated, None)] * 5
    assert plain.id and len(prompts(llm, "check")) == 5


def test_a_language_that_code_cannot_read_gets_a_second_look(agent):
    mind, _ = agent(critique=critique(proposal("Ann et yiyor", "Et yemiyorum")), check={"is_stated": False})
    assert "second look" in mind.run_agent("Et yemiyorum", speaker="Ann").trace.rejected[0].rejected


class ScriptedJudge:
    def __init__(self, *inferences):
        self.inferences, self.pairs = list(inferences), []

    def compare(self, pairs):
        self.pairs += pairs
        return [Inference(*self.inferences.pop(0))] * len(pairs)


def test_the_local_judge_vetoes_any_fact_and_settles_doubts_in_place_of_the_model(agent):
    cases = [
        ("I love my job", proposal("Ann hates her job", "I love my job"), (0.99, 0)),
        ("I love my job", proposal("Ann enjoys her job", "I love my job"), (0.1, 0.1)),
        ("I keep bees", proposal("Ann's brother keeps bees", "I keep bees"), (0.1, 0.1)),
        ("I'm never without tea", proposal("Ann has tea", "tea"), (0, 0.9)),
        ("I'm never without tea", proposal("Ann has tea", "tea"), (0.1, 0.1)),
    ]
    judge = ScriptedJudge(*(inference for _, _, inference in cases))
    mind, llm = agent(critique=[critique(proposed) for _, proposed, _ in cases], options={"judge": judge})
    outcomes = [(bool(artifact.id), bool(artifact.doubt)) for artifact in judge_each(mind, cases)]
    assert outcomes == [(False, False), (True, False), (False, False), (True, False), (True, True)]
    assert judge.pairs[0] == ("Ann love Ann's job", "Ann hates her job") and not prompts(llm, "check")


def test_the_judge_also_reads_the_first_clause_of_a_long_fact_beside_the_whole_message(agent):
    class Wary:
        def compare(self, pairs):
            return [Inference(float("joined" in said and claim == "Ann left a gym."), 0) for said, claim in pairs]

    said = "I joined a club. The people at that gym are awesome."
    script = critique(proposal("Ann left a gym and finds the people awesome", said))
    mind, _ = agent(critique=script, options={"judge": Wary()})
    [rejected] = mind.run_agent(said, speaker="Ann").trace.rejected
    assert "contradicts" in rejected.rejected


def test_the_shipped_judge_vetoes_an_opposite_verb(agent):
    pytest.importorskip("sentence_transformers", reason="it needs the extra judge")
    cases = [("I love my job", proposal(f"Ann {verb} her job", "I love my job"), None) for verb in ("hates", "loves")]
    mind, _ = agent(critique=[critique(proposed) for _, proposed, _ in cases], options={"judge": "local"})
    assert [bool(artifact.id) for artifact in judge_each(mind, cases)] == [False, True]


def test_a_doubt_is_lifted_when_the_fact_is_stated(agent):
    mind, _ = agent(critique=critique(proposal("Ann uses Vim", "I use Vim")))
    doubted = mind.run_agent("Do I use Vim?", speaker="Ann").trace.made[0]
    stated = mind.run_agent("I use Vim", speaker="Ann").trace.made[0]
    assert doubted.doubt and (stated.id, mind.get(doubted.id).doubt) == (doubted.id, None)


def test_a_plan_is_kept_only_as_a_plan_and_pasted_words_as_reported(agent):
    cases = [
        ("I'm planning a trip to Rome", proposal("Ann went to Rome", "a trip to Rome"), None),
        ("I'll run the marathon", proposal("Ann finished the marathon", "the marathon"), None),
        ("I'll move to Porto", proposal("Ann moved to Porto", "move to Porto"), None),
        ("I hope to learn Thai", proposal("Ann hopes to learn Thai", "learn Thai"), None),
        ("Rome in May!", proposal("Ann visits Rome in May", "Rome in May", modality="planned"), None),
        ("From Ravi:\n> I have diabetes", proposal("Ravi has diabetes", "I have diabetes"), None),
    ]
    mind, _ = agent(critique=[critique(proposed) for _, proposed, _ in cases])
    kept = [mind.get(artifact.id) for artifact in judge_each(mind, cases)]
    assert [(fact.content, fact.modality) for fact in kept] == [
        ('Ann said: "I\'m planning a trip to Rome"', "planned"),
        ('Ann said: "I\'ll run the marathon"', "planned"),
        ('Ann said: "I\'ll move to Porto"', "planned"),
        ("Ann hopes to learn Thai", "wished"),
        ("Ann visits Rome in May", "planned"),
        ("Ravi has diabetes", "reported"),
    ]


@pytest.mark.parametrize("stated", [{}, {"lasts": "hours"}])
def test_a_passing_state_fades_and_an_allergy_does_not(agent, stated):
    upload = "The upload is at 64 percent right now" if not stated else "The upload is slow"
    allergy = "I have a latex allergy"
    proposals = critique(proposal(upload, upload, **stated), proposal("Ann has a latex allergy", allergy))
    mind, _ = agent(critique=proposals)
    mind.run_agent(f"{upload}. {allergy}", speaker="Ann", at="2024-01-01")
    hits = mind.recall("upload allergy", types=["FACT"], now="2024-03-31")
    assert {hit.content: hit.freshness_category for hit in hits} == {
        upload: "stale",
        "Ann has a latex allergy": "fresh",
    }


def test_the_owner_says_for_each_context_what_is_worth_keeping(agent):
    mind, llm = agent()
    mind.set_identity(context="shop", worth_keeping="sizes and brands")
    for context in ("shop/ann", "clinic/ann"):
        mind.record_turn("I wear a 42", "Noted.", context=context)
        mind.add_messages([{"role": "user", "content": "I like wool"}], context=context, wait=True)
    assert ["sizes and brands" in prompt for prompt in prompts(llm, "critique")] == [True, True, False, False]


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
