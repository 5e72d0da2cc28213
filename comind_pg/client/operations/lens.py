"""The lens: a context's identity and its goals."""

from typing import Any

from comind_pg.client.operations.embedding import embed_cues
from comind_pg.client.session import Session
from comind_pg.effects import Plan
from comind_pg.errors import InvalidInputError
from comind_pg.store.calls import Jsonb
from comind_pg.types.lens import Goal, Identity
from comind_pg.types.memory import Memory
from comind_pg.types.values import Id, Name, Number, Text, Texts


def set_identity(
    session: Session,
    *,
    context: Name = "",
    intent: Text | None = None,
    description: Text | None = None,
    values: Texts | None = None,
    directives: Texts | None = None,
    watch_words: Texts | None = None,
    constraints: Texts | None = None,
    assumptions: Texts | None = None,
) -> Plan[Identity]:
    """Replace the given fields of a context's own identity, as a new version. "" or [] clears a field."""
    changes = Jsonb(
        {
            "intent": intent,
            "description": description,
            "values": values,
            "directives": directives,
            "watch_words": watch_words,
            "constraints": constraints,
            "assumptions": assumptions,
        }
    )
    language = session.services.settings.language
    identity = yield from session.write_one(
        Identity, "set_identity", context=context, changes=changes, language=language
    )
    yield from embed_cues(session)
    return identity


def identity(session: Session, context: Name = "") -> Plan[Identity]:
    """A context's identity with what it inherits: lists add up, and the nearest intent and description hold."""
    return (yield from session.one(Identity, "identity", context=context))


def identity_history(session: Session, context: Name = "") -> Plan[list[Identity]]:
    """Every version of a context's own identity, oldest first."""
    return (yield from session.all(Identity, "identity_history", context=context))


def add_goal(
    session: Session,
    text: Text,
    *,
    context: Name = "",
    weight: Number | None = None,
    parent: Id | None = None,
    status: Text | None = None,
) -> Plan[Goal]:
    """Add a goal, which steers recall in its context and those below. The weight is 0.8 unless given."""
    fields = {"text": text, "context": context, "weight": weight, "parent": parent, "status": status}
    goal = yield from session.write_one(Goal, "add_goal", language=session.services.settings.language, **fields)
    yield from embed_cues(session)
    return goal


def update_goal(
    session: Session,
    id: Id,
    *,
    text: Text | None = None,
    weight: Number | None = None,
    status: Text | None = None,
    parent: Id | None = None,
    detach: bool = False,
) -> Plan[Goal]:
    """Change a goal. Its status is active, paused, completed or archived. `detach` takes it from its parent."""
    fields = {"text": text, "weight": weight, "status": status, "parent": parent}
    changes: dict[str, Any] = {name: value for name, value in fields.items() if value is not None}
    if detach:
        if parent is not None:
            raise InvalidInputError("update_goal: give a parent or detach, and not both")
        changes["parent"] = None
    goal = yield from session.write_one(Goal, "update_goal", id=id, changes=Jsonb(changes))
    if text is not None:
        yield from embed_cues(session)
    return goal


def goals(session: Session, context: Name = "", *, status: Text | None = None) -> Plan[list[Goal]]:
    """The goals of a context and its ancestors, heaviest first."""
    return (yield from session.all(Goal, "goals", context=context, status=status))


def link_goal(
    session: Session, id: Id, goal: Id, *, strength: Number | None = None, rationale: Text | None = None
) -> Plan[Memory]:
    """Say that a memory serves a goal, whatever its words."""
    return (yield from session.write_one(Memory, "link_goal", id=id, goal=goal, strength=strength, rationale=rationale))
