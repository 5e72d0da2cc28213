"""The record of released revisions, with the checksums that freeze their files."""

import hashlib
import json
from pathlib import Path

from scripts import ROOT

RELEASED = "alembic/released.json"


def released(root: Path = ROOT) -> dict[str, dict[str, str]]:
    record: dict[str, dict[str, str]] = json.loads((root / RELEASED).read_text(encoding="utf-8"))
    return record


def add_release(number: str, files: list[Path], root: Path = ROOT) -> None:
    record = released(root)
    record[number] = {path.relative_to(root).as_posix(): checksum(path) for path in files}
    (root / RELEASED).write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")


def altered(root: Path = ROOT) -> list[str]:
    """The files of released revisions that have changed or gone."""
    return [
        name
        for files in released(root).values()
        for name, recorded in files.items()
        if not (root / name).is_file() or checksum(root / name) != recorded
    ]


def checksum(path: Path) -> str:
    """Text is read as text, so that a checkout's line endings do not count."""
    data = path.read_bytes() if path.suffix == ".gz" else path.read_text(encoding="utf-8").encode()
    return hashlib.sha256(data).hexdigest()
