"""The case, worked through the public API."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count

from comind_pg import Comind, Hit, Mind
from comind_pg.demo import case
from comind_pg.demo.scripted import scripted_detective
from comind_pg.results import Artifact, Goal, Trace

# The demo erases this tenant, so its name is one that nobody picks by accident.
TENANT = "comind-demo-7c1e9a42"
_RERANKED = 30
CONCLUSIONS = ["FACT", "DECISION", "CONSTRAINT", "QUESTION", "TASK", "INSIGHT"]


@dataclass(frozen=True)
class Learnt:
    """A conclusion of a turn, the threads that it goes back to, and the text of what it superseded."""

    artifact: Artifact
    threads: list[str]
    replaced: list[str]


@dataclass(frozen=True)
class Exchange:
    speaker: str
    trace: Trace
    findings: list[Learnt]


@dataclass(frozen=True)
class GoalShift:
    """One query over the same memories, before and after a goal changed."""

    goal: Goal
    steering: list[Goal]
    query: str
    before: list[Hit]
    after: list[Hit]


class Investigation:
    def __init__(self, mind: Mind, model: str | None) -> None:
        """`model` is the name of a real model, or None for the scripted one."""
        self.mind = mind
        self.model = model
        self._windows = count(1)
        self.wipe_window()
        self.start_over()

    def start_over(self) -> None:
        """Erase the tenant, and give the detective its identity and goals."""
        self.mind.forget(everything=True)
        self.mind.set_identity(description=case.DESCRIPTION, directives=[case.DIRECTIVE])
        self._goal_ids = {text: self.mind.add_goal(text, weight=weight).id for text, weight in case.GOALS.items()}
        self._dispatches_sent = 0
        self._goal_to_complete: str | None = None

    def wipe_window(self) -> None:
        self._own_thread = f"chat {next(self._windows)}"

    @property
    def is_over(self) -> bool:
        return self._dispatches_sent == len(case.DISPATCHES) and not self._goal_to_complete

    def advance(self) -> Exchange | GoalShift:
        """Play the next scene. One that fails is played again by the next call."""
        if self._goal_to_complete:
            reranking = self.complete_goal(self._goal_ids[self._goal_to_complete])
            self._goal_to_complete = None
            return reranking
        dispatch = case.DISPATCHES[self._dispatches_sent]
        # A new thread has an empty conversation window.
        exchange = self._turn(dispatch.text, "Dispatch", f"dispatch {self._dispatches_sent + 1}")
        self._dispatches_sent += 1
        self._goal_to_complete = dispatch.completes
        return exchange

    def scenes(self) -> Iterator[Exchange | GoalShift]:
        while not self.is_over:
            yield self.advance()

    def say(self, message: str) -> Exchange:
        return self._turn(message, "You", self._own_thread)

    def complete_goal(self, id: str) -> GoalShift:
        before = self.mind.recall(case.VAGUE_QUERY, types=CONCLUSIONS, limit=_RERANKED)
        goal = self.mind.update_goal(id, status="completed")
        after = self.mind.recall(case.VAGUE_QUERY, types=CONCLUSIONS, limit=_RERANKED)
        steering = [other for other in self.mind.goals() if other.steering]
        return GoalShift(goal=goal, steering=steering, query=case.VAGUE_QUERY, before=before, after=after)

    def _turn(self, message: str, speaker: str, thread: str) -> Exchange:
        trace = self.mind.run_agent(message, thread=thread, speaker=speaker).trace
        return Exchange(speaker, trace, [self._finding(artifact) for artifact in trace.artifacts])

    def _finding(self, artifact: Artifact) -> Learnt:
        if not artifact.id:
            return Learnt(artifact=artifact, threads=[], replaced=[])
        graph = self.mind.why(artifact.id)
        older = {edge.to_id for edge in graph.edges if edge.relation == "supersedes" and edge.from_id == artifact.id}
        threads = dict.fromkeys(seen.thread for seen in graph.observations if seen.thread)
        replaced = [node.content for node in graph.nodes if node.id in older]
        return Learnt(artifact=artifact, threads=list(threads), replaced=replaced)


@contextmanager
def open_investigation(*, offline: bool, tenant: str = TENANT) -> Iterator[Investigation]:
    """A fresh case, with the configured model unless there is none or it is to be `offline`."""
    if not offline:
        with Comind(autonomy=False) as db:
            if db.llm:
                yield Investigation(db.tenant(tenant), db.llm.name)
                return
    with Comind(llm=scripted_detective(), helper_llm="none", models={}, routing={}, autonomy=False) as db:
        yield Investigation(db.tenant(tenant), None)
