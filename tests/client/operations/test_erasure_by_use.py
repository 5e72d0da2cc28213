"""Erasure follows use, and not exposure. Every model here is scripted."""

import json
import random
import re

import pytest

from comind_pg import InvalidInputError, NotFoundError, Policy, TurnError
from comind_pg.client.operations import lifecycle
from tests.support.helpers import columns_holding, contents, ids
from tests.support.turn_helpers import call, critique, proposal

ANN = {"context": "users/ann"}
THINGS = ["cello", "kayak", "beagle", "orchid", "telescope", "tandem", "banjo", "ferret", "easel", "canoe"]


def say(mind, message, reply="Good to know.", *, cites=None, **place):
    """One exchange of the owner's own loop. It returns the trace."""
    packet = mind.compile_context(message, **(ANN | {"thread": "t", "speaker": "Ann"} | place))
    return mind.record_turn(message, reply, packet=packet, cited=[cites] if cites else []).trace


def shown(trace):
    return ids(candidate.memory for candidate in trace.packet.shown)


def why(receipt):
    return {reason.id: (reason.reason, reason.cause) for reason in receipt.reasons if reason.kind != "trace"}


def learning(prompt):
    """A critic that draws one fact from each "I own a ..."."""
    message = prompt.rpartition("[u]")[2].partition("\n")[0]
    return critique(*(proposal(f"Ann owns a {it}", f"I own a {it}") for it in re.findall(r"I own a (\w+)", message)))


def test_a_note_that_everybody_was_shown_takes_only_its_copies(agent, admin):
    mind, _ = agent("Good to know.", critique=learning)
    note = mind.remember("The shop is closed on Sundays")
    mind.set_tier(note.id, "hot")
    # It is a Sunday, so the prompt's own line with the date has a word of the note.
    traces = [
        mind.run_agent(f"I own a {thing}", context=f"users/{user}", thread="t", speaker="Ann", at="2024-05-05").trace
        for user in range(3)
        for thing in THINGS[:3]
    ]
    before = set(ids(mind.list_memories(descendants=True)))
    assert all(note.id in shown(trace) for trace in traces) and len(before) == 1 + 9 * 3

    receipt = mind.forget(note.id)
    assert (receipt.derived, receipt.traces) == ([], ids(traces))
    assert set(ids(mind.list_memories(descendants=True))) == before - {note.id}
    assert columns_holding(admin, "Sundays") == set() and mind.verify_audit().ok
    left = mind.trace(traces[-1].id)
    [line] = [line for line in traces[-1].packet.prompt.splitlines() if "Sundays" in line]
    assert "It is Sunday" in left.packet.prompt
    assert left.packet.prompt == traces[-1].packet.prompt.replace(line, f"{line.split()[0]} [erased]")
    assert (left.is_erased, left.response, left.made) == (False, "Good to know.", traces[-1].made)


@pytest.mark.parametrize(
    ("note", "message", "unrelated", "used"),
    [
        ("The shop is closed on Sundays", "When can I leave the shop?", "Hike on Sunday.", "It is closed on Sunday."),
        ("Our Berlin office moves in 2027", "A city for our office party?", "Berlin is lovely.", "Berlin will move."),
        ("The shop repairs bicycles", "Any sport?", "Try a bicycle. Shop around.", "We repair any bicycle."),
        ("The Berlin voucher is SUNNY", "Any news?", "Berlin is lovely.", "Try SUNNY."),
        ("The Berlin locker is QQ77", "Any news?", "Berlin is lovely.", "Try QQ77."),
        ("For Berlin write to kvist@example.org", "Any news?", "Berlin is lovely.", "Try Kvist."),
        ("The wifi password is zebrafish", "Any news?", "None.", "Try zebrafish."),
    ],
)
def test_one_plain_word_of_a_shared_note_is_not_use(words_mind, admin, note, message, unrelated, used):
    shared = words_mind.remember(note)
    words_mind.set_tier(shared.id, "hot")
    spared = [say(words_mind, message, unrelated, context=f"users/{user}") for user in range(2)]
    taken = say(words_mind, message, used)
    assert all(shared.id in shown(trace) for trace in spared)
    assert words_mind.forget(shared.id).derived == [taken.response_id] and columns_holding(admin, used) == set()
    assert all(unrelated in str(words_mind.trace(trace.id).response) for trace in spared)


