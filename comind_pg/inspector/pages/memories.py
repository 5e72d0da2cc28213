"""The list of memories, and one memory."""

from typing import get_args

from comind_pg import Mind
from comind_pg.inspector import charts
from comind_pg.inspector.graph import drawing
from comind_pg.inspector.pages.common import ROWS, Given, Values, suggested_contexts
from comind_pg.results import Provenance
from comind_pg.types.memory import MemoryType, Tier

_STATUSES = ("active", "closed", "superseded", "retracted")


def memories(mind: Mind, given: Given) -> Values:
    filters: Values = {
        "context": given.get("context", ""),
        "descendants": True,
        "words": given.get("q"),
        "entity": given.get("entity"),
        "types": [given["type"]] if "type" in given else None,
        "tier": given.get("tier"),
        "status": given.get("status"),
    }
    return {
        "page": mind.list_memories(**filters, after=given.get("after"), newest_first=True, limit=ROWS),
        "found": mind.count_memories(**filters),
        "is_filtered": any(name in given for name in ("context", "q", "entity", "type", "tier", "status")),
        "types": get_args(MemoryType),
        # Ephemeral memories are seen only from their scratch scope.
        "tiers": [tier for tier in get_args(Tier) if tier != "ephemeral"],
        "statuses": _STATUSES,
        "contexts": suggested_contexts(mind),
    }


def memory(mind: Mind, given: Given) -> Values:
    grounds, impact = mind.why(given["id"]), mind.impact(given["id"])
    shown = grounds.nodes[0]
    usage = mind.usage_of(shown.id)
    return {
        "memory": shown,
        "graph": drawing(grounds, impact, is_whole="whole" in given),
        "timeline": mind.key_history(shown.key, context=shown.context)[::-1] if shown.key else [],
        "versions": mind.history(shown.id)[-2::-1],
        "usage": usage,
        "fading": charts.fading(mind, shown) if usage.last_used_at else None,
        "supersessions": _pairs(grounds, "supersedes"),
        "merges": _pairs(grounds, "merged_into"),
    }


def _pairs(grounds: Provenance, relation: str) -> list[Values]:
    """The memories at the two ends of each such edge that the root has."""
    nodes = {node.id: node for node in grounds.nodes}
    return [
        {"from": nodes[edge.from_id], "to": nodes[edge.to_id]} for edge in grounds.edges if edge.relation == relation
    ]
