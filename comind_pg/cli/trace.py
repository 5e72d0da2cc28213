"""`comind-pg trace`: a turn's whole decision, drawn for a terminal."""

from collections.abc import Iterator, Sequence
from typing import Annotated

import typer
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from comind_pg import Artifact, Candidate, InvalidInputError, ModelCall, Packet, Trace
from comind_pg.cli.options import AsJson, Tenant, open_mind, print_json
from comind_pg.cli.terminal import out
from comind_pg.text import printable

_BAR_WIDTH = 24
_MOST_CHARACTERS = 300
_STATUS_STYLES = {"completed": "green", "running": "yellow", "failed": "red"}
_SIGNALS = ("words", "meaning", "intent")


def trace(
    id: Annotated[str | None, typer.Argument(help="The id of a trace. The default is the latest.")] = None,
    tenant: Tenant = "default",
    as_json: AsJson = False,
    prompt: Annotated[bool, typer.Option("--prompt", help="Print the prompts that the models were sent.")] = False,
    as_list: Annotated[bool, typer.Option("--list", help="List the latest traces.")] = False,
    limit: Annotated[int, typer.Option(help="The most traces to list.")] = 20,
) -> None:
    """Draw what a turn decided, and why."""
    if (as_list and id) or (prompt and (as_list or as_json)):
        raise InvalidInputError("--list takes no id, and --prompt goes with neither --list nor --json")
    with open_mind(tenant) as mind:
        found = mind.traces(limit=limit) if as_list else mind.trace(id)
    if as_json:
        print_json(found)
    elif not isinstance(found, Trace):
        _print_list(found)
    elif prompt:
        _print_prompts(found)
    else:
        for part in _drawn(found):
            out.print(part)


def _text(text: str | None, style: str = "") -> Text:
    line = " ".join((text or "").split())
    return Text(printable(line[:_MOST_CHARACTERS] + "…" * (len(line) > _MOST_CHARACTERS)), style)


def _heading(title: str, remark: str = "") -> Text:
    return Text.assemble("\n", (title, "bold cyan"), (remark and f"  {remark}", "dim"))


def _status(shown: Trace) -> Text:
    return Text(shown.status + ", erased" * shown.is_erased, _STATUS_STYLES[shown.status])