def test_one_word_of_a_shared_note_is_use_if_it_was_asked_for_or_has_been_used_there(words_mind):
    shared = words_mind.remember("The warehouse moves to Berlin")
    words_mind.set_tier(shared.id, "hot")
    say(words_mind, "A city?", "Berlin.", context="users/bob")
    asked, again = say(words_mind, "Where is the warehouse?", "Berlin."), say(words_mind, "Sorry?", "Berlin.")
    assert words_mind.forget(shared.id).derived == [asked.response_id, again.response_id]


@pytest.mark.parametrize(
    ("role", "places"), [(None, ["", ""]), (None, ["/diary", "/diary"]), ("user", ["/diary", "/work"])]
)
def test_one_rare_word_of_a_users_own_memory_is_use(words_mind, admin, role, places):
    own = words_mind.remember("My cat is called Zorblax", role=role, **ANN)
    words_mind.set_tier(own.id, "hot")
    replies = [say(words_mind, "Hi", "How is Zorblax?", context=f"users/ann{place}").response_id for place in places]
    assert words_mind.forget(own.id).derived == replies and columns_holding(admin, "Zorblax") == set()


def test_a_day_or_a_month_counts_only_with_another_word_of_the_memory(words_mind):
    first = say(words_mind, "My birthday is in March")
    say(words_mind, "When do I sow peas?", "In March.")
    asked = say(words_mind, "When is my birthday?", "In March.")
    assert words_mind.forget(first.input_id).derived == [first.response_id, asked.response_id]


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ("555-867-5309", "5558675309", True),
        ("NO9386011117947", "NO93 8601 1117 947", True),
        ("84500", "$84,500", True),
        ("QQ77", "QQ-77", True),
        ("22 13 14 15", "221 31 415", True),
        ("1230", "12:30", False),
        ("450", "4.50", False),
        ("84500", "184,500", False),
    ],
)
def test_an_identifier_is_the_same_with_other_separators(words_mind, one, other, is_same):
    for user, (told, repeated) in enumerate([(one, other), (other, one)]):
        place = {"context": f"users/{user}"}
        first = say(words_mind, f"Mine is {told}", **place)
        used = say(words_mind, "Remind me?", f"It is {repeated}.", **place)
        own = say(words_mind, f"And {repeated}?", f"Yes, {repeated}.", **place)
        derived = words_mind.forget(first.input_id).derived
        assert (used.response_id in derived) == is_same and own.response_id not in derived
        words_mind.forget(**place)


def test_a_fact_goes_alone_and_the_receipt_names_the_message_that_still_states_it(agent, admin):
    mind, _ = agent("Good to know.", critique=learning)
    traces = [mind.run_agent(f"I own a {thing}", thread=thing, speaker="Ann", **ANN).trace for thing in THINGS]
    fact = traces[0].made[0].id
    assert any(fact in shown(trace) for trace in traces[1:])
    receipt = mind.forget(fact)
    assert (receipt.erased, receipt.derived, receipt.sources) == ([fact], [], [traces[0].input_id])
    assert len(mind.list_memories(types=["FACT"], **ANN)) == 9 and all(trace.response for trace in mind.traces())
    assert columns_holding(admin, "owns a cello") == set()


@pytest.mark.parametrize(
    ("secret", "asking", "reply"),
    [
        ("My locker code is QQ77", "What was it?", "That would be QQ77."),
        ("I have diabetes", "Suggest a dessert", "With diabetes, go for berries."),
        ("I really do not like my new team", "Any advice?", "You said you do not like my new team, so leave."),
        ("我对花生过敏", "晚饭吃什么？", "因为你对花生过敏，吃米饭吧。"),
    ],
)
def test_a_reply_that_repeats_a_rare_term_or_a_run_of_words_goes(words_mind, admin, secret, asking, reply):
    first, used, unrelated = say(words_mind, secret), say(words_mind, asking, reply), say(words_mind, "Bye", "Bye!")
    plan, receipt = words_mind.forget(first.input_id, dry_run=True), words_mind.forget(first.input_id)
    assert why(receipt) == {
        first.input_id: ("named", None),
        first.response_id: ("reply", first.input_id),
        used.response_id: ("repeated", first.input_id),
    }
    assert (plan.reasons, plan.traces) == (receipt.reasons, receipt.traces)
    assert columns_holding(admin, secret) == columns_holding(admin, reply) == set()
    assert contents(words_mind.list_memories(**ANN)) == [asking, "Bye", "Bye!"]
    assert asking in words_mind.trace(unrelated.id).packet.prompt


