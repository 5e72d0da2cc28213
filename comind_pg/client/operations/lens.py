"""The lens: a context's identity and its goals."""

from typing import Any

from comind_pg.client.driver import operation
from comind_pg.client.operations.embedding import ReembeddingOperations
from comind_pg.effects import Plan
from comind_pg.errors import InvalidInputError
from comind_pg.store.calls import Jsonb
from comind_pg.types.lens import Goal, Identity
from comind_pg.types.memory import Memory
from comind_pg.types.values import Id, Name, Number, Text, Texts


class SteeringOperations(ReembeddingOperations):
    @operation
    def set_identity(
        self,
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
        changes = Jsonb({name: value for name, value in locals().items() if name not in ("self", "context")})
        language = self._services.settings.language
        identity = yield from self._write_one(
            Identity, "set_identity", context=context, changes=changes, language=language
        )
        yield from self._embed_cues()
        return identity

    @operation
    def identity(self, context: Name = "") -> Plan[Identity]:
        """A context's identity with what it inherits: lists add up, and the nearest intent and description hold."""
        return (yield from self._one(Identity, "identity", context=context))

    @operation
    def identity_history(self, context: Name = "") -> Plan[list[Identity]]:
        """Every version of a context's own identity, oldest first."""
        return (yield from self._all(Identity, "identity_history", context=context))

    @operation
    def add_goal(
        self,
        text: Text,
        *,
        context: Name = "",
        weight: Number | None = None,
        parent: Id | None = None,
        status: Text | None = None,
    ) -> Plan[Goal]:
        """Add a goal, which steers recall in its context and those below. The weight is 0.8 unless given."""
        fields = {"text": text, "context": context, "weight": weight, "parent": parent, "status": status}
        goal = yield from self._write_one(Goal, "add_goal", language=self._services.settings.language, **fields)
        yield from self._embed_cues()
        return goal

    @operation
    def update_goal(
        self,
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
        goal = yield from self._write_one(Goal, "update_goal", id=id, changes=Jsonb(changes))
        if text is not None:
            yield from self._embed_cues()
        return goal

    @operation
    def goals(self, context: Name = "", *, status: Text | None = None) -> Plan[list[Goal]]:
        """The goals of a context and its ancestors, heaviest first."""
        return (yield from self._all(Goal, "goals", context=context, status=status))

    @operation
    def link_goal(
        self, id: Id, goal: Id, *, strength: Number | None = None, rationale: Text | None = None
    ) -> Plan[Memory]:
        """Say that a memory serves a goal, whatever its words."""
        return (
            yield from self._write_one(Memory, "link_goal", id=id, goal=goal, strength=strength, rationale=rationale)
        )
