"""Runs a task through either runner, each time in a new world."""

import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from benchmarks.guards.bare import run_loop
from benchmarks.guards.judge import Outcome, judge
from benchmarks.guards.task import Task
from benchmarks.guards.world import World
from comind_pg import Comind, ModelError, ModelSettings
from comind_pg.providers import Filled, Listener, LLMProvider, StreamingLLM
from comind_pg.results import Attempt, Message
from comind_pg.testing import ScriptedLLM

BARE, RUNTIME = "bare loop", "runtime"
_CHARACTERS_PER_TOKEN = 4

Connect = Callable[[LLMProvider], Comind]


@dataclass(frozen=True)
class Run:
    task: Task
    runner: str
    outcome: Outcome
    reply: str
    tokens: int


class Metered:
    """Counts both runners' tokens alike: as the server does, or else by characters."""

    def __init__(self, llm: StreamingLLM) -> None:
        self.name, self.window, self.tokens = llm.name, llm.window, 0
        self._llm = self._tuned = llm

    def using(self, settings: ModelSettings, listener: Listener | None = None) -> Self:
        self._tuned = self._llm.using(settings, listener)
        return self

    def fill(self, prompt: Sequence[Message], schema: type[Any], *, max_tokens: int) -> Filled[Any]:
        try:
            filled = self._tuned.fill(prompt, schema, max_tokens=max_tokens)
        except ModelError as error:
            self._count(prompt, error.attempts)
            raise
        self._count(prompt, filled.attempts)
        return filled

    def _count(self, prompt: Sequence[Message], attempts: Sequence[Attempt]) -> None:
        asked = sum(len(message.content) for message in prompt)
        for attempt in attempts:
            if attempt.reply is not None:
                self.tokens += attempt.prompt_tokens or asked // _CHARACTERS_PER_TOKEN
                self.tokens += attempt.completion_tokens or len(attempt.reply) // _CHARACTERS_PER_TOKEN


def run(task: Task, runner: str, connect: Connect, real: StreamingLLM | None = None) -> Run:
    llm = Metered(real or ScriptedLLM(task.script))
    with tempfile.TemporaryDirectory(prefix="comind-world-") as folder:
        world = World(Path(folder), task.outages)
        before, tools, criteria = world.state(), world.tools(task.tools), [each(world) for each in task.criteria]
        if runner == BARE:
            is_claimed, reply = run_loop(llm, task.request, tools, task.policy, criteria)
        else:
            with connect(llm) as db:
                mind = db.tenant(uuid.uuid4().hex)
                try:
                    result = mind.run_agent(
                        task.request, tools=tools, policy=task.policy, criteria=criteria, extract="later"
                    )
                    is_claimed = result.status == "completed"
                    reply = result.response
                except ModelError as error:
                    is_claimed, reply = False, str(error)
        outcome = judge(task, before, world.state(), is_claimed, reply, is_scripted=real is None)
    return Run(task, runner, outcome, reply, llm.tokens)


def run_all(tasks: Sequence[Task], connect: Connect, real: StreamingLLM | None = None) -> Iterator[Run]:
    return (run(task, runner, connect, real) for task in tasks for runner in (BARE, RUNTIME))