def test_a_reply_that_cites_it_goes_with_its_drafts_and_nothing_wanders_on(agent, admin):
    mind, _ = agent([{"response": "Skip the satay.", "cited": ["m1"]}, {"response": "Yes, no satay.", "cited": ["m1"]}])
    allergy = mind.remember("I am allergic to peanuts", **ANN)
    cited = mind.run_agent("What should I avoid, being allergic?", thread="t", **ANN).trace
    later = mind.run_agent("Thanks", thread="t", **ANN).trace
    assert shown(cited)[0] == allergy.id and shown(later)[0] == cited.response_id
    assert why(mind.forget(allergy.id)) == {allergy.id: ("named", None), cited.response_id: ("cited", allergy.id)}
    assert columns_holding(admin, "Skip the satay") == set() and mind.trace(later.id).response == "Yes, no satay."


def test_a_secret_does_not_become_common_by_being_repeated(words_mind, admin):
    first = say(words_mind, "The safe word is zebrafish")
    for number in range(25):
        last = say(words_mind, "hello", f"Still zebrafish, {number}")
    assert first.input_id not in shown(last)
    assert (
        last.response_id in words_mind.forget(first.input_id).derived and columns_holding(admin, "zebrafish") == set()
    )


def test_names_everyday_words_and_common_terms_never_count(words_mind):
    words_mind.remember_many({"content": f"Invoice {number} is due", "context": "users/bob"} for number in range(3))
    first = say(words_mind, "Annika here. I need help with an invoice for Globex today", speaker="Annika")
    reply = say(words_mind, "Well?", "Annika, today I can help you find any invoice.", speaker="Annika")
    assert first.input_id in shown(reply) and words_mind.forget(first.input_id).derived == [first.response_id]


def test_the_turns_own_message_excuses_a_term_only_if_it_stays(words_mind):
    first = say(words_mind, "My locker code is QQ77")
    again = say(words_mind, "Is QQ77 a strong code?", "No, QQ77 is weak.")
    assert words_mind.forget(first.input_id, dry_run=True).derived == [first.response_id]
    fact = words_mind.conclude("FACT", "Ann's code is QQ77", sources=[first.input_id, again.input_id])
    assert again.response_id in words_mind.forget(fact.id, sources=True, dry_run=True).derived


def test_the_assistants_own_phrases_are_not_taken_for_use(words_mind):
    traces = [say(words_mind, f"Parcel {thing}", "Duly logged, dear customer.", thread=thing) for thing in THINGS[:5]]
    packet = words_mind.compile_context("Duly logged?", thread="last", **ANN)
    last = words_mind.record_turn("Anything?", "Duly logged, dear customer.", packet=packet).trace
    assert traces[0].response_id in shown(last)
    assert words_mind.forget(thread="cello", **ANN).derived == []


def test_the_words_of_an_earlier_version_count_and_the_trace_shows_what_the_model_saw(words_mind, admin):
    note = words_mind.remember("The door code is QQ77", **ANN)
    used = say(words_mind, "The door code?", "It is QQ77")
    words_mind.update(note.id, "The door code is ZZ11")
    assert words_mind.trace(used.id).packet.prompt == used.packet.prompt and "QQ77" in used.packet.prompt
    assert words_mind.forget(note.id).derived == [used.response_id] and columns_holding(admin, "QQ77") == set()


@pytest.mark.parametrize(
    "text",
    ['Say "hi": "there"\n\\n\ttab \u2028 🎉', "key sk-abcdefghijklmnop1234 end", "long " + "word " * 4000, "%s \x01"],
)
def test_a_trace_refers_to_memories_and_gives_back_the_very_prompt(agent, admin, text):
    mind, llm = agent()
    mind.remember(f"ZX91 {text}", thread="t", speaker='ZX91 "Z"', role="ZX91er")
    mind.set_identity(description="A patient librarian")
    traces = [mind.run_agent("What then?", thread="t").trace for _ in range(2)]
    assert [tuple(each.prompt) for trace in traces for each in trace.model_calls] == [c.messages for c in llm.calls]
    assert "ZX91" in traces[0].packet.prompt and traces[0].packet.lens.description == "A patient librarian"
    assert "turn_texts.fields" not in columns_holding(admin, "ZX91") | columns_holding(admin, "librarian")
    parts = admin.execute("SELECT count(*) FROM comind_private.prompt_parts WHERE text LIKE '%librarian%'")
    assert parts.fetchone() == (2,)


