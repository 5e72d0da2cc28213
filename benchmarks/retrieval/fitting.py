"""Fits ranking weights to labelled questions, with no copy of the ranking's formula.

Each question is recalled once as the weights stand, and once more for each weight, with that one nudged. That shows how
each weight moves each candidate's score. A score is close to linear in any one weight, so other values can then be
tried with no recall.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

# The weights that are fitted, each with the range that is tried. `words` is left out, as only its ratio to `meaning`
# orders hits. So are freshness, importance, intent and use, which are policy and no matter of relevance.
RANGES = {
    "meaning": (0.2, 1.0),
    "previous": (0.0, 1.0),
    "second_previous": (0.0, 1.0),
    "next": (0.0, 1.0),
    "second_next": (0.0, 1.0),
    "after_assistant": (0.0, 1.0),
    "thread": (0.0, 1.0),
    "entities": (0.0, 1.0),
    "speaker": (0.0, 2.0),
    "assistant": (0.0, 0.7),
    "asked_assistant": (0.0, 1.0),
    "passages": (0.0, 0.5),
    "length": (0.0, 0.5),
    "date": (0.0, 5.0),
    "asking": (0.0, 0.8),
    "only_asking": (0.0, 0.8),
    "about_listener": (0.0, 0.8),
    "name": (0.0, 1.0),
    "event": (0.0, 1.0),
    "tells_time": (0.0, 2.0),
    "tells_number": (0.0, 2.0),
}
# Past 50, recall widens its search, and the scores would not be those of a recall for ten.
CANDIDATES = 50

_NUDGE = 0.1
# How sharply a higher score counts as a higher place.
_SHARPNESS = 6.0
# The loss is log(this + places above the evidence), so the first few places differ little, as they all get shown.
_PLACES_SHOWN = 5.0
# The cost of moving a weight across its whole range. It holds still those that the data says little about.
_INERTIA = 0.02
_STEPS, _STEP_SIZE = 200, 0.02

Weights = dict[str, float]
# For each question, the score of each candidate by its id.
Scores = Sequence[Mapping[str, float]]


@dataclass(frozen=True)
class Probed:
    """One set of questions. The axes are the question, the candidate, and for `slopes` the weight."""

    log_scores: np.ndarray
    # The share by which a score changes, if the weight crosses its whole range.
    slopes: np.ndarray
    # A candidate's share of the question's evidence, or 0.
    evidence: np.ndarray


def probe(scores_with: Callable[[Weights], Scores], evidence: Sequence[frozenset[str]], start: Weights) -> Probed:
    base = [{key: score for key, score in each.items() if score > 0} for each in scores_with(start)]
    shape = (len(base), CANDIDATES)
    probed = Probed(np.full(shape, -50.0), np.zeros((*shape, len(RANGES))), np.zeros(shape))
    for row, (scores, wanted) in enumerate(zip(base, evidence, strict=True)):
        probed.log_scores[row, : len(scores)] = np.log(list(scores.values()))
        probed.evidence[row, : len(scores)] = [(key in wanted) / len(wanted) for key in scores]

    for column, (name, (low, high)) in enumerate(RANGES.items()):
        nudge = _NUDGE if start[name] < (low + high) / 2 else -_NUDGE
        for row, nudged in enumerate(scores_with(start | {name: start[name] + nudge * (high - low)})):
            ratios = np.array([nudged.get(key, np.nan) / score for key, score in base[row].items()])
            if not np.isnan(ratios).all():
                # What all the scores share changes no order. A candidate that fell out counts as unmoved.
                probed.slopes[row, : len(ratios), column] = np.nan_to_num(ratios / np.nanmedian(ratios) - 1) / nudge
    return probed


def _gradient(probed: Probed, moves: np.ndarray) -> np.ndarray:
    factors = np.maximum(1 + probed.slopes * moves, 0.05)
    scores = probed.log_scores + np.log(factors).sum(axis=2)
    questions, places = np.nonzero(probed.evidence)
    gaps = scores[questions] - scores[questions, places, None]
    above = (1 + np.tanh(_SHARPNESS * gaps / 2)) / 2 * (probed.evidence[questions] == 0)
    loss_per_place = probed.evidence[questions, places] / (_PLACES_SHOWN + above.sum(axis=1))
    by_gap = loss_per_place[:, None] * _SHARPNESS * above * (1 - above)

    by_score = np.zeros_like(scores)
    np.add.at(by_score, questions, by_gap)
    np.add.at(by_score, (questions, places), -by_gap.sum(axis=1))
    return np.einsum("qc,qcw->w", by_score, probed.slopes / factors) / len(scores)


def fit(sets: Sequence[Probed], start: Weights) -> Weights:
    """The weights that put the evidence highest. Each set counts alike, whatever its size."""
    lows, highs = np.array(list(RANGES.values())).T
    starts, spans = np.array([start[name] for name in RANGES]), highs - lows
    moves, mean_square = np.zeros(len(RANGES)), np.zeros(len(RANGES))
    for step in range(_STEPS):
        gradient = np.mean([_gradient(each, moves) for each in sets], axis=0) + 2 * _INERTIA * moves
        mean_square = 0.9 * mean_square + 0.1 * gradient**2
        moves -= _STEP_SIZE * (1 - step / _STEPS) * gradient / (np.sqrt(mean_square) + 1e-6)
        moves = np.clip(moves, (lows - starts) / spans, (highs - starts) / spans)
    return {name: round(float(value), 2) for name, value in zip(RANGES, starts + moves * spans, strict=True)}
