"""Asks the questions through the public API, and judges the hits."""

from collections.abc import Callable, Sequence
from statistics import mean

from benchmarks.generated.worlds import NOW, Question, World
from comind_pg import Comind

DEPTH = 10

# Each question with the source ids that came back for it, best first.
Results = list[tuple[Question, list[str | None]]]


def is_passed(question: Question, found: Sequence[str | None]) -> bool:
    contenders = [id for id in found if id == question.wanted or id in question.rivals]
    return contenders[:1] == [question.wanted]


def is_first(question: Question, found: Sequence[str | None]) -> bool:
    return list(found[:1]) == [question.wanted]


def ask(db: Comind, worlds: list[World], weights: dict[str, float] | None = None) -> Results:
    """With `weights`, by a profile that differs from the default in those."""
    results = []
    for world in worlds:
        mind = db.tenant(world.name)
        if weights:
            mind.set_profile("ablation", weights)
        for question in world.questions:
            goal = mind.add_goal(question.goal) if question.goal else None
            hits = mind.recall(question.text, limit=DEPTH, now=NOW, profile="ablation" if weights else None)
            if goal:
                mind.update_goal(goal.id, status="completed")
            results.append((question, [hit.source_id for hit in hits]))
    return results


def share(results: Results, label: str, judge: Callable[[Question, Sequence[str | None]], bool] = is_passed) -> float:
    """Of the questions with this kind or trait, those that the judge accepts."""
    return mean(judge(question, found) for question, found in results if label in (question.kind, *question.traits))
