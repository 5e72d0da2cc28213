"""Give each item its context, thread and id, so that importing again adds nothing and loses nothing."""

from dataclasses import dataclass

from comind_pg.importing.items import Item, merge_metadata
from comind_pg.importing.ledger import Ledger, digest
from comind_pg.importing.records import RowError, shown


@dataclass(frozen=True)
class Identities:
    ledger: Ledger
    scope: str
    context: str
    thread: str | None

    def thread_for(self, number: int, opening: list[Item]) -> str:
        """A thread for a conversation that names none, from its first messages. Call it once for each."""
        if self.thread is not None:
            return self.thread if number == 1 else f"{self.thread}-{number}"
        # Like a row, a conversation with no time is known only within its source.
        is_timed = any("at" in message for message in opening)
        key = digest([_fingerprint(message) for message in opening], None if is_timed else self.scope)
        return f"chat-{digest(key, self.ledger.count(key))[:16]}"

    def identify(self, own: Item, inherited: Item, line: int) -> Item | None:
        """The whole item, or None where it repeats an earlier row with the same id."""
        item = {"attribution": "imported", **inherited, **own}
        if "metadata" in inherited:
            item["metadata"] = merge_metadata(own.get("metadata", {}), inherited["metadata"])
        item["context"] = "/".join(filter(None, [self.context.strip("/"), item.get("context", "").strip("/")]))
        if self.thread is not None:
            item.setdefault("thread", self.thread)
        if "source_id" in own or "at" not in own:
            item.setdefault("source_scope", self.scope)
        place = [item["context"], item.get("thread"), item.get("source_scope")]

        if "source_id" not in own:
            # Only its own fields count: a new title on a conversation does not make its messages new.
            key = _fingerprint(own)
            return {**item, "source_id": f"{key}-{self.ledger.count(digest(place, key))}"}

        fields = digest(item)
        earlier = self.ledger.claim(digest(place, item["source_id"]), line, fields)
        if earlier is None:
            return item
        earlier_line, earlier_fields = earlier
        if earlier_fields != fields:
            raise RowError(f"the id {shown(item['source_id'])} is also on line {earlier_line}, with other fields")
        return None


def _fingerprint(item: Item) -> str:
    """The same however the file was saved, so an editor's white space makes no second memory."""
    return digest({**item, "content": " ".join(item["content"].split()), "context": None, "thread": None})
