"""A goal and an identity are erased on their own. Every model here is scripted."""

import pytest

from comind_pg import InvalidInputError, NotFoundError
from tests.support.helpers import columns_holding

ANN = {"context": "users/ann", "thread": "t"}


def test_a_goal_goes_in_every_wording_and_nothing_else_does(agent, admin):
    mind, _ = agent("Noted.")
    parent = mind.add_goal("Grow the firm")
    goal = mind.add_goal('Buy "Zenith" at 100%\nof its value', parent=parent.id)
    child = mind.add_goal("Find a lawyer", parent=goal.id)
    note = mind.remember("The board meets on Monday", context="users/ann")
    mind.link_goal(note.id, goal.id, rationale="Zenith is on the agenda")
    mind.update(note.id, tags=["board"])
    first = mind.run_agent("When does the board meet?", **ANN).trace
    mind.update_goal(goal.id, text="Sell Quasar")
    second = mind.run_agent("And where?", **ANN).trace
    assert ("Zenith" in first.packet.prompt, "Quasar" in second.packet.prompt) == (True, True)

    plan = mind.forget(goal.id, dry_run=True)
    assert columns_holding(admin, "Quasar")
    receipt = mind.forget(goal.id)

    for told in (plan, receipt):
        assert (told.goals, told.erased, told.derived, told.traces) == (1, [], [], [first.id, second.id])
    assert columns_holding(admin, "Zenith|Quasar", regex=True) == set()
    assert {kept.id: kept.parent for kept in mind.goals()} == {parent.id: None, child.id: parent.id}
    trace = mind.trace(first.id)
    assert "Find a lawyer" in trace.packet.prompt
    assert "The board meets on Monday" in trace.packet.prompt
    assert trace.response == "Noted."
    assert mind.verify_audit().ok
    with pytest.raises(NotFoundError):
        mind.forget(goal.id)


def test_an_identity_goes_in_every_version_and_its_neighbours_stay(agent, admin):
    mind, _ = agent("Noted.")
    mind.set_identity(values=["honesty"])
    mind.set_identity(context="users/ann/work", intent="File the taxes")
    mind.set_identity(context="users/ann", description="An aide.\nDiagnosis: lupus", values=["honesty", "Zenith"])
    goal = mind.add_goal("Rest more", context="users/ann")
    first = mind.run_agent("Plan my day", context="users/ann/work").trace
    mind.set_identity(context="users/ann", description="Quasar " + "and so on " * 700 + "Pulsar")
    second = mind.run_agent("Plan my week", **ANN).trace
    assert "characters cut" in second.packet.prompt

    receipt = mind.forget(context="users/ann", identity=True)

    assert (receipt.identities, receipt.goals, receipt.erased, receipt.traces) == (1, 0, [], [first.id, second.id])
    assert columns_holding(admin, "lupus|Zenith|Quasar|Pulsar", regex=True) == set()
    assert mind.identity_history(context="users/ann") == []
    assert mind.identity(context="users/ann/work").intent == "File the taxes"
    assert mind.goals(context="users/ann") == [goal]
    for kept in ("Value: honesty", "Intent: File the taxes", "Rest more", "Plan my day"):
        assert kept in mind.trace(first.id).packet.prompt
    assert mind.verify_audit().ok


def test_a_prompt_from_before_the_erasure_does_not_bring_them_back(mind, admin):
    goal = mind.add_goal("Buy Zenith")
    mind.set_identity(intent="Sell Quasar")
    packet = mind.compile_context("What next?", **ANN)
    mind.forget(goal.id)
    mind.forget(identity=True)

    assert mind.record_turn("What next?", "Lunch.", packet=packet).trace.response == "Lunch."
    assert columns_holding(admin, "Zenith|Quasar", regex=True) == set()


def test_goals_and_memories_can_be_named_together(mind):
    goal, note = mind.add_goal("Buy Zenith"), mind.remember("Zenith is for sale")

    receipt = mind.forget([goal.id, note.id])

    assert (receipt.goals, receipt.erased, mind.goals()) == (1, [note.id], [])


@pytest.mark.parametrize("scope", [{"everything": True}, {"thread": "t"}])
def test_an_identity_is_a_scope_of_its_own(mind, scope):
    with pytest.raises(InvalidInputError, match="one scope"):
        mind.forget(identity=True, **scope)
