"""The file that one context is exported to: a JSON object with a list for each section, written piece by piece."""

import io
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import IO, Any, cast

from comind_pg.client.export_file import File, opened
from comind_pg.types.transfer import ContextExport

_SECTIONS = ("identities", "goals", "memories", "anchors", "traces", "branches", "rejections")


@contextmanager
def opened_for_text(file: File | IO[str]) -> Iterator[Callable[[str], object]]:
    # The wrappers of tempfile are no TextIOBase.
    if isinstance(file, io.TextIOBase) or hasattr(file, "encoding"):
        text_file = cast(IO[str], file)
        yield text_file.write
        text_file.flush()
        return
    with opened(cast(File, file), for_writing=True) as stream:
        yield lambda text: stream.write(text.encode())
        stream.flush()


class ContextWriter:
    """Items must come section by section. A section with none is written as an empty list."""

    def __init__(self, write: Callable[[str], object], *, tenant: str, context: str) -> None:
        self._write = write
        self._header = {"tenant": tenant, "context": context, "exported_at": datetime.now(UTC).isoformat()}
        self._counts: dict[str, int] = {}

    def begin(self) -> None:
        header = {"format": "comind-pg context", "version": 1, **self._header}
        self._write(json.dumps(header, ensure_ascii=False, indent=2).removesuffix("\n}"))

    def add(self, rows: Sequence[dict[str, Any]]) -> None:
        for row in rows:
            if row["section"] in self._counts:
                self._write(",")
            else:
                self._open(row["section"])
            self._counts[row["section"]] += 1
            item = "\n" + json.dumps(row["item"], ensure_ascii=False, indent=2, sort_keys=True)
            self._write(item.replace("\n", "\n    "))

    def end(self) -> ContextExport:
        for section in _SECTIONS:
            if section not in self._counts:
                self._open(section)
        self._write("\n  ]\n}\n")
        return ContextExport.model_validate(self._header | {"items": self._counts})

    def _open(self, section: str) -> None:
        if self._counts:
            self._write("\n  ]")
        self._write(f',\n  "{section}": [')
        self._counts[section] = 0
