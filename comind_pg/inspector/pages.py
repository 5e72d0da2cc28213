"""What each page shows. A page's template has its function's name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, get_args

from comind_pg import Hit, InvalidInputError, Mind
from comind_pg.inspector import charts
from comind_pg.inspector.graph import drawing
from comind_pg.types.memory import MemoryType, Tier

Given = Mapping[str, str]
Values = dict[str, Any]
Page = Callable[[Mind, Given], Values]

_ROWS = 25
_MOST_SUGGESTIONS = 500
_DAYS = 30
# Checking the chain reads all of it, so a large tenant's is checked on request.
_MOST_VERIFIED_UNASKED = 5000


def memories(mind: Mind, given: Given) -> Values:
    page = mind.list_memories(
        context=given.get("context", ""),
        descendants=True,
        types=[given["type"]] if given.get("type") else None,
        tier=given.get("tier") or None,
        after=given.get("after") or None,
        newest_first=True,
        limit=_ROWS,
    )
    # Ephemeral memories are seen only from their scratch scope.
    tiers = [tier for tier in get_args(Tier) if tier != "ephemeral"]
    choices = {"types": get_args(MemoryType), "tiers": tiers, "contexts": mind.contexts()[:_MOST_SUGGESTIONS]}
    return {"page": page, "total": mind.status().memories, **choices}


def memory(mind: Mind, given: Given) -> Values:
    grounds, impact = mind.why(given["id"]), mind.impact(given["id"])
    shown = grounds.nodes[0]
    return {
        "memory": shown,
        "graph": drawing(grounds, impact, is_whole="whole" in given),
        "timeline": mind.key_history(shown.key, context=shown.context)[-_ROWS:] if shown.key else [],
        "versions": mind.history(shown.id)[-_ROWS - 1 : -1],
        "usage": (usage := mind.usage_of(shown.id)),
        "fading": charts.fading(mind, shown) if usage.last_used_at else None,
    }


def turns(mind: Mind, given: Given) -> Values:
    found = mind.traces(before=given.get("before") or None, limit=_ROWS + 1)
    return {"turns": found[:_ROWS], "older": found[_ROWS - 1].id if len(found) > _ROWS else None}


def turn(mind: Mind, given: Given) -> Values:
    trace = mind.trace(given["id"])
    return {"trace": trace, "cited": {use.id for use in trace.reinforcements if use.is_cited}}


@dataclass(frozen=True)
class Side:
    name: str
    profile: str
    as_of: str
    hits: list[Hit]

    def rank_of(self, id: str) -> int | None:
        return next((rank for rank, hit in enumerate(self.hits, 1) if hit.id == id), None)


def playground(mind: Mind, given: Given) -> Values:
    query = given.get("query", "").strip()
    sides = []
    problem = None
    scope: Values = {"context": given.get("context", ""), "descendants": "own" not in given}
    for name, usual in (("left", "default"), ("right", "vector_only")):
        profile = given.get(f"{name}_profile") or usual
        day = given.get(f"{name}_date", "")
        hits: list[Hit] = []
        try:
            if query and not problem:
                hits = mind.recall(query, profile=profile, as_of=_end_of(day), **scope)
        except InvalidInputError as error:
            problem = str(error)
        sides.append(Side(name=name, profile=profile, as_of=day, hits=hits))
    choices = {"profiles": mind.profiles(), "contexts": mind.contexts()[:_MOST_SUGGESTIONS]}
    return {"query": query, "sides": sides, "problem": problem, **choices}


def _end_of(day: str) -> str | None:
    return f"{day}T23:59:59.999999Z" if day else None


def health(mind: Mind, given: Given) -> Values:
    status, today = mind.status(), datetime.now(UTC).date()
    days = [today - timedelta(days=ago) for ago in reversed(range(_DAYS))]
    stats = mind.stats(since=days[0])
    audit = None
    entries = []
    if "verify" in given or status.memories <= _MOST_VERIFIED_UNASKED:
        audit = mind.verify_audit(seal=False)
        entries = mind.audit_log(after=max(audit.entries - 5, 0), limit=5)
    return {
        "status": status,
        "stats": stats,
        "days": _DAYS,
        "tiers": {tier: stats.tiers.get(tier, 0) for tier in get_args(Tier)},
        "decay": charts.decay(mind.profile()),
        "efficiency": charts.efficiency(mind.daily_stats(since=days[0]), days),
        "audit": audit,
        "entries": entries,
    }


PAGES: dict[str, Page] = {
    "/": memories,
    "/memories/{id}": memory,
    "/turns": turns,
    "/turns/{id}": turn,
    "/recall": playground,
    "/health": health,
}
