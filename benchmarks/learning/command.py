"""How well conversation becomes true facts. Exits with 1 if a target is missed."""

import argparse
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from benchmarks import locomo
from benchmarks.learning import cases, real, scripted
from benchmarks.learning.scoring import Figure
from benchmarks.scratch import scratch_server
from benchmarks.tables import print_table
from comind_pg import Comind
from comind_pg.providers import LocalEmbedder, OpenAILLM
from comind_pg.text import printable

SCRIPTED = ("facts", "twins", "updates")
REAL = ("messages", "briefs")
JUDGES = {"none": "no judge", "local": "the local judge"}

_TWINS_OF_A_KIND = 60
_REAL_WINDOW = 4096
_REAL_TIMEOUT = 300

Connect = Callable[..., Comind]


def options(arguments: Sequence[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.learning", description=__doc__)
    add = parser.add_argument
    add("data", type=Path, help="a file in LoCoMo's format")
    add("--half", choices=cases.HALVES, default="held_out", help="the cases to use (default: held_out)")
    add("--only", nargs="+", choices=SCRIPTED + REAL, help="the measures to take (default: all)")
    add("--judge", choices=JUDGES, help="run only with this judge (default: with each)")
    add("--size", type=int, metavar="N", help="at most N cases of each measure, and N twins of each kind")
    add("--seed", type=int, default=0, help="chooses the twins, and the cases under --size (default: 0)")
    add("--verbose", action="store_true", help="print each miss, with the reason")
    url = os.environ.get("COMIND_TEST_LLM_URL")
    add("--real-url", default=url, metavar="URL", help="a model server (default: COMIND_TEST_LLM_URL)")
    add("--real-model", default="small", metavar="NAME", help="the model's name there (default: small)")
    chosen = parser.parse_args(arguments)
    named = set(chosen.only or ())
    if not chosen.data.is_file():
        parser.error(f"there is no file {chosen.data}")
    if chosen.size is not None and chosen.size < 1:
        parser.error("--size must be at least 1")
    if named & set(REAL) and not chosen.real_url:
        parser.error("messages and briefs need a model: pass --real-url, or set COMIND_TEST_LLM_URL")
    if "twins" in named and chosen.judge == "none":
        parser.error("twins are measured only with the local judge")
    chosen.only = named or set(SCRIPTED + REAL)
    return chosen


def _scripted_figures(connect: Connect, judge: str, chosen: argparse.Namespace) -> Iterator[list[Figure]]:
    some = partial(cases.sample, size=chosen.size, seed=chosen.seed)
    wants_twins = "twins" in chosen.only and judge == "local"
    proposer = scripted.Proposer()
    with connect(llm=proposer.llm) as db:
        mind = db.tenant(f"scripted-{judge}")
        if "facts" in chosen.only or wants_twins:
            facts = some(cases.observations(locomo.load(chosen.data), chosen.half))
            figures, kept = scripted.true_facts(mind, proposer, facts)
            yield figures
            if wants_twins:
                size = chosen.size or _TWINS_OF_A_KIND
                yield scripted.false_twins(mind, proposer, kept, size=size, seed=chosen.seed)
        if "updates" in chosen.only:
            yield scripted.stale_facts(mind, proposer, some(cases.updates(chosen.half)))
            yield scripted.lost_facts(mind, proposer, some(cases.both_hold(chosen.half)))


def _real_figures(connect: Connect, judge: str, chosen: argparse.Namespace) -> Iterator[list[Figure]]:
    some = partial(cases.sample, size=chosen.size, seed=chosen.seed)
    llm = OpenAILLM(chosen.real_model, url=chosen.real_url, window=_REAL_WINDOW, timeout=_REAL_TIMEOUT)
    with connect(llm=llm) as db:
        db.probe_model()
        mind = db.tenant(f"real-{judge}")
        if "messages" in chosen.only:
            yield real.learnt_facts(mind, some(cases.messages(chosen.half)))
        if "briefs" in chosen.only:
            yield real.current_briefs(mind, some(cases.changes(chosen.half)))


def _measure(chosen: argparse.Namespace) -> Iterator[tuple[str, list[Figure]]]:
    """Each measure's judge and figures, as soon as they are known. The slow ones come last."""
    judges = [chosen.judge] if chosen.judge else list(JUDGES)
    parts = [_scripted_figures] if chosen.only & set(SCRIPTED) else []
    if chosen.only & set(REAL) and chosen.real_url:
        parts.append(_real_figures)
    # The default embedder, loaded once for all the clients.
    embedder = LocalEmbedder()
    with scratch_server() as (url, home):
        for part in parts:
            for judge in judges:
                judging = {"judge": judge} if judge == "local" else {}
                connect = partial(Comind, url, home=home, embedder=embedder, autonomy=False, **judging)
                for figures in part(connect, judge, chosen):
                    yield judge, figures


def _row(figure: Figure) -> list[object]:
    share = f"{figure.count / figure.total:.1%}" if figure.total else "no cases"
    verdict = "MISSED" if figure.is_missed else "met"
    return [figure.name, f"{figure.count} of {figure.total}", share, figure.target, verdict if figure.target else ""]


def benchmark(chosen: argparse.Namespace) -> int:
    missed = []
    for judge, figures in _measure(chosen):
        title = f"Half: {chosen.half}, with {JUDGES[judge]}"
        print_table(title, ["Measure", "Cases", "Share", "Target", ""], map(_row, figures))
        for figure in figures:
            # Held-out cases stay unseen unless they are asked for.
            if figure.misses and (chosen.verbose or (figure.is_for_reading and chosen.half == "development")):
                print(f"\n{figure.name}:", *(f"- {printable(miss)}" for miss in figure.misses), sep="\n", flush=True)
        missed += [f"{figure.name}, with {JUDGES[judge]}" for figure in figures if figure.is_missed]

    print()
    if chosen.only & set(REAL) and not chosen.real_url:
        print("No real model was run: neither --real-url nor COMIND_TEST_LLM_URL names one.")
    if "twins" in chosen.only and chosen.judge == "none":
        print("No twins were proposed: they need the local judge.")
    print("\n".join(["Missed:", *missed]) if missed else "Every target that was measured is met.")
    return int(bool(missed))
