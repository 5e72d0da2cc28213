"""The list of turns, and one turn."""

from comind_pg import Mind
from comind_pg.inspector.pages.common import ROWS, Given, Values, end_of_day, next_cursor, suggested_contexts

_STATUSES = ("running", "paused", "completed", "partial", "blocked", "failed")


def turns(mind: Mind, given: Given) -> Values:
    found = mind.traces(
        context=given.get("context"),
        descendants=True,
        thread=given.get("thread"),
        status=given.get("status"),
        words=given.get("q"),
        since=given.get("since"),
        until=end_of_day(given.get("until")),
        before=given.get("before"),
        limit=ROWS + 1,
    )
    return {
        "turns": found[:ROWS],
        "older": next_cursor(found),
        "is_filtered": any(name in given for name in ("context", "thread", "status", "q", "since", "until")),
        "statuses": _STATUSES,
        "contexts": suggested_contexts(mind),
    }


def turn(mind: Mind, given: Given) -> Values:
    trace = mind.trace(given["id"])
    return {"trace": trace, "cited": {use.id for use in trace.reinforcements if use.is_cited}}
