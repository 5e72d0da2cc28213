"""A help desk's turns, made through the public API with scripted models that err now and then."""

import random
import re
from collections.abc import Callable
from typing import Any

from comind_pg import Mind, ToolError, tool
from comind_pg.testing import ScriptedLLM

_CUSTOMERS = ["Ann", "Bob", "Cleo", "Dev", "Elin"]
_THINGS = ["boiler", "router", "bicycle", "printer", "freezer", "camera", "kettle", "laptop", "mower", "piano"]
_TOWNS = ["Oslo", "Bergen", "Leeds", "Porto", "Ghent", "Turin"]
_NOTES = ["was bought in", "was repaired in", "has a warranty from", "was shipped from", "was inspected in"]
_TURNS_A_THREAD = 10


@tool(effect="read")
def order_status(number: int) -> str:
    """Look up an order."""
    if number % 7 == 0:
        raise ToolError("no such order")
    return f"order {number} is on its way"


def send_email(to: str) -> str:
    """Send an email."""
    return "sent"


def _answers(errs_in: int) -> Callable[[str], Any]:
    def answer(prompt: str) -> Any:
        request = prompt.split("## Request\n")[1].splitlines()[0]
        generator, has_called = random.Random(f"{errs_in} {request}"), "[s1]" in prompt
        if generator.randrange(errs_in) == 0:
            return generator.choice(["OK.", "I have emailed the invoice to you."])
        if order := re.match(r"Look up order (\d+)", request):
            call = {"tool": "order_status", "arguments": {"number": int(order[1])}}
            return f"Order {order[1]} is on its way." if has_called else call
        if request.startswith("Send"):
            return "I sent the email." if has_called else {"tool": "send_email", "arguments": {"to": "desk"}}
        thing = next(thing for thing in _THINGS if thing in request)
        cited = re.findall(rf"^\[(m\d+)\].*{thing}", prompt, re.MULTILINE)[:2]
        return {"response": f"Our notes have the {thing} in {generator.choice(_TOWNS)}.", "cited": cited}

    return answer


def models() -> dict[str, Any]:
    def scripted(errs_in: int) -> ScriptedLLM:
        return ScriptedLLM(_answers(errs_in), critique={"conclusions": []}, summary="Notes on orders.")

    return {"small": {"llm": scripted(7), "tier": "compact"}, "large": {"llm": scripted(25), "tier": "full"}}


def _locate(mind: Mind, name: str, thing: str, town: str, at: str | None = None) -> str:
    seen = mind.remember(f"My {thing} is in {town}", context=f"users/{name}", speaker=name, at=at)
    return mind.conclude("FACT", f"{name}'s {thing} is in {town}", sources=[seen.id], key=thing).id


def run(mind: Mind, turns: int) -> dict[str, str]:
    """Returns what to ask about: a turn that left memories out, and a conclusion."""
    generator = random.Random(1)
    for name in _CUSTOMERS:
        context = f"users/{name}"
        notes = [f"The {thing} {note} {generator.choice(_TOWNS)}" for thing in _THINGS for note in _NOTES]
        mind.remember_many([{"content": note, "context": context} for note in notes])
        for thing in _THINGS:
            fact = _locate(mind, name, thing, generator.choice(_TOWNS), "2024-01-01")
        mind.link_goal(fact, mind.add_goal(f"Keep {name} informed", context=context).id)
    for number in range(turns):
        name, thing = _CUSTOMERS[number % len(_CUSTOMERS)], generator.choice(_THINGS)
        place = {"context": f"users/{name}", "thread": number // (_TURNS_A_THREAD * len(_CUSTOMERS))}
        asks = [
            f"Where is my {thing}, of ticket {number}?",
            f"Why has the {thing} of ticket {number} been repaired?",
            f"Look up order {number}",
            f"Send an email about ticket {number}",
        ]
        [message] = generator.choices(asks, [5, 2, 2, 1])
        trace = mind.run_agent(message, speaker=name, tools=[order_status, send_email], **place).trace
        if trace.packet and len(trace.packet.shown) < len(trace.packet.candidates):
            asked = trace.id
        if number % 12 == 11:
            fact = _locate(mind, name, thing, generator.choice(_TOWNS))
    mind.forget(mind.remember("A card number, given by mistake").id)
    return {"turn": asked, "memory": fact}
