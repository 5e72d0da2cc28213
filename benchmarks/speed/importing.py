"""The peak memory of a process that imports a file, and of one that imports a file ten times as large."""

import json
import re
import resource
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from benchmarks.phases import AFTER, client
from benchmarks.scratch import drop_database
from benchmarks.speed.corpus import messages
from benchmarks.speed.lab import TENANT, Lab
from benchmarks.speed.targets import Target
from benchmarks.tables import print_table
from comind_pg.importing import import_file
from comind_pg.testing import HashEmbedder


def _peak_megabytes() -> float:
    # On Linux, getrusage would give the parent's peak. On macOS it counts in bytes.
    if (status := Path("/proc/self/status")).exists():
        return int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1]) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def _import(url: str, home: str, file: Path, rows: int) -> tuple[float, float]:
    # An embedder with no weights and no cache, whose own memory could hide the importer's.
    with client(url, home, HashEmbedder(), AFTER) as db:
        connected = _peak_megabytes()
        import_file(db.tenant(TENANT), file)
        if (stored := db.tenant(TENANT).status().memories) < rows:
            raise RuntimeError(f"only {stored} of {rows} rows were stored")
        return connected, _peak_megabytes()


def measure(lab: Lab) -> Iterator[Target]:
    peaks, lines = [], []
    for rows in (lab.sizes.imported, 10 * lab.sizes.imported):
        file, url = Path(lab.home, f"chat-{rows}.jsonl"), lab.empty_database()
        with file.open("w", encoding="utf-8") as out:
            out.writelines(json.dumps(message, default=str) + "\n" for message in messages(rows))
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            connected, peak = process.submit(_import, url, lab.home, file, rows).result()
        drop_database(lab.url, url)
        peaks.append(peak)
        lines.append([f"{rows:,}", f"{file.stat().st_size / 1e6:.1f}", f"{connected:.0f}", f"{peak:.0f}"])
    print_table("Peak memory of an import", ["Rows", "File, MB", "Once connected, MB", "Peak, MB"], lines)
    yield Target("peak memory of an import ten times larger", "", peaks[1] / peaks[0], "at most", 1.2)
