"""Recalled memories, drawn for a terminal."""

from collections.abc import Sequence

from rich.table import Table
from rich.text import Text

from comind_pg import Hit
from comind_pg.cli.graph import marks
from comind_pg.cli.terminal import out
from comind_pg.text import printable


def _text(hit: Hit) -> Text:
    text = Text()
    text.append("".join(f"[{mark}] " for mark in marks(hit) + ["outdated"] * hit.outdated), style="magenta")
    text.append(printable(f"{hit.speaker}: ") if hit.speaker else "", style="bold")
    text.append(printable(hit.passage))
    if hit.passage != hit.content:
        text.append(f" (a passage of {len(hit.content):,} characters)", style="dim")
    if hit.collapsed:
        text.append(f" (stands for {len(hit.collapsed)} more)", style="dim")
    return text


def _explanation(hit: Hit) -> Text:
    signals = "  ".join(f"{name}={value:.2f}" for name, value in sorted(hit.signals.items()))
    place = f"context={hit.context or '/'}" + (f"  thread={hit.thread}" if hit.thread else "")
    lines = [f"relevance={hit.relevance:.2f}  {hit.freshness_category}", signals, f"id={hit.id}  {place}"]
    return Text(printable("\n".join(lines)), style="dim")


def print_hits(hits: Sequence[Hit], *, explain: bool = False) -> None:
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column("#", justify="right")
    table.add_column("score", no_wrap=True, style="cyan")
    table.add_column("date", no_wrap=True)
    table.add_column("memory", overflow="fold")
    for rank, hit in enumerate(hits, 1):
        table.add_row(str(rank), f"{hit.score:.2f}", hit.at.date().isoformat(), _text(hit))
        if explain:
            table.add_row("", "", "", _explanation(hit))
    out.print(table)
