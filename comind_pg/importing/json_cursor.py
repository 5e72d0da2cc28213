"""Step through JSON text of any length, knowing the line.

The standard decoder parses each value, and not ijson, which gives no line numbers and stops at things that files
hold and this reads: a raw tab or line break in a string, a trailing comma, or one row's NaN.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from comind_pg.importing.records import MAX_RECORD_CHARS, TOO_DEEP, TOO_LARGE, FileError, shown

_CHUNK_CHARS = 64 * 1024
# A number, a keyword or an escape this close to the window's end may be cut short.
_TOKEN_CHARS = 64
_NOT_SPACE = re.compile(r"[^\s\ufeff]")
# Not strict, so that a raw tab or NUL in a string is taken as it is.
_DECODER = json.JSONDecoder(strict=False)


class JsonCursor:
    def __init__(self, stream: TextIO, line: int = 1) -> None:
        self.line = line
        self.offset = 0
        self._stream = stream
        self._window = ""
        self._position = 0

    def peek(self) -> str:
        """Move to the next character that is not white space and return it, or "" at the end."""
        while not (match := _NOT_SPACE.search(self._window, self._position)):
            self._advance(len(self._window))
            if not self._widen():
                return ""
        self._advance(match.start())
        return match[0]

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._window, self._position)
            except json.JSONDecodeError as error:
                cut_short = error.msg.startswith("Unterminated") or self._is_near_end(error.pos)
                if cut_short and self._widen():
                    continue
                self._advance(error.pos)
                raise self._invalid(re.sub(r"( starting)? at$", "", error.msg).lower()) from None
            except RecursionError:
                raise FileError(self.line, TOO_DEEP) from None
            except ValueError:
                raise self._invalid("a number has too many digits") from None
            if not (self._is_near_end(end) and self._widen()):
                self._advance(end)
                return value

    def elements(self) -> Iterator[None]:
        """Stop before each element of the array here. The caller reads it."""
        return self._entries("[", "]")

    def keys(self) -> Iterator[str]:
        """Stop before each value of the object here, and give its key. The caller reads the value."""
        for _ in self._entries("{", "}"):
            if self.peek() != '"':
                raise self._unexpected("a name in double quotes")
            key = self.value()
            self._take(":")
            yield key

    def _entries(self, opener: str, closer: str) -> Iterator[None]:
        self._take(opener)
        while self.peek() != closer:
            yield
            if self.peek() != closer:
                self._take(",", f"',' or {closer!r}")
        self._take(closer)

    def _take(self, character: str, expected: str | None = None) -> None:
        if self.peek() != character:
            raise self._unexpected(expected or repr(character))
        self._advance(self._position + 1)

    def _advance(self, position: int) -> None:
        self.line += self._window.count("\n", self._position, position)
        self.offset += position - self._position
        self._position = position

    def _is_near_end(self, position: int) -> bool:
        return position > len(self._window) - _TOKEN_CHARS

    def _widen(self) -> bool:
        unread = len(self._window) - self._position
        if unread > MAX_RECORD_CHARS:
            raise FileError(self.line, TOO_LARGE)
        # Doubling keeps the repeated attempts on one large value linear in its size.
        more = self._stream.read(max(_CHUNK_CHARS, min(unread, MAX_RECORD_CHARS - unread)))
        if more:
            self._window = self._window[self._position :] + more
            self._position = 0
        return bool(more)

    def _unexpected(self, expected: str) -> FileError:
        if found := self.peek():
            return self._invalid(f"expected {expected}, but found {shown(found)}")
        return self._invalid(f"expected {expected}, but it ends here")

    def _invalid(self, reason: str) -> FileError:
        return FileError(self.line, f"invalid JSON: {reason}")
