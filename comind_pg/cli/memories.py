"""The remember and recall commands, and the table of hits."""

import sys
from collections.abc import Sequence
from datetime import timedelta
from typing import Annotated

import typer
from rich.table import Table
from rich.text import Text

from comind_pg import Hit, InvalidInputError
from comind_pg.cli.graph import marks
from comind_pg.cli.options import (
    AsJson,
    Context,
    ExpiresAt,
    Metadata,
    Tags,
    Tenant,
    Within,
    open_mind,
    print_json,
    read_metadata,
)
from comind_pg.cli.terminal import err, out
from comind_pg.text import printable

Thread = Annotated[str | None, typer.Option(help="The conversation.")]
Speaker = Annotated[str | None, typer.Option(help="Who said it.")]


def _standard_input() -> str:
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidInputError("standard input is not UTF-8; `comind-pg import` reads other encodings") from None


def remember(
    text: Annotated[str, typer.Argument(help="What to remember, or - to read standard input.")],
    tenant: Tenant = "default",
    within: Within = None,
    context: Context = "",
    thread: Thread = None,
    speaker: Speaker = None,
    role: Annotated[str | None, typer.Option(help="Such as user or assistant.")] = None,
    at: Annotated[str | None, typer.Option(help="When it happened, in ISO 8601. The default is now.")] = None,
    tags: Tags = None,
    metadata: Metadata = None,
    importance: Annotated[float | None, typer.Option(help="From 0 to 1. The default is 0.5.")] = None,
    source_id: Annotated[str | None, typer.Option(help="Your own id: the same one again is an update.")] = None,
    expires_at: ExpiresAt = None,
    as_json: AsJson = False,
) -> None:
    """Store one memory, and print its id."""
    with open_mind(tenant, within) as mind:
        memory = mind.remember(
            _standard_input() if text == "-" else text,
            context=context,
            thread=thread,
            speaker=speaker,
            role=role,
            at=at,
            tags=tags,
            metadata=read_metadata(metadata),
            importance=importance,
            source_id=source_id,
            expires_at=expires_at,
        )
    if as_json:
        print_json(memory)
    else:
        print(memory.id)


def recall(
    query: Annotated[str, typer.Argument(help="A question, or some words.")],
    tenant: Tenant = "default",
    within: Within = None,
    context: Annotated[
        list[str] | None,
        typer.Option(help="A path such as users/ann. Repeat it for several. The default is the root."),
    ] = None,
    limit: Annotated[int, typer.Option(help="The most memories to show.")] = 10,
    descendants: Annotated[bool, typer.Option("--descendants", help="Look in the contexts below, too.")] = False,
    thread: Thread = None,
    speaker: Speaker = None,
    tags: Tags = None,
    metadata: Metadata = None,
    where: Annotated[str | None, typer.Option(help='Conditions on metadata, such as {"size": {"$gte": 3}}.')] = None,
    entity: Annotated[str | None, typer.Option(help="Only about this person or thing.")] = None,
    since: Annotated[str | None, typer.Option(help="Only from this time on, in ISO 8601.")] = None,
    until: Annotated[str | None, typer.Option(help="Only before this time.")] = None,
    now: Annotated[str | None, typer.Option(help="The time that freshness counts from.")] = None,
    as_of: Annotated[str | None, typer.Option(help="Answer for this past time.")] = None,
    types: Annotated[list[str] | None, typer.Option("--type", help="Such as FACT or OBSERVATION.")] = None,
    include_cold: Annotated[bool, typer.Option("--include-cold", help="Always look in the cold tier too.")] = False,
    min_relevance: Annotated[float | None, typer.Option(help="From 0 to 1.")] = None,
    profile: Annotated[str | None, typer.Option(help="A ranking profile, such as words_only.")] = None,
    no_rerank: Annotated[bool, typer.Option("--no-rerank", help="Skip the reranker, if one is set.")] = False,
    explain: Annotated[bool, typer.Option("--explain", help="Show the signals behind each score.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show the memories that best answer a query."""
    with open_mind(tenant, within) as mind:
        hits = mind.recall(
            query,
            context=context if context and len(context) > 1 else "".join(context or ()),
            limit=limit,
            descendants=descendants,
            thread=thread,
            speaker=speaker,
            tags=tags,
            metadata=read_metadata(metadata),
            where=read_metadata(where, "--where"),
            entity=entity,
            since=since,
            until=until,
            now=now,
            as_of=as_of,
            types=types,
            include_cold=include_cold,
            min_relevance=min_relevance,
            profile=profile,
            rerank=not no_rerank,
        )
        is_empty = not hits and within is None and not mind.status().memories
    if as_json:
        print_json(hits)
    elif hits:
        _print_hits(hits, explain=explain)
    elif is_empty:
        err.print(printable(f"Nothing found: tenant {tenant!r} has no memories."))
    else:
        err.print("Nothing found. Recall sees one tenant, and a context with its ancestors: see --descendants.")


def _hit_text(hit: Hit) -> Text:
    labels = marks(hit)
    if hit.outdated:
        labels.append("outdated")
    text = Text()
    text.append("".join(f"[{label}] " for label in labels), style="magenta")
    if hit.speaker:
        text.append(printable(f"{hit.speaker}: "), style="bold")
    text.append(printable(hit.passage))
    if hit.passage != hit.content:
        text.append(f" (a passage of {len(hit.content):,} characters)", style="dim")
    if hit.collapsed:
        text.append(f" (stands for {len(hit.collapsed)} more)", style="dim")
    return text


def _explanation(hit: Hit) -> Text:
    signals = "  ".join(f"{name}={value:.2f}" for name, value in sorted(hit.signals.items()))
    place = f"context={hit.context or '/'}" + (f"  thread={hit.thread}" if hit.thread else "")
    lines = [f"relevance={hit.relevance:.2f}  (freshness: {hit.freshness_category})", signals, f"id={hit.id}  {place}"]
    return Text(printable("\n".join(lines)), style="dim")


def _print_hits(hits: Sequence[Hit], *, explain: bool = False) -> None:
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column("#", justify="right")
    table.add_column("score", no_wrap=True, style="cyan")
    table.add_column("date", no_wrap=True)
    table.add_column("memory", overflow="fold")
    for rank, hit in enumerate(hits, 1):
        own_day = (hit.at + timedelta(seconds=hit.utc_offset)).date()
        table.add_row(str(rank), f"{hit.score:.2f}", own_day.isoformat(), _hit_text(hit))
        if explain:
            table.add_row("", "", "", _explanation(hit))
    out.print(table)