def _fields(fields: Sequence[tuple[str, str | None]]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    for name, value in fields:
        if value:
            table.add_row(name, _text(value, "red" if name == "error" else ""))
    return table


def _print_list(traces: Sequence[Trace]) -> None:
    if not traces:
        out.print("This tenant has no traces.")
    for shown in traces:
        started = f"{shown.id}  {shown.started_at:%Y-%m-%d %H:%M:%S}  "
        out.print(Text.assemble(started, _status(shown), "  ", _text(shown.message)), soft_wrap=True)


def _print_prompts(shown: Trace) -> None:
    prompts = [(call.role, call.prompt) for call in shown.model_calls if call.prompt]
    if shown.packet and shown.packet.messages and all(role != "answer" for role, _ in prompts):
        prompts.append(("answer", shown.packet.messages))
    if not prompts:
        out.print("Its prompts were erased." if shown.is_erased else "It came to no prompt.")
    for role, messages in prompts:
        for message in messages:
            out.print(f"--- {role}: {message.role} ---", style="bold cyan")
            out.print(printable(message.content), soft_wrap=True)


def _drawn(shown: Trace) -> Iterator[RenderableType]:
    yield Text.assemble((f"Trace {shown.id}  ", "bold"), _status(shown))
    took = f", for {(shown.finished_at - shown.started_at).total_seconds():.2f} s" if shown.finished_at else ""
    decided = f" (by {shown.packet.task.decided_by})" if shown.packet else ""
    yield _fields(
        [
            ("started", f"{shown.started_at:%Y-%m-%d %H:%M:%S} UTC{took}"),
            ("context", shown.context),
            ("thread", shown.thread),
            ("class", shown.task_class and shown.task_class + decided),
            ("message", shown.message),
            ("response", shown.response),
            ("error", shown.error),
        ]
    )
    if shown.is_erased:
        yield Text("Its own texts were erased. The memories shown are those that still exist.", "yellow")
    if shown.packet:
        yield from _lens(shown.packet)
        yield from _budgets(shown.packet)
        yield from _candidates(shown.packet.candidates)
    yield _heading("Model calls", "" if shown.model_calls else "none")
    for call in shown.model_calls:
        yield from _model_call(call)
    yield _heading("Conclusions", f"{len(shown.made)} made, {len(shown.rejected)} rejected")
    for artifact in shown.artifacts:
        yield from _artifact(artifact)
    yield from _reinforcements(shown)


def _lens(packet: Packet) -> Iterator[RenderableType]:
    fields = [(f"goal {goal.weight:.2f}", goal.text) for goal in packet.lens.goals]
    for name, value in packet.lens:
        if value and name != "goals":
            fields.append((name, "; ".join(value) if isinstance(value, list) else value))
    yield _heading("Lens", "" if fields else "empty")
    yield _fields(fields)


def _budgets(packet: Packet) -> Iterator[RenderableType]:
    yield _heading("Budgets", f"{packet.tokens:,} tokens in all")
    for section in packet.sections:
        # Rounded up, so that a section with anything in it shows.
        used = min(_BAR_WIDTH, -(-section.tokens * _BAR_WIDTH // max(section.budget, 1)))
        yield Text.assemble(
            f"{section.name:<10}",
            ("█" * used, "green"),
            ("░" * (_BAR_WIDTH - used), "dim"),
            f"{section.tokens:>7,} of {section.budget:,}",
            ("  cut" * section.is_cut, "yellow"),
        )


def _candidates(candidates: Sequence[Candidate]) -> Iterator[RenderableType]:
    dropped = sum(candidate.dropped is not None for candidate in candidates)
    yield _heading("Candidates", f"{len(candidates) - dropped} shown, {dropped} dropped")
    table = Table(box=None, pad_edge=False, padding=(0, 1, 0, 0), header_style="dim")
    table.add_column(no_wrap=True, style="cyan")
    for name in ("score", *_SIGNALS):
        table.add_column(name, justify="right", no_wrap=True)
    table.add_column("memory", overflow="fold")
    for candidate in candidates:
        note = candidate.memory
        marks = {
            note.type: note.type != "OBSERVATION",
            candidate.section: candidate.section != "recalled",
            "outdated": note.outdated,
            "stale": note.stale,
            "cut": candidate.is_cut,
        }
        text = Text.assemble(
            ("".join(f"[{mark}] " for mark, applies in marks.items() if applies), "magenta"),
            _text(note.text or note.id),
            (printable(f"\ndropped: {candidate.dropped}") if candidate.dropped else "", "yellow"),
        )
        figures = (note.score, *(note.signals.get(name) for name in _SIGNALS))
        table.add_row(_text(candidate.label or "-"), *("" if f is None else f"{f:.2f}" for f in figures), text)
    if candidates:
        yield table


def _model_call(call: ModelCall) -> Iterator[Text]:
    counts = {"in": call.prompt_tokens, "out": call.completion_tokens}
    tokens = ", ".join(f"{count:,} tokens {way}" for way, count in counts.items() if count is not None)
    figures = f"  {tokens or 'tokens not reported'}  {call.milliseconds:,.0f} ms"
    yield Text.assemble(f"{call.role:<9}", _text(call.model), figures, ("" if call.ok else "  failed", "red"))
    for number, attempt in enumerate(call.attempts, 1):
        if attempt.problem:
            yield Text.assemble("  ", _text(f"attempt {number} ({attempt.mode}): {attempt.problem}", "yellow"))
    if call.error:
        yield Text.assemble("  ", _text(call.error, "red"))


def _artifact(artifact: Artifact) -> Iterator[Text]:
    yield Text.assemble(_text(f"[{artifact.type}]", "magenta"), " ", _text(artifact.content))
    if artifact.rejected:
        yield Text.assemble("  ", _text(f"rejected: {artifact.rejected}", "red"))
    else:
        notes = [artifact.id, artifact.outcome, artifact.attribution, artifact.key and f"key {artifact.key}"]
        yield Text.assemble("  ", _text(" · ".join(filter(None, notes)), "dim"))
    for evidence in artifact.evidence:
        yield Text.assemble("  ← ", _text(f"“{evidence.quote}”" if evidence.quote else evidence.id))


def _reinforcements(shown: Trace) -> Iterator[RenderableType]:
    labels = {candidate.memory.id: candidate.label for candidate in shown.packet.shown} if shown.packet else {}
    groups: dict[str, list[str]] = {}
    for use in sorted(shown.reinforcements, key=lambda use: -use.strength):
        group = f"{'cited' if use.is_cited else 'shown'} +{use.strength:.2f}"
        groups.setdefault(group, []).append(labels.get(use.id) or use.id)
    yield _heading("Reinforcements", "" if groups else "none")
    for group, names in groups.items():
        yield Text.assemble((f"{group}  ", "dim"), printable(" ".join(names)))
