"""Remove a memory that a new reading of its file has replaced, and keep what was concluded from it."""

from comind_pg import Memory, Mind
from comind_pg.results import Provenance

_COPIED = {
    *("key", "at", "title", "confidence", "importance", "tags", "metadata", "attribution"),
    *("modality", "doubt", "half_life_days", "source_type", "scratch", "expires_at"),
}


def remove_replaced(mind: Mind, memory: Memory, successor: Memory) -> list[str]:
    """Let a memory expire. Unlike an erasure, that takes no reply that used it, and bars nothing.

    If its row has moved to a user's own context, the other users must not see its conclusions either. This gives the
    ids of those that could not follow it.
    """
    impact = mind.impact(memory.id)
    conclusions = [node for node in impact.nodes if node.sources and node.status != "retracted"]
    exposed = [node for node in conclusions if node.context == memory.context] if _is_below(successor, memory) else []
    # A text that is now split differently may have been several users'.
    copies = _copies(mind, exposed, impact, successor) if successor.content == memory.content else {}
    going = {memory.id: memory} | {node.id: node for node in exposed if node.id in copies}
    for old in going.values():
        mind.update(old.id, expires_at=old.recorded_at)
    for conclusion in conclusions:
        # It would expire with its only source.
        if conclusion.id not in going and len(conclusion.sources) == 1 and conclusion.sources[0] in going:
            mind.update(conclusion.id, expires_at=conclusion.expires_at)
    # A summary goes with its sources.
    return [node.id for node in exposed if node.id not in going and node.type != "SUMMARY"]


def _is_below(one: Memory, other: Memory) -> bool:
    return one.context != other.context and one.context.startswith(f"{other.context}/".lstrip("/"))


def _copies(mind: Mind, conclusions: list[Memory], impact: Provenance, successor: Memory) -> dict[str, Memory]:
    """Conclude again from the successor what still holds, and rests on nothing else. The keys are the old ids."""
    copies = {impact.root: successor}
    quotes = {(edge.from_id, edge.to_id): edge.quote for edge in impact.edges if edge.relation == "derived_from"}
    # Ids sort by the time of writing, so sources come first.
    for old in sorted(conclusions, key=lambda conclusion: conclusion.id):
        if old.type == "SUMMARY" or old.status == "superseded" or old.stale or not copies.keys() >= {*old.sources}:
            continue
        sources = [{"id": copies[source].id, "quote": quotes[old.id, source]} for source in old.sources]
        fields = {name: getattr(old, name) for name in _COPIED}
        copies[old.id] = mind.conclude(old.type, old.content, sources=sources, **fields)
        if old.status == "closed":
            mind.close(copies[old.id].id)
    return copies
