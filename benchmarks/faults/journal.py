"""What each process meant to do and what it was told, in files that outlive it.

Every text that is stored holds a mark: one word that names its tenant, and that no other intent uses.
"""

import json
import os
import re
import time
from pathlib import Path
from typing import Any

Event = dict[str, Any]

MARK = re.compile(r"mk\d+x[\dx]+z")


def new_mark(tenant: int, *numbers: int) -> str:
    return f"mk{'x'.join(map(str, (tenant, *numbers)))}z"


def tenant_of(mark: str) -> str:
    return f"tenant-{mark[2:].partition('x')[0]}"


def of_kind(events: list[Event], kind: str) -> list[Event]:
    return [event for event in events if event["event"] == kind]


class Journal:
    """Each line is one write to the kernel, so it survives the death of the process, though not of the machine."""

    def __init__(self, folder: Path, process: str) -> None:
        self.folder, self.process = folder, process
        self._file = os.open(folder / f"{process}.jsonl", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)

    def write(self, event: str, /, **fields: object) -> Event:
        line = {"event": event, "process": self.process, "at": time.monotonic(), **fields}
        os.write(self._file, json.dumps(line).encode() + b"\n")
        return line


class Reader:
    def __init__(self, folder: Path, processes: str = "*") -> None:
        self._folder, self._pattern = folder, f"{processes}.jsonl"
        self._offsets: dict[Path, int] = {}
        self._events: list[Event] = []

    def events(self) -> list[Event]:
        """All so far, in order of time. A line that is cut short waits for its end."""
        for path in self._folder.glob(self._pattern):
            with path.open("rb") as file:
                offset = file.seek(self._offsets.get(path, 0))
                text = file.read()
            whole = text[: text.rfind(b"\n") + 1]
            self._offsets[path] = offset + len(whole)
            self._events += map(json.loads, whole.splitlines())
        self._events.sort(key=lambda event: event["at"])
        return self._events
