"""Find a file's text encoding, and open it as text."""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from comind_pg.errors import InvalidInputError

WINDOWS_1252 = "windows-1252"

_CHUNK_BYTES = 64 * 1024
# UTF-32 comes first, because its little-endian mark starts with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_BINARY_SIGNATURES = {
    b"PK\x03\x04": "a ZIP archive or an office document",
    b"\xd0\xcf\x11\xe0": "an office document",
    b"%PDF-": "a PDF",
    b"\x1f\x8b": "compressed with gzip",
}
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_HIGH_BYTE = re.compile(rb"[\x80-\xff]")
_HIGH_BYTE_WORD = re.compile(rb"[\xc0-\xff]{4,}")


def choose_encoding(path: Path, named: str | None) -> str:
    """An encoding in which the whole file decodes."""
    head = next(_chunks(path), b"")
    for signature, kind in _BINARY_SIGNATURES.items():
        if head.startswith(signature):
            raise InvalidInputError(f"the file is {kind}. Save or unpack it as CSV, JSON or text first.")

    declared = named or next((name for mark, name in _MARKS.items() if head.startswith(mark)), None)
    for encoding in [declared] if declared else _likely_encodings(path, head):
        if _first_bad_line(path, encoding) is None:
            return encoding
    expected = declared or "utf-8"
    raise InvalidInputError(
        f"line {_first_bad_line(path, expected)}: this is not {expected} text. "
        "Name the file's encoding with --encoding, such as cp1251 or shift_jis."
    )


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """The file's text without a byte-order mark, and with every kind of line end as a line feed."""
    with path.open(encoding=encoding) as stream:
        if stream.read(1) != "\ufeff":
            stream.seek(0)
        yield stream


def _likely_encodings(path: Path, head: bytes) -> Iterator[str]:
    if b"\x00" not in head:
        yield "utf-8"
        if _looks_western(path):
            yield WINDOWS_1252
        return
    # In UTF-16 every other byte of an alphabet is a control code. A stray NUL is not enough.
    if len(_CONTROL_BYTE.findall(head)) < 0.3 * len(head):
        yield "utf-8"
    yield "utf-16-le" if head[1::2].count(0) >= head[::2].count(0) else "utf-16-be"
    yield "utf-8"


def _looks_western(path: Path) -> bool:
    """Almost any bytes decode as Windows-1252, so rule out damaged UTF-8 and other alphabets."""
    high = foreign = 0
    for chunk in _chunks(path):
        high += len(_HIGH_BYTE.findall(chunk))
        foreign += len(_HIGH_BYTE.findall(chunk.decode("utf-8", "ignore").encode()))
        foreign += sum(map(len, _HIGH_BYTE_WORD.findall(chunk)))
    return foreign < 0.2 * high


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
