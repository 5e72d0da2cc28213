"""The lens: a context's identity and its goals."""

from typing import Any

from comind_pg.client.operations.embedding import embed_cues
from comind_pg.client.session import Session
from comind_pg.effects import Plan
from comind_pg.errors import InvalidInputError
from comind_pg.store.calls import Jsonb
from comind_pg.types.lens import Goal, Identity
from comind_pg.types.memory import Memory
from comind_pg.types.values import Id, Label, Name, Number, Text, Texts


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
    worth_keeping: Text | None = None,
) -> Plan[Identity]:
    """Replace the given fields of a context's own identity, as a new version.

    A field that is None stays as it is, and "" or [] clears it. A list has up to 64 texts of 2,000 bytes each.

    Args:
        context: The context whose identity changes. Those below it inherit the identity.
        intent: What the agent is for. It steers recall, with a pull of 0.5.
        description: Who the agent is. It is for the prompt, and does not steer recall.
        values: What the agent cares about. Each steers recall, with a pull of 0.7.
        directives: Standing instructions. Each steers recall, with a pull of 0.9.
        watch_words: Words to look out for. Each steers recall, with a pull of 0.6.
        constraints: Limits that the agent must keep to. They are for the prompt, and do not steer recall.
        assumptions: What the agent may take as given. They are for the prompt, and do not steer recall.
        worth_keeping: What to extract from messages, and what to leave, in your own words. The model is told it.
    """
    changes = Jsonb(
        {
            "intent": intent,
            "description": description,
            "values": values,
            "directives": directives,
            "watch_words": watch_words,
            "constraints": constraints,
            "assumptions": assumptions,
            "worth_keeping": worth_keeping,
        }
    )
    language = session.services.settings.language
    identity = yield from session.write_one(
        Identity, "set_identity", context=context, changes=changes, language=language
    )
    yield from embed_cues(session)
    return identity


def identity(session: Session, context: Name = "") -> Plan[Identity]:
    """Read a context's identity, together with what it inherits.

    Lists add up from the root, and the nearest intent and description hold.

    Args:
        context: The context to read. The default is the root.
    """
    return (yield from session.one(Identity, "identity", context=context))


def identity_history(session: Session, context: Name = "") -> Plan[list[Identity]]:
    """List every version of a context's own identity, oldest first.

    Args:
        context: The context to read. The default is the root.
    """
    return (yield from session.all(Identity, "identity_history", context=context))


def add_goal(
    session: Session,
    text: Text,
    *,
    context: Name = "",
    weight: Number | None = None,
    parent: Id | None = None,
    status: Text | None = None,
    idempotency_key: Label | None = None,
) -> Plan[Goal]:
    """Add a goal, which steers recall in its context and those below.

    Args:
        text: What to work towards, in up to 2,000 bytes.
        context: Where the goal lives. The default is the root.
        weight: How strongly it steers, from 0 to 1. The default is 0.8.
        parent: The goal that it is part of, in the same context or an ancestor. A goal steers only while it and all its
            parents are active.
        status: "active", "paused", "completed" or "archived". The default is "active".
        idempotency_key: Your own id for this call. For at least 24 hours, a retry with the same key stores nothing, and
            returns what the first call stored.
    """
    fields = {"text": text, "context": context, "weight": weight, "parent": parent, "status": status}
    language = session.services.settings.language
    goal = yield from session.write_one(Goal, "add_goal", language=language, idempotency_key=idempotency_key, **fields)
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
    """Change a goal. A field that is None stays as it is.

    Args:
        id: The goal to change.
        text: Its new text, of up to 2,000 bytes.
        weight: Its new weight, from 0 to 1.
        status: "active", "paused", "completed" or "archived".
        parent: Its new parent, in the same context or an ancestor.
        detach: Take the goal from its parent. This cannot go together with `parent`.

    Raises:
        NotFoundError: The goal or its new parent does not exist.
    """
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
    """List the goals of a context and its ancestors, heaviest first.

    Args:
        context: The context to read. The default is the root.
        status: Keep only this status: "active", "paused", "completed" or "archived".
    """
    return (yield from session.all(Goal, "goals", context=context, status=status))


def link_goal(
    session: Session, id: Id, goal: Id, *, strength: Number | None = None, rationale: Text | None = None
) -> Plan[Memory]:
    """Say that a memory serves a goal, whatever its words.

    Args:
        id: The memory.
        goal: The goal, which must be in the memory's context or an ancestor.
        strength: How well the memory serves it, from 0 to 1. A new link has 1 by default.
        rationale: Why it serves the goal, in up to 4,096 bytes.
    """
    return (yield from session.write_one(Memory, "link_goal", id=id, goal=goal, strength=strength, rationale=rationale))
