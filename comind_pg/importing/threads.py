"""Keep apart conversations that have the same name, such as the #general of two servers."""

from dataclasses import replace

from comind_pg import Mind
from comind_pg.importing.rows import Row


class Threads:
    """The first conversation to be imported keeps the name. The others get their id after it."""

    def __init__(self, mind: Mind, context: str) -> None:
        self._mind = mind
        self._context = context.strip("/")
        self._owners: dict[str, str] = {}
        self._unrecorded: list[str] = []

    def place(self, row: Row) -> Row:
        thread = row.item.get("thread")
        if row.conversation_id is None or thread is None:
            return row
        name = f"thread {row.item['context']} {thread}"
        if name not in self._owners:
            records = self._mind.import_records([name], context=self._context)
            self._owners[name] = records[0]["owner"] if records else row.conversation_id
            if not records:
                self._unrecorded.append(name)
        if self._owners[name] == row.conversation_id:
            return row
        return replace(row, item=row.item | {"thread": f"{thread}-{row.conversation_id}"})

    def record(self) -> None:
        """The memories cannot say who has a name, since they may be erased."""
        for name in self._unrecorded:
            self._mind.add_import_record([name], {"owner": self._owners[name]}, context=self._context)