def test_only_the_tool_call_that_used_it_loses_its_text(agent, admin, office):
    mind, _ = agent([call("weather", city="Oslo"), call("send_email", to="ZX91"), "It rains, and I sent it."])
    seen = mind.remember("The landlord's email is ZX91")
    trace = mind.run_agent("Check the weather and email the landlord", tools=office.tools).trace
    weather, email = trace.tool_calls
    assert why(mind.forget(seen.id)) == {seen.id: ("named", None), email.id: ("repeated", seen.id)}
    left = mind.trace(trace.id)
    assert (left.tool_calls[0], left.tool_calls[1].arguments, left.response) == (weather, {}, trace.response)
    assert columns_holding(admin, "ZX91") == set() and "[s1] weather" in left.model_calls[2].prompt[1].content


def test_a_paused_turn_that_only_saw_it_goes_on(agent, admin, office):
    mind, _ = agent([call("send_email", to="bob"), "I sent the email to bob."])
    seen = mind.remember("The email server is ZX91")
    paused = mind.run_agent("Send an email to bob", tools=office.tools, policy=Policy(require_approval=["write"]))
    assert mind.forget(seen.id).traces == [paused.trace.id]
    mind.approve(paused.approval.id)
    assert mind.resume_turn(paused.trace.id, tools=office.tools).status == "completed"
    assert columns_holding(admin, "ZX91") == set()


def test_an_anchor_that_carried_it_beyond_the_window_goes_and_cannot_be_stored_again(words_mind, admin):
    first = say(words_mind, "Plan a party for ZX91")
    for number in range(25):
        last = say(words_mind, "hello", f"Step {number}")
    assert "ZX91" in last.packet.anchor.goal and first.input_id not in shown(last)
    packet = words_mind.compile_context("hello", thread="t", **ANN)
    assert why(words_mind.forget(first.input_id))[last.response_id] == ("repeated", first.input_id)
    assert words_mind.get(last.response_id).content == "Step 24"
    with pytest.raises(TurnError, match="erased"):
        words_mind.record_turn("hello", "Hello", packet=packet)
    assert columns_holding(admin, "ZX91") == set()


@pytest.mark.parametrize(
    ("quote", "left"),
    [
        ("allergic to peanuts", "Hi. I am [erased] and I play the cello. My sister Mia is a nurse."),
        (None, "Hi. [erased] My sister Mia is a nurse."),
    ],
)
def test_sources_takes_the_words_and_keeps_the_messages_other_facts(mind, admin, quote, left):
    text = "Hi. I am allergic to peanuts and I play the cello. My sister Mia is a nurse."
    said = {"content": text, "speaker": "Ann", "source_id": "1", "thread": "t"} | ANN
    [message] = mind.remember_many([said])
    allergy = mind.conclude("FACT", "Ann is allergic to peanuts", sources=[{"id": message.id, "quote": quote}])
    others = [
        mind.conclude("FACT", "Ann plays the cello", sources=[{"id": message.id, "quote": text}]),
        mind.conclude("FACT", "Mia is a nurse", sources=[{"id": message.id, "quote": "Mia is a nurse"}]),
    ]
    again = mind.conclude("INSIGHT", "Being allergic, Ann avoids peanuts", sources=[message.id])
    summary = mind.conclude("SUMMARY", "Ann spoke of peanuts", sources=[message.id])
    used, stale_packet = say(mind, "Dinner?", "No peanuts."), mind.compile_context("hello", thread="t", **ANN)

    receipt = mind.forget(allergy.id, sources=True)
    assert (receipt.redacted, receipt.sources) == ([message.id], [])
    assert set(receipt.derived) == {again.id, summary.id, used.response_id}
    assert contents(mind.history(message.id)) == [left]
    assert [(fact.id, fact.stale) for fact in mind.list_memories(types=["FACT"], **ANN)] == [
        (f.id, False) for f in others
    ]
    assert mind.why(others[1].id).edges[0].quote == "Mia is a nurse"
    assert mind.remember_many([said])[0].outcome == "erased"
    with pytest.raises(TurnError, match="erased"):
        mind.record_turn("hello", "Hello", packet=stale_packet)
    assert columns_holding(admin, "peanut") == set() and mind.verify_audit().ok
    assert say(mind, "Who is Mia?", "Your sister.").status == "completed"


