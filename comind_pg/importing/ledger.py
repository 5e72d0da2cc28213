"""What an import has seen so far, kept on disk so that memory does not grow with the file."""

import hashlib
import json
import sqlite3
import unicodedata
from datetime import UTC, datetime


def _spelled(value: object) -> str:
    return str(value.astimezone(UTC) if isinstance(value, datetime) else value)


def digest(*values: object) -> str:
    """Stored ids are made of this: a change here makes every file import anew."""
    text = unicodedata.normalize("NFC", json.dumps(values, sort_keys=True, default=_spelled, ensure_ascii=False))
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]


class Ledger:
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

    def claim(self, identity: str, line: int, fields: str) -> tuple[int, str] | None:
        """Take an identity for a row. If an earlier row has it, return that row's line and fields."""
        if self._db.execute("INSERT OR IGNORE INTO claims VALUES (?, ?, ?)", (identity, line, fields)).rowcount:
            return None
        earlier = self._db.execute("SELECT line, fields FROM claims WHERE identity = ?", (identity,)).fetchone()
        return earlier[0], earlier[1]
