"""Asks the questions through the public API, and judges the hits."""

from collections.abc import Sequence
from statistics import mean

from benchmarks.generated.worlds import NOW, Question, World
from comind_pg import Comind

DEPTH = 10

Results = list[tuple[Question, bool]]


def is_passed(question: Question, found: Sequence[str | None]) -> bool:
    contenders = [id for id in found if id == question.wanted or id in question.rivals]
    return contenders[:1] == [question.wanted]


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
            results.append((question, is_passed(question, [hit.source_id for hit in hits])))
    return results


def share(results: Results, label: str) -> float:
    """Of the questions with this kind or trait, those that were passed."""
    return mean(passed for question, passed in results if label in (question.kind, *question.traits))
