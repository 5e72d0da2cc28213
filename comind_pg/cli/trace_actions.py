"""The part of a trace that shows what the turn did, and how that was judged."""

import json
from collections.abc import Iterator, Sequence
from itertools import groupby

from rich.console import RenderableType
from rich.text import Text

from comind_pg.cli.branches import drawn_branch
from comind_pg.cli.terminal import counted, excerpt, fields, heading, status
from comind_pg.results import Origin, ToolCall, Trace, Verdict


def drawn_actions(shown: Trace) -> Iterator[RenderableType]:
    """A section with nothing in it is left out, so that a plain answer's trace stays short."""
    if shown.terms.criteria:
        yield heading("Criteria", "not checked" if shown.proof is None else f"{shown.proof:.0%} met")
        yield fields(("-", criterion.get("description")) for criterion in shown.terms.criteria)
    if shown.tool_calls or shown.terms.tools:
        yield heading("Tool calls", "" if shown.tool_calls else "none")
        yield fields([("given", ", ".join(shown.terms.tools))])
    for number, call in enumerate(shown.tool_calls, 1):
        yield from _call(number, call, shown)
    if shown.verdicts:
        yield heading("Verdicts")
    for _, verdicts in groupby(shown.verdicts, lambda verdict: verdict.round):
        yield from _round(list(verdicts))
    if shown.escalations:
        yield heading("Escalations")
        yield fields((e.role, f"{e.from_model} → {e.to_model}: {_worded(e.reason)}") for e in shown.escalations)
    if shown.branches:
        yield heading("Branches")
    for branch in shown.branches:
        yield from drawn_branch(branch)


def _worded(code: str) -> str:
    return code.replace("_", " ")


def _origin(origin: Origin) -> str:
    return f"{origin.value} in {origin.argument}, from: {origin.source}"


def _call(number: int, call: ToolCall, shown: Trace) -> Iterator[RenderableType]:
    notes = [call.effect, call.version and f"v{call.version}"]
    if call.attempts:
        notes += [counted(call.attempts, "attempt"), f"{call.milliseconds:,.0f} ms"]
    if call.succeeded:
        notes.append("stable" if call.is_stable else "provisional")
    name = excerpt(call.tool or "(no tool)", "bold")
    remark = " · ".join(note for note in notes if note)
    yield Text.assemble(f"{number}. ", name, "  ", status(call.status), (remark and f"  {remark}", "dim"))
    to_do = {
        "awaiting": f"comind-pg approvals list shows it whole, as\n{call.id}",
        "approved": "it runs when your program calls resume_turn",
    }
    rows: list[tuple[str, str | Text | None]] = [
        ("arguments", json.dumps(call.arguments, ensure_ascii=False) if call.arguments else None),
        *(("untrusted" if each.is_untrusted else "origin", _origin(each)) for each in call.origins),
        ("result", call.result),
        ("why", call.problem) if call.status in to_do else ("problem", excerpt(call.problem, "red")),
        ("masked", "a credential" if call.had_secret else None),
        ("branch", None if call.branch_id == shown.branch_id else call.branch_id),
        ("next", Text(to_do.get(call.status, ""))),
    ]
    # Padded, so that the values of all calls line up.
    yield fields(((Text(f"{name:<9}", "dim"), value) for name, value in rows), indent=3)


def _round(verdicts: Sequence[Verdict]) -> Iterator[RenderableType]:
    failed = {verdict.check for verdict in verdicts if not verdict.passed}
    passed = dict.fromkeys(verdict.check for verdict in verdicts if verdict.check not in failed)
    rows: list[tuple[str | Text, str]] = [(status("passed"), ", ".join(passed))]
    for verdict in verdicts:
        # A check that passed is worth a line only if it has something to say, such as a masked result.
        if not verdict.passed or verdict.code != "ok":
            finding = f"{verdict.check}: {verdict.reason or _worded(verdict.code)}"
            rows.append(("noted" if verdict.passed else status("failed"), finding))
    yield Text.assemble(f"round {verdicts[0].round}  ", excerpt(verdicts[0].model, "dim"))
    yield fields(rows, indent=3)
