"""Open a file as text, in the encoding that the caller names or that chardet detects."""

import codecs
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import chardet

from comind_pg.errors import InvalidInputError
from comind_pg.importing.records import UnknownFormatError

_CHUNK_BYTES = 64 * 1024
_SAMPLE_CHUNKS = 4
# chardet's candidates, and what a report calls each. With more, it takes a lone "é" for Greek, Thai or Cyrillic.
_REPORTED_NAMES = {
    "ascii": "utf-8",
    "utf-8": "utf-8",
    "utf-8-sig": "utf-8",
    "utf-16": "utf-16-{order}",
    "utf-16-le": "utf-16-le",
    "utf-16-be": "utf-16-be",
    "utf-32": "utf-32-{order}",
    "cp1252": "windows-1252",
}
_NOT_TEXT = "If it is a PDF or an office document, save it as CSV, JSON or text first. A ZIP may be cut short."


def choose_encoding(path: Path, named: str | None) -> str:
    """An encoding in which the whole file decodes."""
    encoding = named or _detect(path)
    if line := _first_bad_line(path, encoding):
        raise UnknownFormatError(
            f"line {line}: this is not {encoding} text. Name the file's encoding with --encoding, such as cp1251 or "
            f"shift_jis. {_NOT_TEXT}"
        )
    return encoding


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """The file's text without a byte-order mark, and with every kind of line end as a line feed."""
    with path.open(encoding=encoding) as stream:
        if stream.read(1) != "\ufeff":
            stream.seek(0)
        yield stream


def _detect(path: Path) -> str:
    sample = _sample(path)
    detected = chardet.detect(sample, include_encodings=_REPORTED_NAMES, compat_names=False)
    # chardet calls text with a few control characters an octet stream, and gives it no encoding.
    if detected["encoding"] is None and detected["mime_type"] not in (None, "application/octet-stream", "text/plain"):
        raise UnknownFormatError(f"the file is {detected['mime_type']}, not text. {_NOT_TEXT}")
    byte_order = "le" if sample.startswith(codecs.BOM_LE) else "be"
    return _REPORTED_NAMES[detected["encoding"] or "utf-8"].format(order=byte_order)


def _sample(path: Path) -> bytes:
    """The file's start, and the next chunks that are not ASCII: the first accent may be megabytes in."""
    chunks = _chunks(path)
    start = next(chunks, b"")
    telling = (chunk for chunk in chunks if not chunk.isascii())
    return start + b"".join(itertools.islice(telling, _SAMPLE_CHUNKS - 1))


def _first_bad_line(path: Path, encoding: str) -> int | None:
    try:
        "".encode(encoding)
    except (LookupError, ValueError):
        raise InvalidInputError(f"--encoding {encoding!r} is not a known text encoding.") from None
    decoder = codecs.getincrementaldecoder(encoding)()
    line = 1
    try:
        for chunk in _chunks(path):
            line += decoder.decode(chunk).count("\n")
        decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        return line + error.object[: error.start].decode(encoding, "ignore").count("\n")
    except UnicodeError:
        return line
    return None


def _chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk
