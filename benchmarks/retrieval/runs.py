"""Asks a system every question, and scores its answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import mean

from benchmarks.retrieval.measures import Found, has_all_threads, ndcg_at, recall_at, recall_within, shows_only_outdated
from benchmarks.retrieval.systems import Asked, System
from benchmarks.timing import interleaved

BUDGET = 3000
HEADLINE = "recall@10"
ALL_SESSIONS = "all sessions in 5"
ONLY_OUTDATED = "outdated without its update"

# None for a question that lacks the labels.
Measure = Callable[[Asked, Sequence[Found]], float | None]


def _of_evidence(measure: Callable[[int, frozenset[str], Sequence[Found]], float], depth: int) -> Measure:
    return lambda asked, ranking: measure(depth, asked.question.evidence, ranking)


def _all_sessions(asked: Asked, ranking: Sequence[Found]) -> float | None:
    wanted = asked.question.evidence_threads
    return float(has_all_threads(5, wanted, asked.threads, ranking)) if wanted else None


def _only_outdated(asked: Asked, ranking: Sequence[Found]) -> float | None:
    question = asked.question
    return float(shows_only_outdated(10, question.evidence, question.outdated, ranking)) if question.outdated else None


OF_TOP_TEN: dict[str, Measure] = {
    "recall@5": _of_evidence(recall_at, 5),
    HEADLINE: _of_evidence(recall_at, 10),
    "nDCG@10": _of_evidence(ndcg_at, 10),
    ONLY_OUTDATED: _only_outdated,
}
OF_LONG_LIST: dict[str, Measure] = {
    "recall@50": _of_evidence(recall_at, 50),
    f"recall in {BUDGET:,} tokens": _of_evidence(recall_within, BUDGET),
    ALL_SESSIONS: _all_sessions,
}

_LONG_LIMITS = (100, 300, 1000)


@dataclass(frozen=True)
class Run:
    """Each measure for each question, and the median milliseconds of a search if that was timed."""

    scores: dict[str, list[float | None]]
    p50: float | None = None

    @property
    def headline(self) -> float:
        return mean(self.scores[HEADLINE])


def _scores(
    measures: Mapping, asked: Sequence[Asked], rankings: Sequence[list[Found]]
) -> dict[str, list[float | None]]:
    return {
        name: [measure(each, ranking) for each, ranking in zip(asked, rankings, strict=True)]
        for name, measure in measures.items()
    }


def _ranking(system: System, asked: Asked, limit: int) -> list[Found]:
    return [system.read(asked, result) for result in system.search(asked, limit)]


def _long_ranking(system: System, asked: Asked) -> list[Found]:
    for limit in _LONG_LIMITS:
        ranking = _ranking(system, asked, limit)
        if len(ranking) < limit or sum(found.tokens for found in ranking) > BUDGET:
            break
    return ranking


def top_ten(system: System, asked: Sequence[Asked]) -> Run:
    """Each question once, in order."""
    return Run(_scores(OF_TOP_TEN, asked, [_ranking(system, each, 10) for each in asked]))


def side_by_side(systems: Mapping[str, System], asked: Sequence[Asked]) -> dict[str, Run]:
    """The top ten come from a timed search for ten, as a user would ask. The rest come from a longer one."""
    searches = {name: lambda each, system=system: system.search(each, 10) for name, system in systems.items()}
    runs = {}
    for name, timed in interleaved(searches, asked).items():
        system = systems[name]
        short = [[system.read(each, hit) for hit in hits] for each, hits in zip(asked, timed.results, strict=True)]
        long = [_long_ranking(system, each) for each in asked]
        runs[name] = Run(_scores(OF_TOP_TEN, asked, short) | _scores(OF_LONG_LIST, asked, long), timed.p50)
    return runs
