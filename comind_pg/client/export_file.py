"""A tenant's export file: a header, a line for each row, and a closing line. See docs/guides/backup.md."""

import hashlib
import json
import os
import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any

from comind_pg.errors import InvalidInputError
from comind_pg.types.transfer import EXPORT_FORMAT, Export

File = str | os.PathLike[str] | IO[bytes]

_VERSION = 1
_BATCH_BYTES = 250_000
_MOST_HEADER_BYTES = 65_536
# The most that PostgreSQL takes as one jsonb value.
_MOST_LINE_BYTES = 2**28
# Rows are not parsed here: Python would round a number that PostgreSQL keeps exact.
_ROW = re.compile(rb'\{"table":"(\w+)","row":(\{.*\})\}\n')


@contextmanager
def opened(file: File, *, for_writing: bool) -> Iterator[IO[bytes]]:
    is_path = isinstance(file, str | os.PathLike)
    try:
        if not isinstance(file, str | os.PathLike):
            yield _binary(file, "write" if for_writing else "readline")
        elif for_writing and (Path(file).is_file() or not Path(file).exists()):
            with _replacing(Path(file).resolve()) as draft:
                yield draft
        else:
            with Path(file).open("wb" if for_writing else "rb") as stream:
                yield stream
    except (OSError, EOFError) as error:
        name = file if is_path else "the file"
        cause = getattr(error, "strerror", None) or error
        raise InvalidInputError(f"{name} cannot be {'written' if for_writing else 'read'}: {cause}") from error


def _binary(file: IO[bytes], method: str) -> IO[bytes]:
    if not hasattr(file, method) or hasattr(file, "encoding") or getattr(file, "closed", False):
        raise InvalidInputError(f"file must be a path, or a file that is open in binary mode, not {file!r:.80}")
    return file


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    """An export that fails leaves the one before it. Only its owner can read the new file."""
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name[:50]}.", suffix=".partial")
    try:
        with os.fdopen(descriptor, "wb") as draft:
            yield draft
            draft.flush()
            os.fsync(descriptor)
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)


class Writer:
    def __init__(self, stream: IO[bytes], tenant: str, revision: str) -> None:
        self._stream = stream
        self._digest = hashlib.sha256()
        self._counts: Counter[str] = Counter()
        self._header = {"tenant": tenant, "revision": revision, "exported_at": datetime.now(UTC).isoformat()}

    def begin(self) -> None:
        self._write(json.dumps({"format": EXPORT_FORMAT, "version": _VERSION, **self._header}) + "\n")

    def add(self, table: str, rows: Sequence[str]) -> None:
        self._write("".join(f'{{"table":"{table}","row":{row}}}\n' for row in rows))
        self._counts.update(table for _ in rows)

    def end(self) -> Export:
        closing = {"rows": self._counts, "sha256": self._digest.hexdigest()}
        self._write(json.dumps(closing) + "\n")
        self._stream.flush()
        return Export.model_validate(self._header | closing)

    def _write(self, text: str) -> None:
        self._digest.update(data := text.encode())
        self._stream.write(data)


def _object(line: bytes) -> dict[str, Any]:
    try:
        value = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


class Reader:
    """Reads the header at once. The rows can be trusted only when `end` has returned."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        line = self._next_line(_MOST_HEADER_BYTES)
        header = _object(line)
        if header.get("format") != EXPORT_FORMAT or not isinstance(version := header.get("version"), int):
            raise InvalidInputError(
                "this is not a file from `comind-pg tenant export`, or is still compressed. "
                "For chats and documents, use `comind-pg import`"
            )
        if version > _VERSION:
            raise InvalidInputError(f"the export's format, version {version}, is newer than this comind-pg: upgrade it")
        try:
            self.header = Export.model_validate(header | {"rows": {}, "sha256": ""})
        except ValueError:
            raise InvalidInputError("the export is damaged: its header cannot be read") from None
        self._digest = hashlib.sha256(line)
        self._counts: Counter[str] = Counter()
        self._line = self._next_line()

    def _next_line(self, most_bytes: int = _MOST_LINE_BYTES) -> bytes:
        """Undoes a change of line ends to CRLF. JSON escapes its own, and the digest shows that nothing was lost."""
        line = self._stream.readline(most_bytes)
        return line[:-2] + b"\n" if line.endswith(b"\r\n") else line

    @property
    def rows_read(self) -> int:
        return self._counts.total()

    def batch(self) -> tuple[str, str] | None:
        """A table, and its next rows as a JSON array. None after the last row."""
        table, rows, size = b"", [], 0
        while size < _BATCH_BYTES and (match := _ROW.fullmatch(self._line)) and table in (b"", match[1]):
            table, size = match[1], size + len(self._line)
            rows.append(match[2])
            self._digest.update(self._line)
            self._line = self._next_line()
        if not rows:
            return None
        self._counts[table.decode()] += len(rows)
        try:
            return table.decode(), (b"[" + b",".join(rows) + b"]").decode()
        except UnicodeDecodeError:
            raise InvalidInputError("the export is damaged: it is not UTF-8") from None

    def end(self) -> Export:
        """Passes over any rows that are left, and checks the whole file."""
        while self.batch():
            pass
        closing = _object(self._line)
        if "sha256" not in closing:
            problem = f"line {self.rows_read + 2} is neither a whole row nor the closing line"
        elif closing.get("rows") != self._counts:
            problem = "it has other numbers of rows than its closing line gives"
        elif closing["sha256"] != self._digest.hexdigest():
            problem = "its digest is not the one in its closing line"
        elif self._stream.readline(1):
            problem = "something follows its closing line"
        else:
            return self.header.model_copy(update={"rows": dict(self._counts), "sha256": closing["sha256"]})
        raise InvalidInputError(f"the export is cut short or damaged: {problem}")
