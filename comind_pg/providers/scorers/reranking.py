"""The client's side of a reranker: its scores are blended with recall's, and its failures are survived."""

import logging
import math
from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from comind_pg.providers.circuit_breaker import CircuitBreaker
from comind_pg.types.memory import Hit


@runtime_checkable
class Reranker(Protocol):
    """Reads a query beside each of recall's best hits. It is called from threads, several at once."""

    def score(self, query: str, texts: Sequence[str]) -> Sequence[float]:
        """Score how well each text answers the query, in order. Higher is better, on any scale.

        Args:
            query: The query of a recall.
            texts: One text for each of up to 20 hits, with its speaker, title and best passage.
        """


log = logging.getLogger("comind_pg")

# How many of the best hits are read. More cost more, and measured no better.
DEPTH = 20


def _text(hit: Hit) -> str:
    return ": ".join(part for part in (hit.speaker, hit.title, hit.passage) if part)


def _stays_below(hit: Hit, above: Hit) -> bool:
    """The orders that recall promises: what holds now before what is outdated, and sources before their summary."""
    if hit.outdated and above.type not in ("OBSERVATION", "SUMMARY") and not above.outdated:
        return True
    return hit.type == "SUMMARY" and any(memory.id in hit.sources for memory in (above, *above.collapsed))


def _blended(hits: Sequence[Hit], rerank_scores: Sequence[float]) -> list[Hit]:
    """Each hit takes the score of its new place, so that scores keep their scale and still descend."""
    low, high = min(rerank_scores), max(rerank_scores)
    signals = [(value - low) / (high - low) if high > low else 0.0 for value in rerank_scores]
    blended: list[float] = []
    for hit, signal in zip(hits, signals, strict=True):
        # The reranker alone ranks worse than recall's score, which knows neighbours and dates, so it only scales that.
        # Its effect shrinks on a vague query, where the lens should decide.
        score = hit.score * math.exp(signal * (1 - hit.signals.get("vagueness", 0)))
        ceilings = [ceiling for above, ceiling in zip(hits, blended, strict=False) if _stays_below(hit, above)]
        blended.append(min([score, *ceilings]))
    order = sorted(range(len(hits)), key=lambda old_place: -blended[old_place])
    return [
        hits[old_place].model_copy(
            update={
                "score": hits[place].score,
                "signals": hits[old_place].signals
                | {"rerank": signals[old_place], "score_before_rerank": hits[old_place].score},
            }
        )
        for place, old_place in enumerate(order)
    ]


class Reranking:
    def __init__(self, reranker: Reranker) -> None:
        self._reranker = reranker
        self._breaker = CircuitBreaker()

    def reordered(self, query: str, hits: list[Hit]) -> list[Hit]:
        """Blocks while the model runs. If that fails, the hits come back as they were."""
        best = hits[:DEPTH]
        if self._breaker.is_open:
            log.warning("Going on without the reranker, which was down a moment ago")
            return hits
        started = self._breaker.now()
        try:
            rerank_scores = [float(value) for value in self._reranker.score(query, [_text(hit) for hit in best])]
            if len(rerank_scores) != len(best):
                raise ValueError(f"{len(rerank_scores)} scores came back for {len(best)} texts")
            if not all(map(math.isfinite, rerank_scores)):
                raise ValueError("a score is NaN or infinite")
        except Exception as error:
            self._breaker.open_if_slow(started)
            log.warning("Going on without the reranker, which failed: %r", error)
            return hits
        return _blended(best, rerank_scores) + hits[DEPTH:]