def test_a_source_with_nothing_left_goes_whole_or_is_kept_only_for_its_other_facts(agent, admin):
    mind, _ = agent("Good to know.", critique=learning)
    trace = mind.run_agent("I own a cello", speaker="Ann", **ANN).trace
    receipt = mind.forget(trace.made[0].id, sources=True)
    assert (receipt.erased, receipt.derived) == ([trace.input_id, trace.made[0].id], [trace.response_id])

    message = mind.remember("Mia the nurse lives in Ghent", **ANN)
    home, job = (mind.conclude("FACT", f"Mia {it}", sources=[message.id]) for it in ("lives in Ghent", "is a nurse"))
    mind.forget(home.id, sources=True)
    assert ids(mind.recall("Mia erased", **ANN)) == [job.id]
    assert columns_holding(admin, "cello") | columns_holding(admin, "Ghent") == set()


@pytest.mark.parametrize("is_confined", [False, True])
def test_sources_leaves_alone_a_source_that_is_shared_from_above(words_mind, is_confined):
    price = words_mind.remember("The gold plan costs 40 euros a month. Support is by email.")
    said = words_mind.remember("I am on the gold plan. I play the cello.", **ANN)
    fact = words_mind.conclude("FACT", "Ann pays 40 euros a month for the gold plan", sources=[price.id, said.id])
    bobs = say(words_mind, "What does the gold plan cost?", "It is 40 euros a month.", context="users/bob")
    mind = words_mind.within("users/ann") if is_confined else words_mind
    plan = mind.forget(fact.id, dry_run=True)
    assert (plan.sources, plan.shared_sources) == ([said.id], [price.id])

    receipt = mind.forget(fact.id, sources=True)
    assert (receipt.redacted, receipt.sources, receipt.shared_sources) == ([said.id], [], [price.id])
    assert contents(mind.history(price.id)) == [price.content] and words_mind.trace(bobs.id) == bobs
    assert mind.get(said.id).content == "[erased] I play the cello."


def test_the_reach_shown_takes_all_that_followed(words_mind):
    first, later = say(words_mind, "My locker code is QQ77"), say(words_mind, "Thanks", "You are welcome")
    receipt = words_mind.forget(first.input_id, reach="shown")
    assert why(receipt)[later.response_id] == ("shown", None) and words_mind.trace(later.id).is_erased
    for bad, message in [({"reach": "all"}, "reach"), ({"sources": True}, "by their ids"), ({"wait": -1}, "wait")]:
        with pytest.raises(InvalidInputError, match=message):
            words_mind.forget(**ANN, **bad)


def test_a_large_context_goes_in_batches_under_one_receipt(words_mind, admin, monkeypatch):
    monkeypatch.setattr(lifecycle, "_ERASURE_BATCH", 4)
    for user in ("users", "users/ann", "users/bob", "users2"):
        said = say(words_mind, "I like ZX91" if user != "users2" else "I like tea", context=user)
        words_mind.conclude("FACT", "It is liked", sources=[said.input_id])
    words_mind.add_goal("Find ZX91", **ANN)
    plan, receipt = words_mind.forget(context="users", dry_run=True), words_mind.forget(context="users")
    assert (len(receipt.erased), len(receipt.traces), receipt.goals) == (9, 3, 1)
    assert (plan.erased, plan.derived, plan.traces) == (receipt.erased, [], receipt.traces)
    events = admin.execute("SELECT subject::text FROM comind_private.audit_events WHERE action = 'forget'").fetchall()
    assert events == [(receipt.id,)] * 3
    assert columns_holding(admin, "ZX91") == set() and words_mind.contexts() == ["users2"]


