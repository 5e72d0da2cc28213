"""Evidence recall through the public API, with default settings. Exits with 1 on a missed target."""

import argparse
import importlib.util
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import psycopg
from psycopg.sql import SQL, Identifier

import comind_pg
from benchmarks.phases import AFTER, BEFORE, PHASES, client, consolidate
from benchmarks.retrieval import ablations, data
from benchmarks.retrieval.baselines import PlainBM25, PlainVectors
from benchmarks.retrieval.report import OURS, plot, print_systems, print_variants
from benchmarks.retrieval.runs import HEADLINE, side_by_side, top_ten
from benchmarks.retrieval.systems import fill, filled_rival, ours, questions, tenants
from benchmarks.retrieval.targets import TARGETS, Target, checks, verdict
from benchmarks.rivals import RIVALS, require_rivals
from benchmarks.scratch import new_database, tidy
from comind_pg import ConfigurationError
from comind_pg.providers import CrossEncoderReranker, EmbeddingProvider
from comind_pg.text import printable

REPLAY = "default, all ten hits reinforced"


def options(arguments: Sequence[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.retrieval", description=__doc__)
    parser.add_argument(
        "data", type=Path, nargs="+", help="labelled conversations, or a folder: see docs/reference/benchmarks.md"
    )
    parser.add_argument("--target", type=float, help=f"the least {HEADLINE} (a public set has its own targets)")
    parser.add_argument("--first", type=int, metavar="N", help="use only the first N conversations")
    parser.add_argument("--no-rivals", action="store_true", help="skip LangGraph and mem0")
    parser.add_argument("--no-ablations", action="store_true", help="skip the other rankings")
    parser.add_argument("--no-facts", action="store_true", help="skip the run with facts as artifacts")
    parser.add_argument("--reranker", action="store_true", help="add a run with the cross-encoder")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="write an SVG of recall against latency")
    chosen = parser.parse_args(arguments)
    if chosen.target is not None and not 0 <= chosen.target <= 1:
        parser.error("--target must be from 0 to 1")
    if chosen.first is not None and chosen.first < 1:
        parser.error("--first must be at least 1")
    if chosen.plot and (chosen.plot.is_dir() or not chosen.plot.parent.is_dir()):
        parser.error("--plot must name a file in a folder that exists")
    if chosen.plot and not importlib.util.find_spec("matplotlib"):
        parser.error("--plot needs matplotlib: run this through make, which installs it")
    try:
        sets = data.load_all(chosen.data)
        chosen.reranker = CrossEncoderReranker() if chosen.reranker else None
    except (data.DataError, ConfigurationError) as error:
        parser.error(str(error))
    if not chosen.no_rivals:
        require_rivals()
    if chosen.plot and len(sets) > 1:
        parser.error("--plot takes one set")
    chosen.sets = [replace(each, conversations=each.conversations[: chosen.first]) for each in sets]
    return chosen


def _rival_database(server_url: str) -> str:
    """Tenants share a rival's HNSW index, so it gets pgvector's remedy for filtered scans that come back short."""
    url = new_database(server_url)
    with psycopg.connect(url, autocommit=True) as admin:
        statement = SQL("ALTER DATABASE {} SET hnsw.iterative_scan = strict_order")
        admin.execute(statement.format(Identifier(admin.info.dbname)))
    return url


def benchmark(
    server_url: str, home: str, embedder: EmbeddingProvider, labelled: data.LabelledSet, chosen: argparse.Namespace
) -> int:
    conversations, asked = labelled.conversations, questions(labelled.conversations)
    memories, facts = (sum(len(getattr(each, part)) for each in conversations) for part in ("memories", "facts"))
    sizes = f"{len(conversations)} conversations, {memories:,} memories, {len(asked):,} questions"
    print(f"\n## {printable(labelled.name)}: {sizes}", flush=True)
    # LangGraph embeds its queries as documents.
    for embed in (embedder.embed_queries, embedder.embed_documents):
        embed([each.question.text for each in asked])
    if chosen.reranker:
        # Recall would survive a model that cannot load, and the row would then be a false one.
        chosen.reranker.score("ready?", ["ready"])

    def filled(*, with_facts: bool = False) -> tuple[str, dict[str, str]]:
        comind_pg.migrate(url := new_database(server_url))
        with client(url, home, embedder, BEFORE) as db:
            source_ids = fill(db, conversations, with_facts=with_facts)
        tidy(url)
        return url, source_ids

    with ExitStack() as stack:

        def opened(url: str, phase: str, **options: object) -> comind_pg.Comind:
            return stack.enter_context(client(url, home, embedder, phase, **options))

        before_url, source_ids = filled()
        consolidate(after_url := new_database(server_url, copy_of=before_url), home, embedder, tenants(conversations))
        db, judged = opened(after_url, AFTER), {phase: f"{OURS}, {phase} consolidation" for phase in PHASES}
        systems = {judged[BEFORE]: ours(opened(before_url, BEFORE), source_ids), judged[AFTER]: ours(db, source_ids)}
        if facts and not chosen.no_facts:
            print(f"With {facts:,} facts, a message counts as found if it is a hit or a source of a fact hit.")
            url, ids_with_facts = filled(with_facts=True)
            consolidate(url, home, embedder, tenants(conversations))
            systems[f"{OURS} with facts"] = ours(opened(url, AFTER), ids_with_facts)
        for kind in () if chosen.no_rivals else RIVALS:
            rival = stack.enter_context(kind.open(url := _rival_database(server_url), home, embedder))
            systems[rival.name] = filled_rival(rival, conversations)
            tidy(url)
        runs = side_by_side(systems, asked)
        # Apart, since they are no services, and their times say nothing.
        for plain in (PlainBM25(), PlainVectors(embedder)):
            runs |= side_by_side({plain.name: filled_rival(plain, conversations)}, asked)
        if chosen.reranker:
            # Apart, since the model takes every core and empties their caches.
            reranked = ours(opened(after_url, AFTER, reranker=chosen.reranker), source_ids)
            runs |= side_by_side({f"{OURS} with the reranker": reranked}, asked)
        print_systems(runs, asked)
        if chosen.plot:
            plot(runs, chosen.plot)

        variants = {name: top_ten(ours(db, source_ids, name), asked) for name in ablations.PARTS}
        if not chosen.no_ablations:
            without = {f"without {signal}": weights for signal, weights in ablations.WITHOUT.items()}
            for tenant in tenants(conversations):
                for name, weights in without.items():
                    db.tenant(tenant).set_profile(name, weights)
            variants |= {name: top_ten(ours(db, source_ids, name), asked) for name in (*without, *ablations.PROFILES)}
        # Last, since it changes what it measures.
        variants[REPLAY] = top_ten(ours(db, source_ids, reinforce=True), asked)
        print_variants(runs[judged[AFTER]], variants)

    targets = TARGETS.get(labelled.name, [])
    if chosen.target is not None:
        targets = [Target(HEADLINE, HEADLINE, "at least", chosen.target)]
    others = {name: run for name, run in runs.items() if not name.startswith(OURS)}
    others |= {name: variants[name] for name in ablations.PARTS}
    return verdict(list(checks(targets, asked, runs[judged[AFTER]], others=others, replay=variants[REPLAY])))
