"""Keep the rows of different end users apart."""

from dataclasses import replace

from comind_pg import Mind
from comind_pg.importing.rows import Row
from comind_pg.importing.values import context_part

_USERS = "users"
_MOST_CHILDREN_READ = 20


class Users:
    """Show it every row with `note`, and then ask it for each row's `place`.

    A context that is shared, or that several users' rows would reach, is divided: each user gets one beneath it.
    """

    def __init__(self, mind: Mind, context: str) -> None:
        self._mind = mind
        self._given_context = context.strip("/")
        self._first_user: dict[str, str] = {}
        self._divided: set[str] = set()
        self._contexts_by_file: dict[str, set[str]] = {}
        self.contexts: set[str] = set()
        """The users' own contexts that `place` has given."""

    def note(self, row: Row) -> None:
        if row.user is None:
            return
        context = row.item["context"]
        self._contexts_by_file.setdefault(row.file, set()).add(context)
        if context not in self._first_user and self._is_shared(context):
            self._divided.add(context)
        if self._first_user.setdefault(context, row.user) != row.user:
            self._divided.add(context)

    def divides(self, file: str) -> bool:
        return not self._divided.isdisjoint(self._contexts_by_file.get(file, ()))

    def place(self, row: Row) -> Row:
        context = row.item.get("context")
        if context not in self._divided or context not in self._contexts_by_file.get(row.file, ()):
            return row
        if row.user is None:
            return replace(
                row,
                problem="it names no user, though other rows do, so all of them would see it. "
                "If the rows are not private, pass --field user=",
            )
        own = f"{context or _USERS}/{context_part(row.user)}"
        self.contexts.add(own)
        return replace(row, item=row.item | {"context": own})

    def _is_shared(self, context: str) -> bool:
        if context.rpartition("/")[2] in ("", _USERS):
            return True
        return context == self._given_context and self._was_divided(context)

    def _was_divided(self, context: str) -> bool:
        """Whether an earlier import left a context beneath it that is named after an id in its rows' metadata."""
        children = [path for path in self._mind.contexts(context) if path.rpartition("/")[0] == context]
        return any(
            child == f"{context}/{context_part(str(value).strip())}"
            for child in children[:_MOST_CHILDREN_READ]
            for memory in self._mind.list_memories(context=child, limit=1)
            for value in memory.metadata.values()
            if memory.attribution == "imported"
        )
