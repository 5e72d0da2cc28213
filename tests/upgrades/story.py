"""What an upgrade fixture holds, and what must be true of it at every later revision, both through the public API.

`check` runs on the fixtures of all revisions, years after they were made: it may not depend on today's date.
"""

import tempfile
from contextlib import contextmanager

from comind_pg import Comind, tool
from comind_pg.testing import HashEmbedder, ScriptedLLM
from tests.support.helpers import contents, ids
from tests.support.turn_helpers import call, steps_of

ANN = {"context": "users/ann"}
AWKWARD = "Tab\there, a backslash \\. and\n\\.\nZürich 北京"
ERASED = {"content": "My locker code is ZX91", "source_id": "locker"}


@tool(effect="read")
def weather(city: str) -> str:
    """Look up the weather."""
    return "rain"


@tool(effect="destructive")
def cancel_order(number: int) -> None:
    """Cancel an order."""


@contextmanager
def _client(url, script):
    options = {"embedder": HashEmbedder(16), "audit_hmac_secret": "the public key of the upgrade fixtures"}
    with (
        tempfile.TemporaryDirectory() as home,
        Comind(url, llm=ScriptedLLM(script), home=home, autonomy=False, **options) as db,
    ):
        yield db


def tell(url):
    script = [call("weather", city="Bergen"), "It rains in Bergen."]
    script += [call("cancel_order", number=7), "I cancelled order 7.", call("cancel_order", number=8)]
    with _client(url, script) as db:
        mind = db.tenant("acme")
        mind.set_identity(intent="Help Ann to move", values=["care"], **ANN)
        goal = mind.add_goal("Plan the move", weight=0.7, **ANN)
        for town, at in [("Oslo", "2024-01-10"), ("Bergen", "2024-06-01")]:
            said = mind.remember(f"I moved to {town}", speaker="Ann", at=at, thread="chat", tags=["home"], **ANN)
            fact = mind.conclude("FACT", f"Ann lives in {town}", sources=[said.id], key="home", goals=[goal.id])
        mind.reinforce([fact.id])
        ferry = mind.remember("The ferry leaves at 8", context="port", metadata={"pier": 2})
        mind.update(ferry.id, "The ferry leaves at 9")
        mind.set_tier(ferry.id, "cold")
        mind.set_profile("mine", {})
        mind.forget(mind.remember(**ERASED).id)

        mind.run_agent("What is the weather in Bergen?", context="trips", thread="t", tools=[weather])
        paused = mind.run_agent("Cancel order 7", context="orders/7", tools=[cancel_order])
        mind.approve(paused.approval.id)
        mind.resume_turn(paused.trace.id, tools=[cancel_order])
        mind.run_agent("Cancel order 8", context="orders/8", tools=[cancel_order])

        branch = mind.branch(context="roads")
        seen = mind.remember("The road is open", context="roads", scratch=branch.id)
        mind.settle(branch.id, verified=[mind.conclude("DECISION", "Go by road", sources=[seen.id]).id])
        db.tenant("birch").remember(AWKWARD)


def check(url):
    with _client(url, "I cancelled order 8.") as db:
        mind = db.tenant("acme")
        assert mind.status().unsealed == 0
        sealed = mind.verify_audit()
        assert sealed.ok and {"remember", "forget"} <= {entry.action for entry in mind.audit_log()}
        assert contents(db.tenant("birch").recall("zurich")) == [AWKWARD]
        _check_memories(mind)
        _check_actions(mind)
        added = mind.remember("I bought a kettle", **ANN)
        assert mind.recall("kettle", **ANN)[0].id == added.id
        assert mind.forget(context="users/ann").erased and mind.verify_audit(sealed.checkpoint).ok


def _check_memories(mind):
    facts = {"types": ["FACT"], **ANN}
    [home] = mind.recall("Ann lives", **facts)
    assert home.content == "Ann lives in Bergen" and mind.usage_of(home.id).last_used_at
    assert contents(mind.recall("Ann lives", as_of="2024-03-01", **facts)) == ["Ann lives in Oslo"]
    [said] = mind.recall("I moved to Bergen", profile="vector_only", types=["OBSERVATION"], limit=1, **ANN)
    assert (said.content, said.speaker, said.tags) == ("I moved to Bergen", "Ann", ["home"])
    assert said.id in ids(mind.why(home.id).nodes)

    [goal] = mind.goals(**ANN)
    assert (goal.text, ids(home.goals)) == ("Plan the move", [goal.id])
    assert mind.identity(**ANN).intent == "Help Ann to move" and mind.profile("mine")
    [ferry] = mind.list_memories(context="port", tier="cold", metadata={"pier": 2})
    assert contents(mind.history(ferry.id)) == ["The ferry leaves at 8", "The ferry leaves at 9"]
    assert mind.remember_many([ERASED])[0].outcome == "erased"


def _check_actions(mind):
    [trip] = mind.traces(context="trips")
    assert [(receipt.tool, receipt.result) for receipt in trip.tool_calls] == [("weather", "rain")]
    assert "It rains in Bergen." in contents(mind.list_memories(context="trips", thread="t"))
    assert mind.traces(context="orders/7")[0].tool_calls[-1].status == "succeeded"
    [waiting] = mind.approvals()
    assert waiting.arguments == {"number": 8}
    mind.approve(waiting.id)
    assert steps_of(mind.resume_turn(waiting.turn_id, tools=[cancel_order]))[-1] == ("cancel_order", "succeeded")
    [branch] = mind.branches()
    assert (branch.status, mind.get(branch.merged[0]).content) == ("settled", "Go by road")
