import pytest

from comind_pg import InvalidInputError, ModelUnavailableError, Policy, ToolError, tool
from tests.support.helpers import at_once, columns_holding, contents
from tests.support.turn_helpers import call, critique, prompts, proposal, steps_of

SEND = call("send_email", to="ann")
SENT = "I sent the email to Ann."


def concluded(mind, branch, content, **fields):
    seen = mind.remember(f"Seen: {content}", scratch=branch.id)
    return mind.conclude("FACT", content, sources=[seen.id], **fields)


def test_only_what_is_verified_merges_with_its_evidence_and_the_rest_expires(mind, admin):
    branch = mind.branch()
    kept = concluded(mind, branch, "The bridge is open")
    concluded(mind, branch, "The bridge is ZX91")
    assert mind.recall("bridge") == [] and len(mind.recall("bridge", scratch=branch.id)) == 2

    settled = mind.settle(branch.id, verified=[kept.id])
    [merged] = map(mind.get, settled.merged)
    assert (merged.content, merged.tier, merged.embedded) == ("The bridge is open", "warm", True)
    assert contents(mind.recall("bridge", scratch=branch.id)) == ["The bridge is open"]
    mind.maintain()
    assert contents(mind.list_memories()) == ["Seen: The bridge is open", "The bridge is open"]
    assert columns_holding(admin, "ZX91") == set() and mind.branches() == [settled] and mind.verify_audit().ok


def test_a_branch_settles_once(mind):
    branch = mind.branch()
    fact = concluded(mind, branch, "The bridge is open")

    def settle(_):
        try:
            return mind.settle(branch.id, verified=[fact.id]).status
        except InvalidInputError as error:
            return str(error).split()[-1]

    assert sorted(at_once(3, settle)) == ["already", "already", "settled"]


def test_a_conflict_with_the_parents_change_is_refused_and_reported(mind):
    source = mind.remember("The ferry leaves at 9")
    mind.conclude("FACT", "The bridge is shut", sources=[source.id], key="bridge")
    branch = mind.branch()
    replacing = concluded(mind, branch, "The bridge is open", key="bridge")
    clashing = concluded(mind, branch, "The road is open", key="road")
    resting = mind.conclude("INSIGHT", "Go by road", sources=[clashing.id])
    stale = mind.conclude("FACT", "The ferry is early", sources=[source.id], scratch=branch.id)
    mind.conclude("FACT", "The road is flooded", sources=[mind.remember("Floods!").id], key="road")
    mind.update(source.id, "The ferry leaves at 11")

    settled = mind.settle(branch.id, verified=[replacing.id, clashing.id, resting.id, stale.id])
    assert [conflict.id for conflict in settled.conflicts] == [clashing.id, resting.id, stale.id]
    live = mind.list_memories(types=["FACT", "INSIGHT"], status="active")
    assert sorted(contents(live)) == ["The bridge is open", "The road is flooded"]


def test_a_turn_in_a_branch_is_hidden_and_its_conclusions_merge_only_if_it_completed(agent, admin):
    facts = [proposal("Ann likes tea", "I like tea"), proposal("Ann likes jam", "I like jam")]
    mind, llm = agent(["Tea is good.", "I have emailed you."], critique=[critique(fact) for fact in facts])
    shown = mind.remember("Earlier in the thread", thread="t")
    branch = mind.branch(thread="t")
    results = [mind.run_agent(said, speaker="Ann", branch=branch.id) for said in ("I like tea", "I like jam")]
    assert [(result.status, len(result.trace.made)) for result in results] == [("completed", 1), ("failed", 1)]
    assert "Earlier in the thread" in prompts(llm)[0] and "Tea is good" in prompts(llm)[1]
    assert "tea" not in mind.compile_context("What does Ann like?", thread="t").prompt

    mind.settle(branch.id)
    mind.maintain()
    assert contents(mind.list_memories(types=["FACT"])) == ["Ann likes tea"] and not columns_holding(admin, "jam")
    with pytest.raises(InvalidInputError, match="settled"):
        mind.run_agent("Hello!", branch=branch.id)
    assert mind.forget(shown.id, dry_run=True).derived == []
    mind.forget(shown.id, reach="shown")
    assert contents(mind.list_memories(types=["FACT"])) == []


