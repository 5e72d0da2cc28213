"""The tables and the plot."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from benchmarks.retrieval.measures import Estimate, estimate
from benchmarks.retrieval.runs import HEADLINE, OF_TOP_TEN, Run
from benchmarks.retrieval.systems import Asked
from benchmarks.tables import print_table

OURS = "comind-pg"


def _measured(run: Run) -> list[str]:
    """The measures for which the data has labels."""
    return [measure for measure, scores in run.scores.items() if any(score is not None for score in scores)]


def _estimated(scores: Iterable[float | None]) -> Estimate | None:
    known = [score for score in scores if score is not None]
    return estimate(known) if known else None


def print_systems(runs: Mapping[str, Run], asked: Sequence[Asked]) -> None:
    measures = _measured(next(iter(runs.values())))

    def cells(run: Run, places: Sequence[int]) -> list[str]:
        return [f"{_estimated(run.scores[measure][place] for place in places) or ''}" for measure in measures]

    print_table(
        "All questions, with 95% intervals",
        ["System", *measures, "search p50, ms"],
        ([name, *cells(run, range(len(asked))), f"{run.p50:.1f}"] for name, run in runs.items()),
    )
    categories: dict[str, list[int]] = {}
    for place, each in enumerate(asked):
        categories.setdefault(str(each.question.category), []).append(place)
    if len(categories) > 1:
        print_table(
            "By category",
            ["Category", "Questions", "System", *measures],
            (
                [category, len(places), name, *cells(run, places)]
                for category, places in sorted(categories.items())
                for name, run in runs.items()
            ),
        )


def print_variants(default: Run, variants: Mapping[str, Run]) -> None:
    measures = [measure for measure in _measured(default) if measure in OF_TOP_TEN]

    def row(name: str, run: Run) -> list[str]:
        change = [own - usual for own, usual in zip(run.scores[HEADLINE], default.scores[HEADLINE], strict=True)]
        return [name, *(f"{_estimated(run.scores[measure]).mean:.3f}" for measure in measures), f"{estimate(change):+}"]

    print_table(
        "Other rankings, after consolidation",
        ["Ranking", *measures, f"change in {HEADLINE}, with its paired 95% interval"],
        [row("default", default), *(row(name, run) for name, run in variants.items())],
    )


def plot(runs: Mapping[str, Run], file: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, NullFormatter

    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots()
    for (name, run), marker in zip(runs.items(), "osD^vP*X<>"[: len(runs)], strict=True):
        middle, low, high = estimate(run.scores[HEADLINE])
        spread = [[max(middle - low, 0)], [max(high - middle, 0)]]
        fill = "full" if name.startswith(OURS) else "none"
        axes.errorbar(run.p50, middle, spread, fmt=marker, fillstyle=fill, capsize=3, label=name)
    times = [run.p50 for run in runs.values()]
    axes.set(xscale="log", xlim=(min(times) / 2, max(times) * 2), ylim=(0, 1.02))
    axes.set(xlabel="search p50 in ms, embedding cached", ylabel=f"evidence {HEADLINE}, with 95% interval")
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter=NullFormatter())
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": OURS}):
        figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
