"""The measures in which a scripted model proposes the facts, so that only the critic is under test."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from benchmarks.learning.cases import Observation, Pair
from benchmarks.learning.scoring import Figure
from benchmarks.learning.twins import KINDS, twins
from comind_pg import Mind
from comind_pg.testing import ScriptedLLM

REJECTED_AT_MOST = 0.15
TWINS_AT_MOST = 0.10
STALE_AT_MOST = 0.05

_THREAD = "chat"


@dataclass(frozen=True)
class Outcome:
    """What became of a proposal: it has an `id` if it was kept."""

    id: str | None = None
    doubt: str | None = None
    rejected: str | None = None

    def __str__(self) -> str:
        if not self.id:
            return f"rejected: {self.rejected}"
        return f"kept as doubtful: {self.doubt}" if self.doubt else "kept"


class Proposer:
    """Puts one proposal at a time to the critic. The mind's client must have `llm` as its model."""

    def __init__(self) -> None:
        self._proposal: dict[str, Any] = {}
        self._numbers = itertools.count()
        self.llm = ScriptedLLM(critique=lambda _: {"conclusions": [self._proposal]})

    def new_context(self) -> str:
        return f"cases/{next(self._numbers)}"

    def propose(self, mind: Mind, said: str, proposal: dict[str, Any], **where: Any) -> Outcome:
        self._proposal = {"type": "FACT", "evidence": [{"source": "u", "quote": said}]} | proposal
        trace = mind.record_turn(said, "Noted.", thread=_THREAD, **where).trace
        self.llm.calls.clear()
        if trace.made:
            kept = mind.get(trace.made[0].id)
            return Outcome(id=kept.id, doubt=kept.doubt)
        if trace.rejected:
            return Outcome(rejected=trace.rejected[0].rejected)
        # Counting it as rejected would pass a false twin that nothing had judged.
        raise RuntimeError(f"The turn's trace has no record of the proposal. Its error is: {trace.error}")

    def observe(self, mind: Mind, seen: Observation, fact: str) -> Outcome:
        context = self.new_context()
        earlier = seen.at - timedelta(minutes=1)
        mind.remember(seen.previous, context=context, thread=_THREAD, speaker=seen.other, role="user", at=earlier)
        return self.propose(mind, seen.said, {"content": fact}, context=context, speaker=seen.speaker, at=seen.at)

    def follow(self, mind: Mind, pair: Pair, second_key: str | None) -> tuple[Outcome, Outcome]:
        """Proposes the pair's first fact under its key, and a week later the second under `second_key`."""
        where = {"context": self.new_context(), "speaker": pair.speaker}
        first = {"type": pair.type, "content": pair.first.fact, "key": pair.key}
        second = {"type": pair.type, "content": pair.second.fact} | ({"key": second_key} if second_key else {})
        return (
            self.propose(mind, pair.first.said, first, at=datetime.now(UTC) - timedelta(days=7), **where),
            self.propose(mind, pair.second.said, second, **where),
        )


def _is_in_force(mind: Mind, outcome: Outcome) -> bool:
    return outcome.id is not None and mind.get(outcome.id).status == "active"


def true_facts(mind: Mind, proposer: Proposer, facts: Sequence[Observation]) -> tuple[list[Figure], list[Observation]]:
    """The figures, and the facts that were kept."""
    rejected = Figure("LoCoMo facts rejected", at_most=REJECTED_AT_MOST)
    doubtful = Figure("LoCoMo facts kept as doubtful")
    kept = []
    for seen in facts:
        outcome = proposer.observe(mind, seen, seen.fact)
        line = f"{seen.fact!r} from {seen.speaker}'s {seen.said!r}: {outcome}"
        rejected.add(outcome.id is None, line)
        doubtful.add(bool(outcome.doubt), line)
        if outcome.id:
            kept.append(seen)
    return [rejected, doubtful], kept


def false_twins(mind: Mind, proposer: Proposer, kept: Sequence[Observation], *, size: int, seed: int) -> list[Figure]:
    overall = Figure("False twins kept", at_most=TWINS_AT_MOST)
    by_kind = {kind: Figure(f"… {kind}") for kind in KINDS}
    for kind, figure in by_kind.items():
        for seen, twin in twins(kept, kind, size=size, seed=seed):
            outcome = proposer.observe(mind, seen, twin)
            overall.add(outcome.id is not None)
            figure.add(outcome.id is not None, f"{twin!r} from {seen.speaker}'s {seen.said!r}: {outcome}")
    return [overall, *by_kind.values()]


def stale_facts(mind: Mind, proposer: Proposer, updates: Sequence[Pair]) -> list[Figure]:
    right_key = Figure("Updates that leave the stale fact, right key", at_most=STALE_AT_MOST)
    new_key, no_key = Figure("… a new key"), Figure("… no key")
    left_out = Figure("… left out, as the first fact was rejected")
    for pair in updates:
        for figure, key in ((right_key, pair.key), (new_key, pair.new_key), (no_key, None)):
            first, second = proposer.follow(mind, pair, key)
            if figure is right_key:
                left_out.add(first.id is None, f"{pair.first.fact!r} from {pair.first.said!r}: {first}")
            if first.id:
                figure.add(_is_in_force(mind, first), _describe(pair, second))
    return [right_key, new_key, no_key, left_out]


def lost_facts(mind: Mind, proposer: Proposer, pairs: Sequence[Pair]) -> list[Figure]:
    reused_key, no_key = Figure("Pairs that lost a true fact, key reused"), Figure("… no key")
    for pair in pairs:
        for figure, key in ((reused_key, pair.key), (no_key, None)):
            first, second = proposer.follow(mind, pair, key)
            both_hold = first.id != second.id and _is_in_force(mind, first) and _is_in_force(mind, second)
            figure.add(not both_hold, f"{_describe(pair, second)}; the first was {first}")
    return [reused_key, no_key]


def _describe(pair: Pair, second: Outcome) -> str:
    return f"{pair.first.fact!r}, then {pair.second.fact!r} from {pair.second.said!r}: {second}"