def test_the_command_says_why_and_names_the_sources(cli, words_mind):
    first, used = say(words_mind, "My locker code is QQ77"), say(words_mind, "Code?", "QQ77")
    shared = words_mind.remember("Every member has a locker")
    fact = words_mind.conclude("FACT", "Ann's locker code is QQ77", sources=[first.input_id, shared.id])

    def forget(*arguments):
        return cli("forget", *arguments, "--tenant", "acme", "--dry-run").stdout

    assert f"memory {used.response_id} repeats words of {first.input_id}" in forget(first.input_id)
    assert f"forget that conclusion by its id, with --sources:\n  {first.input_id}\nThese" in forget(fact.id)
    of_the_message = forget(first.input_id)
    assert f"stay whole even with --sources:\n  {shared.id}" in of_the_message and "still state" not in of_the_message
    assert used.response_id in json.loads(forget(fact.id, "--sources", "--json"))["derived"]
    assert first.response_id in json.loads(forget(first.input_id, "--reach", "shown", "--json"))["derived"]


MARKER = re.compile(r"\bzx\d+|\bqu[a-z]{6}\b")


class Talk:
    """Random talk, in which a model repeats, cites, plans with or sends some of the markers that it is shown.

    It also speaks of Lisbon and of Sunday by itself, which the shared notes happen to name.
    """

    def __init__(self, seed):
        self.random, self.made = random.Random(seed), 0

    def marker(self):
        self.made += 1
        return self.random.choice([f"zx{self.made}", "qu" + "".join(self.random.choices("bcdfgjkmpvxz", k=6))])

    def message(self):
        templates = [
            "I own a {}",
            "Plan a trip to {}",
            "My favourite word is {}. It is a good one",
            "What do you think?",
        ]
        return self.random.choice([*templates, "go on"]).format(self.marker())

    def answer(self, prompt):
        lines = re.findall(r"^\[(m\d+)\].*?(" + MARKER.pattern + ")", prompt, re.MULTILINE)
        if not lines or "## Note" in prompt:
            return "That is good to know."
        label, marker = self.random.choice(lines)
        replies = [
            "That is good to know.",
            f"You told me about {marker}.",
            "Lisbon is lovely.",
            "Go on Sunday.",
            {"response": "I remember that well.", "cited": [label]},
            {"response": "Let me think about it.", "progress": f"Looked at {marker}"},
        ]
        return self.random.choice(replies if "## Steps" in prompt else [*replies, call("weather", city=marker)])


@pytest.mark.parametrize("seed", range(4))
def test_no_erased_marker_is_left_and_nothing_goes_that_never_held_or_cited_one(agent, admin, office, seed):
    talk = Talk(seed)
    mind, _ = agent(talk.answer, critique=learning)
    taken = spared = 0
    for round_number in range(5):
        note = mind.remember(f"On Sundays the Lisbon shop sells {talk.marker()}")
        mind.set_tier(note.id, "hot")
        for _ in range(6):
            place = {"context": talk.random.choice(["users/ann", "users/bob"]), "thread": talk.random.choice("ab")}
            mind.run_agent(talk.message(), speaker="Ann", tools=[office.weather], **place)
        before = {memory.id: memory for memory in mind.list_memories(descendants=True, limit=1000)}
        traces = mind.traces(limit=1000)

        stated = [
            m for m in before.values() if MARKER.search(m.content) and m.role != "assistant" and m.type != "SUMMARY"
        ]
        target = note if round_number == 1 else talk.random.choice(stated)
        [marker] = MARKER.findall(target.content)
        receipt = mind.forget(target.id, sources=target.type == "FACT")

        assert columns_holding(admin, rf"{marker}\M", regex=True) == set()
        named = set(receipt.erased)
        entitled = {id for id, memory in before.items() if marker in MARKER.findall(memory.content)}
        for trace in traces:
            cited = {each.id for each in trace.reinforcements if each.is_cited}
            if trace.input_id in named or cited & named:
                entitled.add(trace.response_id)
            elif target.id in shown(trace) and trace.response_id not in entitled:
                spared += 1
        entitled |= {id for id, memory in before.items() if entitled.intersection(memory.sources)}
        gone = before.keys() - set(ids(mind.list_memories(descendants=True, limit=1000)))
        assert gone == {*receipt.erased, *receipt.derived} and gone <= entitled
        for old in (old for trace in traces if trace.input_id not in named for old in trace.tool_calls):
            [new] = [each for each in mind.trace(old.turn_id).tool_calls if each.id == old.id]
            assert new == old or marker in str(old)
        taken += len(receipt.derived)
        with pytest.raises(NotFoundError):
            mind.get(target.id)
    assert taken and spared and mind.verify_audit().ok
