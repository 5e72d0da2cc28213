"""Commands for conclusions and their provenance."""

from typing import Annotated, Any

import typer

from comind_pg.cli.graph import memory_line, print_provenance
from comind_pg.cli.options import AsJson, ExpiresAt, MemoryId, Tags, Tenant, Within, open_mind, print_json
from comind_pg.cli.terminal import out

Viewpoint = Annotated[str | None, typer.Option("--context", help="Show only what this context sees.")]


def conclude(
    type: Annotated[
        str, typer.Argument(help="FACT, DECISION, CONSTRAINT, QUESTION, TASK, INSIGHT, SUMMARY, PROCEDURE")
    ],
    text: Annotated[str, typer.Argument(help="The conclusion.")],
    sources: Annotated[
        list[str] | None,
        typer.Option("--source", help="The id of a source. Repeat it for several. With none, give --context."),
    ] = None,
    tenant: Tenant = "default",
    within: Within = None,
    context: Annotated[str | None, typer.Option(help="The default is that of the deepest source.")] = None,
    key: Annotated[str | None, typer.Option(help="What it is about: it supersedes the last with this key.")] = None,
    at: Annotated[
        str | None, typer.Option(help="Since when it holds. The default is its latest source's time.")
    ] = None,
    title: Annotated[str | None, typer.Option(help="A short name.")] = None,
    confidence: Annotated[float | None, typer.Option(help="From 0 to 1.")] = None,
    tags: Tags = None,
    goals: Annotated[list[str] | None, typer.Option("--goal", help="The id of a goal that it serves.")] = None,
    expires_at: ExpiresAt = None,
    as_json: AsJson = False,
) -> None:
    """Store a typed conclusion, and print its id. With no source, your statement is recorded as one."""
    cited: dict[str, Any] = {"sources": sources} if sources else {}
    with open_mind(tenant, within) as mind:
        memory = mind.conclude(
            type,
            text,
            **cited,
            context=context,
            key=key,
            at=at,
            title=title,
            confidence=confidence,
            tags=tags,
            goals=goals or (),
            expires_at=expires_at,
        )
    if as_json:
        print_json(memory)
    else:
        print(memory.id)


def link(
    from_id: MemoryId,
    relation: Annotated[str, typer.Argument(help="derived_from, supports, contradicts, supersedes or related.")],
    to_id: MemoryId,
    tenant: Tenant = "default",
    within: Within = None,
    weight: Annotated[float | None, typer.Option(help="From 0 to 1.")] = None,
    rationale: Annotated[str | None, typer.Option(help="Why.")] = None,
    quote: Annotated[str | None, typer.Option(help="The words of the source that bear it out.")] = None,
) -> None:
    """Add an edge between two memories."""
    with open_mind(tenant, within) as mind:
        edge = mind.link(from_id, relation, to_id, weight=weight, rationale=rationale, quote=quote)
    print(edge.from_id, edge.relation, edge.to_id)


def why(
    id: MemoryId, tenant: Tenant = "default", within: Within = None, context: Viewpoint = None, as_json: AsJson = False
) -> None:
    """Draw what a memory rests on."""
    with open_mind(tenant, within) as mind:
        graph = mind.why(id, context=context)
    if as_json:
        print_json(graph)
    else:
        print_provenance(graph, to_grounds=True)


def impact(
    id: MemoryId, tenant: Tenant = "default", within: Within = None, context: Viewpoint = None, as_json: AsJson = False
) -> None:
    """Draw what rests on a memory."""
    with open_mind(tenant, within) as mind:
        graph = mind.impact(id, context=context)
    if as_json:
        print_json(graph)
    else:
        print_provenance(graph, to_grounds=False)


def undo_supersession(id: MemoryId, tenant: Tenant = "default", within: Within = None) -> None:
    """Put back in force what this conclusion superseded."""
    with open_mind(tenant, within) as mind:
        for memory in mind.undo_supersession(id):
            out.print(memory_line(memory))


def undo_merge(id: MemoryId, tenant: Tenant = "default", within: Within = None) -> None:
    """Put a merged repeat back in force, or all the repeats of this survivor."""
    with open_mind(tenant, within) as mind:
        for memory in mind.undo_merge(id):
            out.print(memory_line(memory))


def close(id: MemoryId, tenant: Tenant = "default", within: Within = None) -> None:
    """Close a task or a question."""
    with open_mind(tenant, within) as mind:
        out.print(memory_line(mind.close(id)))


def reopen(id: MemoryId, tenant: Tenant = "default", within: Within = None) -> None:
    """Open a closed task or question again."""
    with open_mind(tenant, within) as mind:
        out.print(memory_line(mind.reopen(id)))
