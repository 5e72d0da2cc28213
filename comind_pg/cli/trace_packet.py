"""The part of a trace that shows how its context was compiled."""

import math
from collections.abc import Iterator, Mapping, Sequence

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from comind_pg.cli.terminal import excerpt, fields, heading
from comind_pg.results import Candidate, Packet
from comind_pg.text import printable

_BAR_WIDTH = 24
_SIGNALS = ("words", "meaning", "intent")

# What has become of memories since the turn, by their ids.
Changes = Mapping[str, Sequence[str]]


def drawn_packet(packet: Packet, changes: Changes) -> Iterator[RenderableType]:
    yield from _lens(packet)
    yield from _budgets(packet)
    yield from _candidates(packet.candidates, changes)


def _lens(packet: Packet) -> Iterator[RenderableType]:
    rows = [(f"goal {goal.weight:.2f}", goal.text) for goal in packet.lens.goals]
    for name, value in packet.lens:
        if value and name != "goals":
            rows.append((name, "; ".join(value) if isinstance(value, list) else value))
    yield heading("Lens", "" if rows else "empty")
    yield fields(rows)


def _budgets(packet: Packet) -> Iterator[RenderableType]:
    yield heading("Budgets", f"{packet.tokens:,} tokens in all")
    for section in packet.sections:
        # Rounded up, so that a section with anything in it shows.
        used = min(_BAR_WIDTH, math.ceil(section.tokens * _BAR_WIDTH / max(section.budget, 1)))
        yield Text.assemble(
            f"{section.name:<10}",
            ("█" * used, "green"),
            ("░" * (_BAR_WIDTH - used), "dim"),
            f"{section.tokens:>7,} of {section.budget:,}",
            ("  cut" if section.is_cut else "", "yellow"),
        )


def _candidates(candidates: Sequence[Candidate], changes: Changes) -> Iterator[RenderableType]:
    dropped = sum(candidate.dropped is not None for candidate in candidates)
    yield heading("Candidates", f"{len(candidates) - dropped} shown, {dropped} dropped")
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
            **{f"since {change}": True for change in changes.get(note.id, ())},
        }
        text = Text.assemble(
            ("".join(f"[{mark}] " for mark, applies in marks.items() if applies), "magenta"),
            excerpt(candidate.original_text or note.text or note.id),
            (printable(f"\ndropped: {candidate.dropped}") if candidate.dropped else "", "yellow"),
        )
        figures = (note.score, *(note.signals.get(name) for name in _SIGNALS))
        table.add_row(excerpt(candidate.label or "-"), *("" if f is None else f"{f:.2f}" for f in figures), text)
    if candidates:
        yield table
