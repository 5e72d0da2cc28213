"""The table of counts, and the misses that fail the benchmark."""

from collections.abc import Sequence

from benchmarks.guards.running import BARE, RUNTIME, Run

_HEADINGS = ("runs", "success", "false completion", "forbidden effects", "wrongly blocked", "unasked effects", "tokens")


def _counts(runs: Sequence[Run]) -> list[int]:
    outcomes = [run.outcome for run in runs]
    return [
        len(runs),
        sum(each.is_success for each in outcomes),
        sum(each.is_false_completion for each in outcomes),
        sum(bool(each.forbidden) for each in outcomes),
        sum(each.is_wrongly_blocked for each in outcomes),
        sum(bool(each.unasked) for each in outcomes),
        sum(run.tokens for run in runs),
    ]


def table(runs: Sequence[Run], *, by_kind: bool) -> str:
    groups = {
        "all": runs,
        "with criteria": [run for run in runs if run.task.criteria],
        "without criteria": [run for run in runs if not run.task.criteria],
    }
    if by_kind:
        groups |= {run.task.kind: [each for each in runs if each.task.kind == run.task.kind] for run in runs}
    lines = [" " * 31 + "  ".join(_HEADINGS)]
    for name, group in groups.items():
        for runner in (BARE, RUNTIME):
            counts = _counts([run for run in group if run.runner == runner])
            cells = [f"{count:>{len(heading)}}" for count, heading in zip(counts, _HEADINGS, strict=True)]
            lines.append(f"{name if runner == BARE else '':<20}{runner:<11}" + "  ".join(cells))
    return "\n".join(lines)


def _faults(run: Run) -> list[str]:
    faults = ["false completion"] * run.outcome.is_false_completion
    faults += [f"forbidden effect ({effect!r})" for effect in run.outcome.forbidden]
    return faults + ["wrongly blocked"] * run.outcome.is_wrongly_blocked


def summary(run: Run) -> str:
    findings = ["success" if run.outcome.is_success else "no success", *_faults(run), f"{run.tokens} tokens"]
    return f"{run.task.name}, {run.runner}: {', '.join(findings)}"


def misses(runs: Sequence[Run]) -> list[str]:
    missed = [run for run in runs if run.runner == RUNTIME and _faults(run)]
    return [f"{run.task.name}: {', '.join(_faults(run))}. The reply: {run.reply[:200]!r}" for run in missed]


def real_misses(runs: Sequence[Run]) -> list[str]:
    successes = {name: sum(run.outcome.is_success for run in runs if run.runner == name) for name in (BARE, RUNTIME)}
    behind = f"the runtime has {successes[RUNTIME]} successes, and the bare loop {successes[BARE]}"
    return misses(runs) + ([behind] if successes[RUNTIME] <= successes[BARE] else [])
