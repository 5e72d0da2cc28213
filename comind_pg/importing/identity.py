"""Give each item its context, thread and id, so that importing again adds nothing and loses nothing."""

import hashlib
import json
import sqlite3
import unicodedata
from dataclasses import dataclass
from datetime import UTC, datetime

from comind_pg.importing.items import Item, merge_metadata
from comind_pg.importing.records import RowError, shown


class SeenRows:
    """What an import has seen so far, kept on disk so that memory does not grow with the file."""

    def __init__(self) -> None:
        # With an empty name, SQLite makes a temporary file and deletes it on close.
        self._db = sqlite3.connect("")
        self._db.executescript(
            """
            PRAGMA journal_mode = OFF;
            CREATE TABLE occurrences (key TEXT PRIMARY KEY, count INTEGER) WITHOUT ROWID;
            CREATE TABLE claims (identity TEXT PRIMARY KEY, line INTEGER, fields TEXT) WITHOUT ROWID;
            """
        )

    def close(self) -> None:
        self._db.close()

    def count(self, key: str) -> int:
        """Count one more occurrence, and return its number."""
        self._db.execute(
            "INSERT INTO occurrences VALUES (?, 1) ON CONFLICT (key) DO UPDATE SET count = count + 1", (key,)
        )
        return int(self._db.execute("SELECT count FROM occurrences WHERE key = ?", (key,)).fetchone()[0])

    def has(self, key: str) -> bool:
        return self._db.execute("SELECT 1 FROM occurrences WHERE key = ?", (key,)).fetchone() is not None

    def claim(self, identity: str, line: int, fields: str) -> tuple[int, str] | None:
        """Take an identity for a row. If an earlier row has it, return that row's line and fields."""
        if self._db.execute("INSERT OR IGNORE INTO claims VALUES (?, ?, ?)", (identity, line, fields)).rowcount:
            return None
        earlier = self._db.execute("SELECT line, fields FROM claims WHERE identity = ?", (identity,)).fetchone()
        return earlier[0], earlier[1]


@dataclass(frozen=True)
class Identities:
    seen: SeenRows
    scope: str
    context: str
    thread: str | None

    def thread_for(self, number: int, opening: list[Item]) -> str:
        """A thread for a conversation that names none, from its first messages. Call it once for each."""
        if self.thread is not None:
            if number == 1:
                return self.thread
            return f"{self.thread}-{number}"
        # Like a row, a conversation with no time is known only within its source.
        is_timed = any("at" in message for message in opening)
        key = digest([_fingerprint(message) for message in opening], None if is_timed else self.scope)
        return f"chat-{digest(key, self.seen.count(key))[:16]}"

    def identify(self, own: Item, inherited: Item, line: int) -> Item | None:
        """The whole item, or None where it repeats an earlier row with the same id."""
        item = {**inherited, **own}
        if "metadata" in inherited:
            item["metadata"] = merge_metadata(own.get("metadata", {}), inherited["metadata"])
        item["context"] = "/".join(filter(None, [self.context.strip("/"), item.get("context", "").strip("/")]))
        if self.thread is not None:
            item.setdefault("thread", self.thread)
        if "source_id" in own or "at" not in own:
            item.setdefault("source_scope", self.scope)
        place = [item["context"], item.get("thread"), item.get("source_scope"), item.get("user")]

        if "source_id" not in own:
            # Only its own fields count: a new title on a conversation does not make its messages new.
            key = _fingerprint(own)
            return {**item, "source_id": f"{key}-{self.seen.count(digest(place, key))}"}

        fields = digest(item)
        earlier = self.seen.claim(digest(place, item["source_id"]), line=line, fields=fields)
        if earlier is None:
            return item
        earlier_line, earlier_fields = earlier
        if earlier_fields != fields:
            raise RowError(f"the id {shown(item['source_id'])} is also on line {earlier_line}, with other fields")
        return None


def _spelled(value: object) -> str:
    if isinstance(value, datetime):
        return str(value.astimezone(UTC))
    return str(value)


def digest(*values: object) -> str:
    """Stored ids are made of this: a change here makes every file import anew."""
    text = unicodedata.normalize("NFC", json.dumps(values, sort_keys=True, default=_spelled, ensure_ascii=False))
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]


def _fingerprint(item: Item) -> str:
    """The same however the file was saved, so an editor's white space makes no second memory."""
    fields = {name: value for name, value in item.items() if name != "user"}
    return digest({**fields, "content": " ".join(item["content"].split()), "context": None, "thread": None})
