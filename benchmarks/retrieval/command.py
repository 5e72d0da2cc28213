"""Evidence recall through the public API, with default settings. Exits with 1 below the target."""

import argparse
import importlib.util
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import psycopg
from psycopg.sql import SQL, Identifier

import comind_pg
from benchmarks.phases import AFTER, BEFORE, PHASES, client, consolidate
from benchmarks.retrieval import ablations, data
from benchmarks.retrieval.report import OURS, plot, print_systems, print_variants
from benchmarks.retrieval.runs import HEADLINE, side_by_side, top_ten
from benchmarks.retrieval.systems import fill, filled_rival, ours, questions, tenants
from benchmarks.rivals import RIVALS, require_rivals
from benchmarks.scratch import new_database, tidy
from comind_pg import ConfigurationError
from comind_pg.providers import CrossEncoderReranker, EmbeddingProvider

LOCOMO_TARGET = 0.81
MOST_LOST_TO_REINFORCEMENT = 0.01
REPLAY = "default, all ten hits reinforced"


def options(arguments: Sequence[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.retrieval", description=__doc__)
    parser.add_argument("data", type=Path, help="labelled conversations: see docs/benchmarks.md")
    parser.add_argument("--target", type=float, help=f"the least {HEADLINE} (default for LoCoMo: {LOCOMO_TARGET})")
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
        conversations, is_locomo = data.load(chosen.data)
        chosen.reranker = CrossEncoderReranker() if chosen.reranker else None
    except (data.DataError, ConfigurationError) as error:
        parser.error(str(error))
    if not chosen.no_rivals:
        require_rivals()
    chosen.conversations = conversations[: chosen.first]
    if chosen.target is None and is_locomo:
        chosen.target = LOCOMO_TARGET
    return chosen


def _rival_database(server_url: str) -> str:
    """Tenants share a rival's HNSW index, so it gets pgvector's remedy for filtered scans that come back short."""
    url = new_database(server_url)
    with psycopg.connect(url, autocommit=True) as admin:
        statement = SQL("ALTER DATABASE {} SET hnsw.iterative_scan = strict_order")
        admin.execute(statement.format(Identifier(admin.info.dbname)))
    return url


def benchmark(server_url: str, home: str, embedder: EmbeddingProvider, chosen: argparse.Namespace) -> int:
    conversations, asked = chosen.conversations, questions(chosen.conversations)
    memories, facts = (sum(len(getattr(each, part)) for each in conversations) for part in ("memories", "facts"))
    print(f"{len(conversations)} conversations, {memories:,} memories, {len(asked):,} questions", flush=True)
    # LangGraph embeds its queries as documents.
    for embed in (embedder.embed_queries, embedder.embed_documents):
        embed([each.question.text for each in asked])
    if chosen.reranker:
        # Recall would survive a model that cannot load, and the row would then be a false one.
        chosen.reranker.score("ready?", ["ready"])

    def filled(phase: str, *, with_facts: bool = False) -> tuple[str, dict[str, str]]:
        comind_pg.migrate(url := new_database(server_url))
        with client(url, home, embedder, BEFORE) as db:
            source_ids = fill(db, conversations, with_facts=with_facts)
        if phase == AFTER:
            consolidate(url, home, embedder, tenants(conversations))
        else:
            tidy(url)
        return url, source_ids

    with ExitStack() as stack:

        def opened(url: str, phase: str, **options: object) -> comind_pg.Comind:
            return stack.enter_context(client(url, home, embedder, phase, **options))

        (before_url, before_ids), (after_url, after_ids) = map(filled, PHASES)
        db, judged = opened(after_url, AFTER), {phase: f"{OURS}, {phase} consolidation" for phase in PHASES}
        systems = {judged[BEFORE]: ours(opened(before_url, BEFORE), before_ids), judged[AFTER]: ours(db, after_ids)}
        if facts and not chosen.no_facts:
            print(f"With {facts:,} facts, a message counts as found if it is a hit or a source of a fact hit.")
            url, source_ids = filled(AFTER, with_facts=True)
            systems[f"{OURS} with facts"] = ours(opened(url, AFTER), source_ids)
        for kind in () if chosen.no_rivals else RIVALS:
            rival = stack.enter_context(kind.open(url := _rival_database(server_url), home, embedder))
            systems[rival.name] = filled_rival(rival, conversations)
            tidy(url)
        runs = side_by_side(systems, asked)
        if chosen.reranker:
            # Apart, since the model takes every core and empties their caches.
            reranked = ours(opened(after_url, AFTER, reranker=chosen.reranker), after_ids)
            runs |= side_by_side({f"{OURS} with the reranker": reranked}, asked)
        print_systems(runs, asked)
        if chosen.plot:
            plot(runs, chosen.plot)

        variants = {}
        if not chosen.no_ablations:
            without = {f"without {signal}": weights for signal, weights in ablations.WITHOUT.items()}
            for tenant in tenants(conversations):
                for name, weights in without.items():
                    db.tenant(tenant).set_profile(name, weights)
            variants = {name: top_ten(ours(db, after_ids, name), asked) for name in (*without, *ablations.PROFILES)}
        # Last, since it changes what it measures.
        variants[REPLAY] = top_ten(ours(db, after_ids, reinforce=True), asked)
        print_variants(runs[judged[AFTER]], variants)

    reached = {phase: runs[name].headline for phase, name in judged.items()}
    return verdict(reached, variants[REPLAY].headline, chosen.target)


def verdict(reached: dict[str, float], reinforced: float, target: float | None) -> int:
    print(f"\nEvidence {HEADLINE} is {reached[BEFORE]:.4f} before consolidation, and {reached[AFTER]:.4f} after.")
    lost = reached[AFTER] - reinforced
    print(f"Reinforcing every hit changes it by {-lost:+.4f}.")
    if target is None:
        print("Nothing was judged: give your data a target with --target.")
        return 0
    misses = [f"below {target} {phase} consolidation" for phase in PHASES if reached[phase] < target]
    if lost > MOST_LOST_TO_REINFORCEMENT:
        misses.append(f"reinforcement loses more than {MOST_LOST_TO_REINFORCEMENT}")
    passed = f"Passed: the target is {target}, and reinforcement may lose {MOST_LOST_TO_REINFORCEMENT}."
    print(f"Failed: {'; '.join(misses)}." if misses else passed)
    return int(bool(misses))
