"""A script: install conda packages, printing the share that is done, one number a line.

It has a process of its own because rattler's threads can crash the interpreter as it exits.
Arguments: a scratch folder, the folder to fill, the path that folder will have, then package specs.
"""

import asyncio
import os
import sys
from pathlib import Path

from rattler import Client, Gateway, RepoDataRecord, VirtualPackage, install, solve
from rattler.install import InstallerReporter


class _Reporter(InstallerReporter):
    def __init__(self, records: list[RepoDataRecord]) -> None:
        self._total_bytes = sum(record.size or 0 for record in records) or 1
        self._received: dict[int, int] = {}

    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        return operation

    def on_download_start(self, cache_entry: int) -> int:
        return cache_entry

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self._received[download_idx] = progress
        # One write a line, as calls come from several threads.
        os.write(sys.stdout.fileno(), b"%.3f\n" % (sum(self._received.values()) / self._total_bytes))


async def _download(scratch: str, target: str, final_path: str, *specs: str) -> None:
    client = Client.default_client()
    records = await solve(
        [os.environ.get("COMIND_CONDA_CHANNEL") or "conda-forge"],
        specs,
        gateway=Gateway(cache_dir=Path(scratch, "index"), client=client),
        virtual_packages=VirtualPackage.detect(),
    )
    await install(
        records,
        target,
        alternative_target_prefix=final_path,
        cache_dir=Path(scratch, "packages"),
        client=client,
        reporter=_Reporter(records),  # type: ignore[abstract]  # The other callbacks default to no-ops.
    )


if __name__ == "__main__":
    try:
        asyncio.run(_download(*sys.argv[1:]))
    except BaseException as error:
        print(f"{type(error).__name__}: {error}", file=sys.stderr, flush=True)
        os._exit(1)
    os._exit(0)
