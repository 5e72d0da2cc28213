"""The tools. `context` is the launch's, or else the call's own, or None."""

import hashlib
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from mcp.types import ToolAnnotations
from pydantic import BaseModel

from comind_pg import AsyncMind, InvalidInputError
from comind_pg.integrations.mcp import shapes

_SOURCE = "mcp"
_MOST_GROUNDS = 50
_MOST_CHARACTERS_OF_ONE = 50_000


async def remember(mind: AsyncMind, context: str | None, given: shapes.Remember) -> shapes.Stored:
    """Store something that was said or seen, so that it can be recalled in later conversations."""
    place: dict[str, Any] = {"context": context or "", "thread": given.thread}
    # Over stdio this machine's zone is the user's. Later recalls read "yesterday" in the zone of the latest memory.
    at = given.at or datetime.now().astimezone()
    said = json.dumps([given.content, given.speaker, given.at])
    identity: dict[str, Any] = {"source_id": hashlib.sha256(said.encode()).hexdigest(), "source_scope": _SOURCE}
    earlier = await mind.find(**identity, **place)
    if earlier and earlier.content != given.content:
        # It has been edited since, and that must not be undone.
        earlier, identity = None, {}
    fields = given.model_dump(include={"speaker", "tags"})
    fields |= {"at": None if earlier else at, "source_type": _SOURCE}
    memory = await mind.remember(given.content, **fields, **identity, **place)
    if given.key:
        fact: dict[str, Any] = {"key": given.key, "at": at, "tags": given.tags, "source_type": _SOURCE}
        memory = await mind.conclude("FACT", given.content, sources=[memory.id], **fact)
    return shapes.Stored.model_validate(memory, from_attributes=True)


async def update(mind: AsyncMind, context: str | None, given: shapes.Update) -> shapes.Shown:
    """Correct the text or the tags of a memory that you stored. Its old text is kept as history."""
    changes = given.model_dump(exclude={"id"}, exclude_none=True)
    if not changes:
        raise InvalidInputError("there is nothing to change: give content or tags")
    graph = await mind.why(given.id, context=context)
    # An edit of the owner's or the user's words would go on passing for theirs.
    if next(node for node in graph.nodes if node.id == graph.root).source_type != _SOURCE:
        raise InvalidInputError("only what was stored through these tools can be edited: remember the correction")
    return shapes.Shown.of(await mind.update(given.id, **changes))


async def list_memories(mind: AsyncMind, context: str | None, given: shapes.ListMemories) -> shapes.Listed:
    """List what is stored in the context, newest first, a page at a time. It includes what has been superseded."""
    page = await mind.list_memories(**given.model_dump(exclude={"context"}), context=context or "", newest_first=True)
    return shapes.Listed(memories=[shapes.Shown.of(memory) for memory in page], next=page.next)


async def recall(mind: AsyncMind, context: str | None, given: shapes.Recall) -> shapes.Recalled:
    """Find the memories that best answer a question, by words and meaning. The last ones may be unrelated."""
    hits = await mind.recall(**given.model_dump(exclude={"context"}), context=context or "")
    return shapes.Recalled(memories=[shapes.Shown.of(hit) for hit in hits])


async def brief(mind: AsyncMind, context: str | None, given: shapes.Brief) -> shapes.Briefed:
    """Get what to know before you answer: the user's constraints, facts and open tasks, and what a query recalls."""
    result = await mind.brief(given.query, context=context or "", tokens=given.tokens)
    return shapes.Briefed(text=result.text)


async def conclude(mind: AsyncMind, context: str | None, given: shapes.Conclude) -> shapes.Stored:
    """Store a conclusion drawn from memories. Recall then prefers it to its sources."""
    fields = given.model_dump(exclude={"context"})
    memory = await mind.conclude(**fields, context=context, skip_erased=True, source_type=_SOURCE)
    if memory.outcome == "erased":
        raise InvalidInputError(
            "a conclusion from these sources was forgotten, so nothing is drawn from them again. "
            "Remember anew what is true, and conclude from that"
        )
    return shapes.Stored.model_validate(memory, from_attributes=True)


async def why(mind: AsyncMind, context: str | None, given: shapes.Why) -> shapes.Grounds:
    """Show a memory in full, what it rests on, down to the observations, and what supersedes or contradicts it."""
    graph = await mind.why(given.id, context=context)
    # The root and what supersedes or contradicts it sort first, so that the limit never cuts them.
    nodes = sorted(graph.nodes, key=lambda node: node.id in graph.reached)
    shown = {node.id: shapes.Shown.of(node) for node in nodes[:_MOST_GROUNDS]}
    shown[graph.root] = shapes.Shown.of(nodes[0], _MOST_CHARACTERS_OF_ONE)
    edges = (edge for edge in graph.edges if edge.from_id in shown and edge.to_id in shown)
    links = [shapes.Link.model_validate(edge, from_attributes=True) for edge in edges]
    return shapes.Grounds(memories=list(shown.values()), links=links, left_out=len(graph.nodes) - len(shown))


async def goals(mind: AsyncMind, context: str | None, given: shapes.Goals) -> shapes.GoalList:
    """List the goals that the owner has set, heaviest first. The active ones steer recall."""
    found = await mind.goals(context or "", status=given.status)
    return shapes.GoalList(goals=[shapes.ShownGoal.model_validate(goal, from_attributes=True) for goal in found])


async def forget(mind: AsyncMind, context: str | None, given: shapes.Forget) -> shapes.Erased:
    """Erase one memory, and all that was derived from it. This cannot be undone.

    Nothing more can be concluded from the sources of a forgotten conclusion.
    To correct one, conclude with its key and a later `at` instead.
    """
    # This finds no goal, nor what lies below a launch's context, though `forget` would.
    await mind.why(given.id, context=context)
    receipt = await mind.forget(given.id, dry_run=given.dry_run, sources=given.sources)
    return shapes.Erased.model_validate(receipt, from_attributes=True)


@dataclass(frozen=True)
class McpTool:
    run: Callable[[AsyncMind, str | None, Any], Awaitable[BaseModel]]
    annotations: ToolAnnotations
    # Whether a call may name its context, where the launch has fixed none.
    takes_context: bool
    searches: bool = False


def _hints(title: str, *, writes: bool, destroys: bool = False) -> ToolAnnotations:
    return ToolAnnotations(
        title=title,
        read_only_hint=not writes,
        destructive_hint=destroys,
        idempotent_hint=True,
        open_world_hint=False,
    )


TOOLS = {
    tool.run.__name__: tool
    for tool in (
        McpTool(remember, _hints("Remember", writes=True), takes_context=True),
        McpTool(recall, _hints("Recall", writes=False), takes_context=True, searches=True),
        McpTool(brief, _hints("Brief", writes=False), takes_context=True),
        McpTool(list_memories, _hints("List memories", writes=False), takes_context=True, searches=True),
        McpTool(update, _hints("Correct a memory", writes=True), takes_context=False),
        McpTool(conclude, _hints("Conclude", writes=True), takes_context=True),
        McpTool(why, _hints("Show the sources", writes=False), takes_context=False),
        McpTool(goals, _hints("List the goals", writes=False), takes_context=True),
        McpTool(forget, _hints("Forget", writes=True, destroys=True), takes_context=False),
    )
}
