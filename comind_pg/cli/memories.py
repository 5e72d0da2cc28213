"""The remember and recall commands."""

import sys
from typing import Annotated

import typer

from comind_pg import InvalidInputError
from comind_pg.cli.hits import print_hits
from comind_pg.cli.options import (
    AsJson,
    Context,
    Metadata,
    Tags,
    Tenant,
    open_mind,
    print_json,
    read_metadata,
)
from comind_pg.cli.terminal import err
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
    context: Context = "",
    thread: Thread = None,
    speaker: Speaker = None,
    role: Annotated[str | None, typer.Option(help="Such as user or assistant.")] = None,
    at: Annotated[str | None, typer.Option(help="When it happened, in ISO 8601. The default is now.")] = None,
    tags: Tags = None,
    metadata: Metadata = None,
    importance: Annotated[float | None, typer.Option(help="From 0 to 1. The default is 0.5.")] = None,
    source_id: Annotated[str | None, typer.Option(help="Your own id: the same one again is an update.")] = None,
    as_json: AsJson = False,
) -> None:
    """Store one memory, and print its id."""
    with open_mind(tenant) as mind:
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
        )
    if as_json:
        print_json(memory)
    else:
        print(memory.id)


def recall(
    query: Annotated[str, typer.Argument(help="A question, or some words.")],
    tenant: Tenant = "default",
    context: Context = "",
    limit: Annotated[int, typer.Option(help="The most memories to show.")] = 10,
    descendants: Annotated[bool, typer.Option("--descendants", help="Look in the contexts below, too.")] = False,
    thread: Thread = None,
    speaker: Speaker = None,
    tags: Tags = None,
    metadata: Metadata = None,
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
    with open_mind(tenant) as mind:
        hits = mind.recall(
            query,
            context=context,
            limit=limit,
            descendants=descendants,
            thread=thread,
            speaker=speaker,
            tags=tags,
            metadata=read_metadata(metadata),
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
        is_empty = not hits and not mind.status().memories
    if as_json:
        print_json(hits)
    elif hits:
        print_hits(hits, explain=explain)
    elif is_empty:
        err.print(printable(f"Nothing found: tenant {tenant!r} has no memories."))
    else:
        err.print("Nothing found. Recall sees one tenant, and a context with its ancestors: see --descendants.")
