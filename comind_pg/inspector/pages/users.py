"""The list of contexts, and all that is known in one of them."""

from dataclasses import dataclass
from typing import get_args

from comind_pg import Memory, Mind
from comind_pg.inspector.pages.common import ROWS, Given, Values, next_cursor
from comind_pg.types.memory import MemoryType

_CONTEXTS = 100
_SOURCES = 3
_STATED_TYPES = [name for name in get_args(MemoryType) if name not in ("OBSERVATION", "SUMMARY")]


@dataclass(frozen=True)
class Fact:
    memory: Memory
    # The newest few.
    sources: list[Memory]
    # The others that have had its key, newest first.
    history: list[Memory]


def users(mind: Mind, given: Given) -> Values:
    part = given.get("q", "").casefold()
    found = [context for context in mind.contexts() if part in context.casefold()]
    remaining = [context for context in found if context > given["after"]] if "after" in given else found
    return {
        "found": len(found),
        "contexts": remaining[:_CONTEXTS],
        "later": remaining[_CONTEXTS - 1] if len(remaining) > _CONTEXTS else None,
    }


def user(mind: Mind, given: Given) -> Values:
    context = given.get("context", "")
    in_force: Values = {"context": context, "descendants": True, "types": _STATED_TYPES, "status": "active"}
    page = mind.list_memories(**in_force, after=given.get("after"), newest_first=True, limit=ROWS)
    rejections = mind.rejections(context=context, before=given.get("before"), limit=ROWS + 1)
    return {
        "context": context,
        "total": mind.count_memories(context=context, descendants=True),
        "brief": mind.brief(given.get("query"), context=context),
        "facts": [_fact(mind, each) for each in page],
        "facts_in_all": mind.count_memories(**in_force),
        "older_facts": page.next,
        "entities": mind.entities(context=context, descendants=True),
        "rejections": rejections[:ROWS],
        "older_rejections": next_cursor(rejections),
    }


def _fact(mind: Mind, memory: Memory) -> Fact:
    with_key = mind.key_history(memory.key, context=memory.context) if memory.key else []
    return Fact(
        memory=memory,
        # Ids sort by the time of writing.
        sources=[mind.get(id) for id in sorted(memory.sources, reverse=True)[:_SOURCES]],
        history=[other for other in reversed(with_key) if other.id != memory.id],
    )
