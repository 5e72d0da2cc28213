"""Fits a ranking profile to labelled conversations, and judges it on those that it was not fitted to."""

import argparse
import json
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import comind_pg
from benchmarks.embedding import CachingEmbedder
from benchmarks.phases import BEFORE, client
from benchmarks.retrieval import data
from benchmarks.retrieval.fitting import CANDIDATES, RANGES, Probed, Scores, Weights, fit, probe
from benchmarks.retrieval.runs import top_ten
from benchmarks.retrieval.systems import Asked, System, fill, ours, questions
from benchmarks.scratch import scratch_server, tidy
from benchmarks.tables import print_table
from comind_pg.providers import EmbeddingProvider, LocalEmbedder
from comind_pg.text import printable

_PROFILE = "fitted"
_CONNECTIONS = 2


@dataclass(frozen=True)
class Part:
    """Questions that are fitted to, or held out, together."""

    name: str
    asked: list[Asked]


@dataclass(frozen=True)
class Bench:
    db: comind_pg.Comind
    source_ids: dict[str, str]

    def _ranked_by(self, part: Part, weights: Weights) -> System:
        for tenant in {each.tenant for each in part.asked}:
            self.db.tenant(tenant).set_profile(_PROFILE, weights)
        return ours(self.db, self.source_ids, _PROFILE)

    def scores(self, part: Part, weights: Weights) -> Scores:
        system = self._ranked_by(part, weights)

        def recall(asked: Asked) -> dict[str, float]:
            return {self.source_ids[hit.id]: hit.score for hit in system.search(asked, CANDIDATES)}

        with ThreadPoolExecutor(_CONNECTIONS) as pool:
            return list(pool.map(recall, part.asked))

    def probed(self, part: Part, start: Weights) -> Probed:
        print(f"Probing {len(RANGES)} weights on {printable(part.name)}", file=sys.stderr)
        evidence = [each.question.evidence for each in part.asked]
        return probe(lambda weights: self.scores(part, weights), evidence, start)

    def recall_at_ten(self, part: Part, weights: Weights) -> float:
        return top_ten(self._ranked_by(part, weights), part.asked).headline


def parts(sets: Sequence[data.LabelledSet]) -> list[Part]:
    """A part for each set. A lone set is halved, by conversation if it has several."""
    asked = questions([conversation for each in sets for conversation in each.conversations])
    if len(sets) > 1:
        found = []
        for each in sets:
            count = sum(len(conversation.questions) for conversation in each.conversations)
            found.append(Part(each.name, asked[:count]))
            asked = asked[count:]
        return found
    conversations = sets[0].conversations
    border = sum(len(each.questions) for each in conversations[: len(conversations) // 2]) or len(asked) // 2
    if not border:
        raise data.DataError("fitting needs at least two questions")
    return [Part("first half", asked[:border]), Part("second half", asked[border:])]


def fitted(bench: Bench, all_parts: Sequence[Part]) -> Weights:
    """Prints how the fit does, and gives the weights that were fitted to every part."""
    default = bench.db.tenant(all_parts[0].asked[0].tenant).profile()
    start = {name: default[name] for name in RANGES}
    probes = [bench.probed(part, start) for part in all_parts]
    weights = fit(probes, start)
    rows = []
    for place, part in enumerate(all_parts):
        on_the_others = fit(probes[:place] + probes[place + 1 :], start)
        recalls = [bench.recall_at_ten(part, each) for each in (start, on_the_others, weights)]
        rows.append([printable(part.name), str(len(part.asked)), *(f"{each:.3f}" for each in recalls)])
    print_table("Evidence recall@10", ["", "Questions", "Default", "Fitted to the others", "Fitted to all"], rows)
    return weights


def run(server_url: str, home: str, embedder: EmbeddingProvider, sets: Sequence[data.LabelledSet]) -> Weights:
    all_parts = parts(sets)
    with client(server_url, home, embedder, BEFORE) as db:
        bench = Bench(db, fill(db, [conversation for each in sets for conversation in each.conversations]))
        tidy(server_url)
        return fitted(bench, all_parts)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.retrieval.fit", description=__doc__)
    parser.add_argument("data", type=Path, nargs="+", help="labelled conversations, or a folder")
    parser.add_argument("--first", type=int, metavar="N", help="use only the first N conversations of each set")
    chosen = parser.parse_args()
    if chosen.first is not None and chosen.first < 1:
        parser.error("--first must be at least 1")
    try:
        sets = [replace(each, conversations=each.conversations[: chosen.first]) for each in data.load_all(chosen.data)]
        with scratch_server() as (url, home):
            weights = run(url, home, CachingEmbedder(LocalEmbedder()), sets)
    except (data.DataError, comind_pg.ComindError) as error:
        parser.error(str(error))
    print(f'\nmind.set_profile("default", {json.dumps(weights)})')


if __name__ == "__main__":
    main()
