"""Checks of the three boundaries, and of the claim that memory is what solves the case."""

import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from comind_pg import Comind, ComindError
from comind_pg.demo import case
from comind_pg.demo.clues import remembered_clues
from comind_pg.demo.investigation import TENANT, Investigation
from comind_pg.demo.list_store import ListStore
from comind_pg.demo.scripted import scripted_detective
from comind_pg.extending import run_turn
from comind_pg.results import Trace
from comind_pg.testing import HashEmbedder, ScriptedLLM

PROOF_TENANT = f"{TENANT}-proofs"
PROVIDER_LIBRARIES = ("openai", "huggingface_hub", "onnxruntime", "tokenizers")

Observation = tuple[bool, str]


@dataclass(frozen=True)
class Proof:
    claim: str
    holds: bool
    seen: str


def proofs(investigation: Investigation) -> Iterator[Proof]:
    """The order matters: the case is played, then examined, then erased."""
    checks: dict[str, Callable[[], Observation]] = {
        "Importing comind_pg loads no provider library": _import_is_light,
        "A turn runs with another embedder and another model": _providers_swap,
        "A turn runs on a store that is not PostgreSQL": _store_swaps,
        "With memory, the case is solved": lambda: _solved(investigation),
        "The final prompt holds no earlier conversation window": lambda: _window_is_empty(investigation),
        "With memory emptied, the case cannot be solved": lambda: _unsolved_without_memory(investigation),
    }
    for claim, check in checks.items():
        try:
            yield Proof(claim, *check())
        except ComindError as error:
            yield Proof(claim, False, f"error: {error}")


def _import_is_light() -> Observation:
    program = "import sys, comind_pg; print(*sys.modules)"
    child = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    if child.returncode:
        return False, f"The import failed: {child.stderr}"
    if loaded := [name for name in PROVIDER_LIBRARIES if name in child.stdout.split()]:
        return False, f"A fresh process loaded {', '.join(loaded)}."
    return True, f"A fresh process loaded none of {', '.join(PROVIDER_LIBRARIES)}."


def _providers_swap() -> Observation:
    embedder = HashEmbedder(64)
    parrot = ScriptedLLM(lambda prompt: {"response": f"Clues: {len(remembered_clues(prompt))}"}, name="scripted-parrot")
    with Comind(embedder=embedder, llm=parrot, helper_llm="none", models={}, routing={}, autonomy=False) as db:
        mind = db.tenant(f"{PROOF_TENANT}-swapped")
        mind.forget(everything=True)
        mind.remember("The theft happened at noon.")
        turn = mind.run_agent("When did the theft happen?")
        vectors = mind.status().model
        mind.forget(everything=True)
    models = sorted({call.model for call in turn.trace.model_calls})
    holds = (vectors, models, turn.response) == (embedder.name, [parrot.name], "Clues: 1")
    return holds, f"The vectors are from {vectors}, and {', '.join(models)} answered “{turn.response}”."


def _store_swaps() -> Observation:
    store, detective = ListStore(), scripted_detective()
    run_turn(store, detective, "The door is bolted. There is balloon ballast on the roof.")
    turn = run_turn(store, detective, "How did the thief get in?")
    holds = "by balloon" in turn.response and store.notes[-1].text == turn.response
    return holds, f"On a Python list, the scripted model was given clues and then asked: “{turn.response}”"


def _names_the_thief(trace: Trace) -> bool:
    # A wrong answer may mention the thief too, so it is the closing name that counts.
    return bool(re.search(rf"{case.THIEF}\W*$", trace.response or ""))


def _solved(investigation: Investigation) -> Observation:
    played = sum(1 for _ in investigation.scenes())
    last = investigation.mind.trace()
    return _names_the_thief(last), f"After {played} scenes: “{last.response}”"


def _window(trace: Trace) -> int:
    return sum(shown.section == "recent" for shown in trace.packet.shown) if trace.packet else 0


def _window_is_empty(investigation: Investigation) -> Observation:
    last = investigation.mind.trace()
    # The control: asked again on the same thread, the detective does have a window.
    control = investigation.mind.run_agent(case.LAST_QUESTION, thread=last.thread).trace
    recalled = len(last.packet.shown) - _window(last) if last.packet else 0
    seen = f"It has {_window(last)} messages in its window, and {recalled} memories from the database."
    return _window(last) == 0 < _window(control), f"{seen} A second turn on that thread has {_window(control)}."


def _unsolved_without_memory(investigation: Investigation) -> Observation:
    investigation.start_over()
    trace = investigation.say(case.LAST_QUESTION).trace
    return case.THIEF not in (trace.response or ""), f"The same model, goals and question: “{trace.response}”"
