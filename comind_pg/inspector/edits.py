"""What `--edit` adds: two forms, and the actions that buttons post to. An action gives the address to go to next."""

import hashlib
from collections.abc import Callable
from urllib.parse import urlencode

from comind_pg import InvalidInputError, Mind
from comind_pg.inspector.pages.common import Given, Page, Values
from comind_pg.results import Receipt

Action = Callable[[Mind, Given], str]

_PREVIEW_ROWS = 100


def correction(mind: Mind, given: Given) -> Values:
    return {"memory": mind.get(given["id"])}


def correct(mind: Mind, given: Given) -> str:
    memory = mind.get(given["id"])
    if str(memory.version) != given.get("version"):
        raise InvalidInputError("the memory has been edited since you opened the form. Go back, and reload it")
    # A browser sends each line break as two characters.
    mind.update(memory.id, given.get("content", "").replace("\r\n", "\n"))
    return f"/memories/{memory.id}?done=corrected"


def erasure(mind: Mind, given: Given) -> Values:
    receipt = mind.forget(**_scope(given), dry_run=True)
    going = receipt.erased + receipt.derived
    start = int(given["start"]) if given.get("start", "").isdecimal() else 0
    return {
        "named": mind.get(given["id"]) if "id" in given else None,
        "receipt": receipt,
        "seen": _digest(receipt),
        "count": len(going),
        "going": [mind.get(id) for id in going[start : start + _PREVIEW_ROWS]],
        "start": start,
        "rest": start + _PREVIEW_ROWS if start + _PREVIEW_ROWS < len(going) else None,
        "reasons": {why.id: why.reason for why in receipt.reasons if why.kind == "memory"},
        "redacted": [mind.get(id) for id in receipt.redacted],
        "staying": [mind.get(id) for id in receipt.sources + receipt.shared_sources],
    }


def erase(mind: Mind, given: Given) -> str:
    if _digest(mind.forget(**_scope(given), dry_run=True)) != given.get("seen"):
        scope = {name: given[name] for name in ("id", "context", "sources", "shown") if name in given}
        return f"/erase?{urlencode(scope | {'done': 'outdated'})}"
    context = mind.get(given["id"]).context if "id" in given else given["context"]
    receipt = mind.forget(**_scope(given))
    return f"/?{urlencode({'context': context, 'done': 'erased', 'receipt': receipt.id or ''})}"


def _scope(given: Given) -> Values:
    reach = "shown" if "shown" in given else "used"
    return {"ids": given.get("id"), "context": given.get("context"), "sources": "sources" in given, "reach": reach}


def _digest(receipt: Receipt) -> str:
    """Stands for the memories that a preview showed, so that no others are erased."""
    return hashlib.sha256(
        repr([sorted(receipt.erased + receipt.derived), sorted(receipt.redacted)]).encode()
    ).hexdigest()


def undo_supersession(mind: Mind, given: Given) -> str:
    return f"/memories/{mind.undo_supersession(given['id'])[0].id}?done=restored"


def undo_merge(mind: Mind, given: Given) -> str:
    return f"/memories/{mind.undo_merge(given['id'])[0].id}?done=restored"


def approve(mind: Mind, given: Given) -> str:
    return f"/turns/{mind.approve(given['id']).turn_id}?done=approved"


def reject(mind: Mind, given: Given) -> str:
    return f"/turns/{mind.reject(given['id'], reason=given.get('reason')).turn_id}?done=rejected"


FORMS: dict[str, Page] = {"/memories/{id}/correct": correction, "/erase": erasure}

ACTIONS: dict[str, Action] = {
    "/memories/{id}/correct": correct,
    "/erase": erase,
    "/memories/{id}/undo-supersession": undo_supersession,
    "/memories/{id}/undo-merge": undo_merge,
    "/calls/{id}/approve": approve,
    "/calls/{id}/reject": reject,
}
