"""What every reader yields, and the limits that they share."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TextIO

from comind_pg.errors import InvalidInputError
from comind_pg.importing.report import BadRow

# Room for the largest content, even when JSON spells each of its bytes as a six-character escape.
MAX_RECORD_CHARS = 32_000_000
MAX_NESTING = 64
TOO_LARGE = f"the record is longer than the limit of {MAX_RECORD_CHARS:,} characters"
TOO_DEEP = f"the record is nested deeper than the limit of {MAX_NESTING} levels"


@dataclass(frozen=True)
class Conversation:
    """What a thread's messages share, such as the object that holds a `messages` list."""

    number: int
    fields: dict[str, Any]
    opening: list["FileRecord"]
    """Its first message, and its first that is not a system prompt: they stay the same as it grows."""


@dataclass(frozen=True)
class FileRecord:
    """One row of a file, with the names and values that the file gives it."""

    line: int
    fields: dict[str, Any]
    conversation: Conversation | None = None
    conversation_id: str | None = None
    """Tells its conversation from others, where its thread is only a name."""


@dataclass(frozen=True)
class Skipped:
    """Something in the file that nobody said, such as a tool call or a notice that someone joined."""

    line: int


Record = FileRecord | Skipped | BadRow


class UnknownFormatError(InvalidInputError):
    """The file is in no format that can be imported. The message says what it seems to be."""


class RowError(Exception):
    """One row is bad. The rows after it can still be read."""


class FileError(InvalidInputError):
    """The file cannot be read past this line, so skipping a row would not help."""

    def __init__(self, line: int, reason: str) -> None:
        super().__init__(f"line {line}: {reason}")
        self.line = line
        self.reason = reason


def numbered_lines(stream: TextIO) -> Iterator[tuple[int, str]]:
    """Each line with its number, without ever holding more than one record's worth."""
    for number, line in enumerate(iter(lambda: stream.readline(MAX_RECORD_CHARS + 1), ""), 1):
        if len(line) > MAX_RECORD_CHARS:
            raise FileError(number, TOO_LARGE)
        yield number, line


def is_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return False
        level = []
        for container in containers:
            level.extend(container.values() if isinstance(container, dict) else container)
    return True


def shown(value: object) -> str:
    """A value for an error message: short, on one line, with control characters spelled out."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
