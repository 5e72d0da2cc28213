"""`comind-pg trace`: a turn's whole decision, drawn for a terminal."""

from collections.abc import Iterator, Sequence
from typing import Annotated

import typer
from rich.console import RenderableType
from rich.text import Text

from comind_pg import InvalidInputError
from comind_pg.cli.models import choice_rows
from comind_pg.cli.options import AsJson, Tenant, Within, open_mind, print_json
from comind_pg.cli.terminal import excerpt, fields, heading, out, spending, status
from comind_pg.cli.trace_actions import drawn_actions
from comind_pg.cli.trace_packet import drawn_packet
from comind_pg.results import Artifact, ModelCall, Trace
from comind_pg.text import printable


def trace(
    id: Annotated[str | None, typer.Argument(help="The id of a trace. The default is the latest.")] = None,
    tenant: Tenant = "default",
    within: Within = None,
    as_json: AsJson = False,
    prompt: Annotated[bool, typer.Option("--prompt", help="Print the prompts that the models were sent.")] = False,
    as_list: Annotated[bool, typer.Option("--list", help="List the latest traces.")] = False,
    limit: Annotated[int, typer.Option(help="The most traces to list.")] = 20,
) -> None:
    """Draw what a turn decided, and why."""
    if (as_list and id) or (prompt and (as_list or as_json)):
        raise InvalidInputError("--list takes no id, and --prompt goes with neither --list nor --json")
    with open_mind(tenant, within) as mind:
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


def _status(shown: Trace) -> Text:
    text = status(shown.status)
    if shown.is_erased:
        text.append(", erased")
    return text


def _print_list(traces: Sequence[Trace]) -> None:
    if not traces:
        out.print("This tenant has no traces.")
    for shown in traces:
        started = f"{shown.id}  {shown.started_at:%Y-%m-%d %H:%M:%S}  "
        out.print(Text.assemble(started, _status(shown), "  ", excerpt(shown.message)), soft_wrap=True)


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
    yield fields(
        [
            ("reason", None if shown.reason == shown.error else shown.reason),
            ("started", f"{shown.started_at:%Y-%m-%d %H:%M:%S} UTC{took}"),
            ("context", shown.context),
            ("thread", shown.thread),
            ("branch", shown.branch_id),
            ("class", shown.task_class and shown.task_class + decided),
            ("message", shown.original_message or shown.message),
            ("since edited to", shown.original_message and shown.message),
            ("response", shown.original_response or shown.response),
            ("since edited to", shown.original_response and shown.response),
            ("error", shown.error and excerpt(shown.error, "red")),
            ("model", shown.model),
            ("spent", spending(shown.spent)),
        ]
    )
    if shown.is_erased:
        yield Text("Its own texts were erased. The memories shown are those that still exist.", "yellow")
    yield from drawn_actions(shown)
    if shown.packet:
        yield from drawn_packet(shown.packet, shown.changes)
    if shown.tuning:
        yield heading("Tuning")
    for choices in shown.tuning:
        yield excerpt(f"{choices.model} ({choices.tier})")
        yield fields(choice_rows(choices), indent=2)
    yield heading("Model calls", "" if shown.model_calls else "none")
    for call in shown.model_calls:
        yield from _model_call(call)
    yield heading("Conclusions", f"{len(shown.made)} made, {len(shown.rejected)} rejected")
    for artifact in shown.artifacts:
        yield from _artifact(artifact)
    yield from _reinforcements(shown)


def _model_call(call: ModelCall) -> Iterator[Text]:
    counts = {"in": call.prompt_tokens, "out": call.completion_tokens}
    tokens = ", ".join(f"{count:,} tokens {way}" for way, count in counts.items() if count is not None)
    figures = f"  {tokens or 'tokens not reported'}  {call.milliseconds:,.0f} ms"
    yield Text.assemble(f"{call.role:<9}", excerpt(call.model), figures, ("" if call.ok else "  failed", "red"))
    for number, attempt in enumerate(call.attempts, 1):
        if attempt.problem:
            yield Text.assemble("  ", excerpt(f"attempt {number} ({attempt.mode}): {attempt.problem}", "yellow"))
    if call.error:
        yield Text.assemble("  ", excerpt(call.error, "red"))


def _artifact(artifact: Artifact) -> Iterator[Text]:
    yield Text.assemble(excerpt(f"[{artifact.type}]", "magenta"), " ", excerpt(artifact.content))
    if artifact.rejected:
        yield Text.assemble("  ", excerpt(f"rejected: {artifact.rejected}", "red"))
    else:
        notes = [note for note in (artifact.id, artifact.outcome, artifact.attribution) if note]
        if artifact.key:
            notes.append(f"key {artifact.key}")
        yield Text.assemble("  ", excerpt(" · ".join(notes), "dim"))
    for evidence in artifact.evidence:
        yield Text.assemble("  ← ", excerpt(f"“{evidence.quote}”" if evidence.quote else evidence.id))


def _reinforcements(shown: Trace) -> Iterator[RenderableType]:
    labels = {candidate.memory.id: candidate.label for candidate in shown.packet.shown} if shown.packet else {}
    groups: dict[str, list[str]] = {}
    for use in sorted(shown.reinforcements, key=lambda use: -use.strength):
        group = f"{'cited' if use.is_cited else 'shown'} +{use.strength:.2f}"
        groups.setdefault(group, []).append(labels.get(use.id) or use.id)
    yield heading("Reinforcements", "" if groups else "none")
    for group, names in groups.items():
        yield Text.assemble((f"{group}  ", "dim"), printable(" ".join(names)))
