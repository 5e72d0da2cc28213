"""Keep the rows of different end users apart."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from comind_pg import Mind
from comind_pg.errors import InvalidInputError
from comind_pg.importing.field_names import FieldNames
from comind_pg.importing.records import RowError, shown
from comind_pg.importing.rows import Row
from comind_pg.importing.values import as_name, context_part

_USERS = "users"
_MOST_CHILDREN_READ = 20
_PAGE_ROWS = 1000


def in_own_context(row: Row) -> Row:
    if row.user is None:
        return row
    return replace(row, item=row.item | {"context": f"{row.item['context'] or _USERS}/{context_part(row.user)}"})


class Users:
    """Show it every row with `note`, and then ask it for each row's `place`.

    A context that is shared, or that several users' rows would reach, is divided: each user gets one beneath it.
    """

    def __init__(self, mind: Mind, context: str, names: FieldNames) -> None:
        self._mind = mind
        self._names = names
        self._given_context = context.strip("/")
        self._users_by_context: dict[str, set[str]] = {}
        self._stored: dict[str, Counter[str]] = {}
        """How many rows each user has in a context from earlier runs, as far as the second user."""
        self._divided: set[str] = set()
        self._contexts_by_file: dict[str, set[str]] = {}
        self.contexts: set[str] = set()
        """The users' own contexts that `place` has given."""

    def note(self, row: Row) -> None:
        if row.user is None:
            return
        context = row.item["context"]
        self._contexts_by_file.setdefault(row.file, set()).add(context)
        if context not in self._users_by_context and self._is_shared(context):
            self._divided.add(context)
        users = self._users_by_context.setdefault(context, set())
        users.add(row.user)
        if len(users) > 1:
            self._divided.add(context)

    def require_private_contexts(self, rows: Iterable[Row]) -> None:
        """An earlier run may have taken a context for one user's own. Others may come only if those rows move out."""
        owned = {context: stored for context, stored in self._stored.items() if len(stored) == 1}
        moving = Counter(old["context"] for row in rows for old in row.replaces) if owned else Counter()
        for context, stored in owned.items():
            [(owner, count)] = stored.items()
            others = self._users_by_context[context] - {owner}
            if others and count > moving[context]:
                raise InvalidInputError(
                    f"The context {shown(context)} holds rows of the user {shown(owner)}, which {shown(min(others))} "
                    "would see. Import the files of both in one run, which gives each user a context. "
                    "If the rows are not private, pass --field user="
                )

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
        placed = in_own_context(row)
        self.contexts.add(placed.item["context"])
        return placed

    def _is_shared(self, context: str) -> bool:
        if context.rpartition("/")[2] in ("", _USERS):
            return True
        stored = self._stored[context] = Counter[str]()
        for user in self._stored_users(context) if context in self._existing_contexts else ():
            stored[user] += 1
            if len(stored) > 1:
                return True
        return context == self._given_context and self._was_divided(context)

    @cached_property
    def _existing_contexts(self) -> set[str]:
        return set(self._mind.contexts(self._given_context))

    def _stored_users(self, context: str) -> Iterator[str]:
        after = None
        while True:
            page = self._mind.list_memories(context=context, types=["OBSERVATION"], limit=_PAGE_ROWS, after=after)
            for memory in page:
                if memory.attribution == "imported" and (user := self._names.user_in(memory.metadata)) is not None:
                    with suppress(RowError):
                        yield as_name("user", user)
            if (after := page.next) is None:
                return

    def _was_divided(self, context: str) -> bool:
        """Whether an earlier import left a context beneath it that is named after an id in its rows' metadata."""
        children = [path for path in sorted(self._existing_contexts) if path.rpartition("/")[0] == context]
        return any(
            child == f"{context}/{context_part(str(value).strip())}"
            for child in children[:_MOST_CHILDREN_READ]
            for memory in self._mind.list_memories(context=child, limit=1)
            for value in memory.metadata.values()
            if memory.attribution == "imported"
        )
