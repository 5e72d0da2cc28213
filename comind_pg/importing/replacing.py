"""Remove a memory that a new reading of its file has replaced, and keep what was concluded from it."""

from comind_pg import Memory, Mind
from comind_pg.importing.items import Item
from comind_pg.results import Provenance

_COPIED = {
    *("key", "at", "title", "confidence", "importance", "tags", "metadata", "attribution"),
    *("modality", "doubt", "half_life_days", "source_type", "scratch"),
}


def remove_replaced(mind: Mind, address: Item, successor: Memory) -> bool:
    """Let a memory expire. Unlike an erasure, that takes no reply that used it, and bars nothing."""
    memory = mind.find(**address)
    if memory is None:
        return False
    impact = mind.impact(memory.id)
    conclusions = [node for node in impact.nodes if node.id != memory.id and node.status != "retracted"]
    # Left in a context that has been divided, what was drawn from one user's row would be seen by all of them.
    moving = [node for node in conclusions if node.context == memory.context and _is_below(successor, memory)]
    _copy(mind, moving, impact, successor)
    for old in (*moving, memory):
        mind.update(old.id, expires_at=old.recorded_at)
    for conclusion in conclusions:
        # It would expire with its only source.
        if conclusion.sources == [memory.id] and conclusion not in moving:
            mind.update(conclusion.id, expires_at=conclusion.expires_at)
    return True


def _is_below(one: Memory, other: Memory) -> bool:
    return one.context != other.context and one.context.startswith(f"{other.context}/".lstrip("/"))


def _copy(mind: Mind, conclusions: list[Memory], impact: Provenance, successor: Memory) -> None:
    """Conclude each again in the successor's context. Summaries are left to their job."""
    copies = {impact.root: successor}
    # Ids sort by the time of writing, so sources come first.
    for old in sorted(conclusions, key=lambda conclusion: conclusion.id):
        sources = [
            {"id": source.id, "quote": edge.quote if edge.quote and edge.quote in source.content else None}
            for edge in impact.edges
            if edge.from_id == old.id and edge.relation == "derived_from" and (source := copies.get(edge.to_id))
        ]
        if old.type == "SUMMARY" or not sources:
            continue
        # It has expired already if another of its sources has moved.
        expires_at = None if old.expires_at == old.recorded_at else old.expires_at
        fields = {name: getattr(old, name) for name in _COPIED}
        copies[old.id] = mind.conclude(old.type, old.content, sources=sources, expires_at=expires_at, **fields)
        if old.status == "closed":
            mind.close(copies[old.id].id)