def test_one_budget_covers_all_of_a_branchs_turns(agent, office):
    mind, _ = agent(lambda prompt: "It rains." if "[s1]" in prompt else call("weather", city="Oslo"))
    branch = mind.branch(tools=[office.weather], steps=2)
    results = [mind.run_agent("What is the weather?", branch=branch.id, tools=[office.weather]) for _ in range(3)]
    assert [result.status for result in results] == ["completed", "completed", "failed"]
    assert len(office.lookups) == mind.branches()[0].spent.steps == 2
    assert "token" in mind.run_agent("Hello!", branch=mind.branch(tokens=10).id).reason


def test_discarding_and_naming_what_to_merge_is_refused_and_leaves_the_branch_open(mind):
    branch = mind.branch()
    kept = concluded(mind, branch, "The bridge is open")
    with pytest.raises(InvalidInputError, match="discard merges nothing"):
        mind.settle(branch.id, verified=[kept.id], discard=True)
    assert len(mind.settle(branch.id, verified=[kept.id]).merged) == 1


def test_a_branch_has_no_more_permissions_than_its_parent(agent, office):
    mind, _ = agent(["Hello.", SEND, call("delete_order", number=7)])
    tools = [office.send_email, office.delete_order]
    parent = mind.run_agent("Hello!", tools=tools, policy=Policy(veto=["send_email"])).trace
    with pytest.raises(InvalidInputError, match="weather"):
        mind.branch(turn_id=parent.id, tools=office.tools)
    waiver = Policy(preapprove=["destructive"])
    branch = mind.branch(turn_id=parent.id, policy=waiver)
    with pytest.raises(InvalidInputError, match="weather"):
        mind.run_agent("Tidy up", branch=branch.id, tools=office.tools)
    result = mind.run_agent("Tidy up", branch=branch.id, tools=tools, policy=waiver)
    assert steps_of(result) == [("send_email", "denied"), ("delete_order", "awaiting")]
    assert mind.settle(branch.id, discard=True).merged == [] == mind.approvals()


@tool(effect="read")
def old_directory(name: str) -> str:
    raise ToolError("retired")


@tool(effect="read")
def new_directory(name: str) -> str:
    return "extension 41"


@pytest.mark.parametrize("forgotten", ["message", "thread"])
def test_repeated_failure_opens_a_branch_whose_lesson_merges(agent, admin, forgotten):
    def stubborn(prompt):
        if "extension 41" in prompt:
            return "Ann is on extension 41."
        if "Take another way" in prompt:
            return call("new_directory", name="Ann")
        return "Ann is on extension 9." if "retired" in prompt else call("old_directory", name="Ann")

    mind, _ = agent(stubborn)
    place = {"context": "users/bob", "thread": "t"}
    result = mind.run_agent("What is the extension of ZX91?", **place, tools=[old_directory, new_directory])
    [branch] = result.trace.branches
    assert (result.status, branch.status, branch.spent.steps, result.trace.spent.steps) == (
        "completed",
        "settled",
        1,
        2,
    )
    assert [receipt.branch_id for receipt in result.trace.tool_calls] == [None, branch.id] and branch.budget.steps == 3
    [lesson] = map(mind.get, branch.merged)
    assert lesson.context == "users/bob" and "new_directory" in lesson.content
    assert "new_directory" in mind.get(lesson.sources[0]).content
    mind.maintain()
    assert not mind.trace().is_erased
    mind.forget(**place if forgotten == "thread" else {"ids": result.trace.input_id})
    assert columns_holding(admin, "ZX91|new_directory\\(", regex=True) == set()


def test_a_model_that_goes_down_in_a_branch_does_not_cost_the_earlier_answer(agent):
    def stubborn(prompt):
        if "Take another way" in prompt:
            raise ModelUnavailableError("it is down")
        return "Ann is on extension 9." if "retired" in prompt else call("old_directory", name="Ann")

    mind, _ = agent(stubborn)
    result = mind.run_agent("What is the extension of Ann?", tools=[old_directory, new_directory])
    assert len(result.trace.branches) == 1 and result.trace.error is None and result.response


def test_a_branch_that_fails_too_leaves_nothing(agent, office):
    mind, _ = agent([call("send_email"), SENT])
    result = mind.run_agent("Send an email to Ann", tools=office.tools)
    assert (result.status, [(b.status, b.merged) for b in result.trace.branches]) == ("failed", [("settled", [])])
    assert mind.status().memories == 2
