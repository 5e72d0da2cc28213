"""A short history with known answers, made through the public API with scripted models."""

from types import SimpleNamespace

from comind_pg import ToolError, tool
from comind_pg.testing import ScriptedLLM
from tests.support.turn_helpers import call, critique, label_of, proposal

ANN = {"context": "users/ann"}
SECRET = "ZX91"
INVENTED = "The user is from Norway"


@tool
def locker(code: str, owner: str) -> str:
    """Open a locker."""
    raise ToolError(f"no locker {code}")


@tool(effect="read")
def weather(city: str) -> str:
    """Look up the weather."""
    return "rain"


def _answer(prompt):
    request = prompt.split("## Request\n")[1].splitlines()[0]
    if "live" in request:
        town = "Bergen" if label_of(prompt, "lives in Bergen") else "Oslo"
        return {"response": f"Ann lives in {town}.", "cited": [label_of(prompt, f"lives in {town}")]}
    if "ferry" in request:
        return {"response": "The ferry leaves at 9.", "cited": [label_of(prompt, "ferry leaves")]}
    if "weather" in request:
        return "It rains in Oslo." if "[s1]" in prompt else call("weather", city="Oslo")
    if "locker" in request:
        return (
            f"Locker {SECRET} is free."
            if "no locker" in prompt
            else call("locker", code=SECRET, owner="ann@example.com")
        )
    return "Oslo is the capital of Norway."


def _critique(prompt):
    return critique(proposal(INVENTED, "I am from Norway")) if "capital" in prompt else critique()


def models():
    small = ScriptedLLM(lambda prompt: "OK." if "capital" in prompt else _answer(prompt), critique=_critique)
    large = ScriptedLLM(_answer, critique=_critique)
    return {"small": {"llm": small, "tier": "compact"}, "large": {"llm": large, "tier": "full"}}


def tell(mind):
    s = SimpleNamespace(mind=mind)
    s.said = mind.remember("I moved to Oslo", speaker="Ann", at="2024-01-10", **ANN)
    s.oslo = mind.conclude("FACT", "Ann lives in Oslo", sources=[s.said.id], key="home")
    s.idle = mind.remember("Ann likes where live music is played", **ANN)
    s.far = mind.remember("Invoices are blue", at="2020-01-01", **ANN)
    s.old_home = mind.run_agent("Where does Ann live?", **ANN).trace
    s.moved = mind.remember("We are in Bergen now", speaker="Ann", at="2024-06-01", **ANN)
    s.bergen = mind.conclude("FACT", "Ann lives in Bergen", sources=[s.moved.id], key="home")
    s.new_home = mind.run_agent("Where does Ann live now?", **ANN).trace
    s.insight = mind.conclude("INSIGHT", "An umbrella is needed", sources=[s.bergen.id])

    s.timetable = mind.remember("The ferry leaves at 8", context="port")
    mind.update(s.timetable.id, "The ferry leaves at 9")
    s.old_ferry = mind.run_agent("When is the ferry?", context="port", thread="t").trace
    mind.update(s.timetable.id, "The ferry leaves at 10")
    s.new_ferry = mind.run_agent("When is the ferry today?", context="port", thread="t").trace
    mind.update(s.timetable.id, importance=0.9)

    s.escalated = mind.run_agent("What is the capital of Norway?", context="quiz").trace
    s.branch = mind.branch(context="trips", tools=[weather])
    s.in_branch = mind.run_agent("What is the weather?", tools=[weather], branch=s.branch.id).trace
    s.fruitful = mind.branch(context="trips")
    seen = mind.remember("The road is open", context="trips", scratch=s.fruitful.id)
    mind.settle(s.fruitful.id, verified=[mind.conclude("FACT", "Go by road", sources=[seen.id]).id])
    s.failed = mind.run_agent("What is in my locker?", context="pool", tools=[locker], model="large").trace
    s.recorded = mind.record_turn("Hello!", "Hello, Bob.", context="users/bob").trace

    for text, weight, at in [("Sell the car", 0.9, "2024-01-01"), ("Paint", 0.7, None)]:
        goal = mind.add_goal(text, context="plans", weight=weight)
        source = mind.remember(f"To do: {text}", context="plans", at=at)
        mind.conclude("TASK", text, sources=[source.id], goals=[goal.id])
    mind.add_goal("Learn Danish", context="plans", weight=0.5)
    mind.add_goal("Old plan", context="plans", status="archived")
    mind.set_tier(s.far.id, "cold")
    s.receipt = mind.forget(mind.remember("A mistake", context="oops").id)
    s.traces = mind.traces(limit=100)
    return s
