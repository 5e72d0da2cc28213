"""The data folder: made once, and checked before each start."""

import os
import shutil
import tempfile
from pathlib import Path

from comind_pg.store.embedded.account import hand_over, run_as_server, seen_from_inside
from comind_pg.store.embedded.binaries import MAJOR_VERSION
from comind_pg.store.embedded.layout import ADMINISTRATOR
from comind_pg.store.embedded.messages import unavailable

_SCRATCH_PREFIX = "initdb-"

# Written to postgresql.conf, so that ALTER SYSTEM can change them.
_SETTINGS = {
    "timezone": "UTC",
    "log_timezone": "UTC",
    "jit": "off",
    # The default would put the administrator's own tables in the schema of the same name, which is ours.
    "search_path": "public",
    "shared_buffers": "256MB",
    "log_checkpoints": "off",
    # Statements and error details can quote memories, which must not outlive their erasure in a log.
    "log_min_error_statement": "panic",
    "log_error_verbosity": "terse",
}

# Sorting and case come from the builtin provider, but the text-search parser still asks the C library
# what a letter is, and under "C" it takes curly quotes and dashes for letters. The first that exists wins.
_CHARACTER_LOCALES = ["C.UTF-8", "en_US.UTF-8", "C"]


def data_version(data: Path) -> str | None:
    """The PostgreSQL major that made the data, or None if there is no data."""
    try:
        return (data / "PG_VERSION").read_text(errors="replace").strip()
    except FileNotFoundError:
        return None


def require_usable_data(data: Path) -> None:
    version = data_version(data)
    if version is None and data.exists() and any(data.iterdir()):
        raise unavailable(f"{data} is not a PostgreSQL data folder. Restore it, or move it away.")
    if version not in (None, MAJOR_VERSION):
        raise unavailable(
            f"The data in {data} was made by PostgreSQL {version}, but this comind-pg runs PostgreSQL "
            f"{MAJOR_VERSION}. Dump it with the version that made it, and restore it under a new COMIND_HOME."
        )


def create_data(binaries: Path, data: Path) -> None:
    """Run initdb aside and rename the result, so that the data folder is either whole or absent."""
    for abandoned in data.parent.glob(f"{_SCRATCH_PREFIX}*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    scratch = Path(tempfile.mkdtemp(prefix=_SCRATCH_PREFIX, dir=data.parent))
    try:
        hand_over(scratch)
        _run_initdb(binaries, scratch)
        scratch.rename(data)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    _sync_folder(data.parent)


def _run_initdb(binaries: Path, folder: Path) -> None:
    command = [
        str(binaries / "initdb"),
        f"--pgdata={seen_from_inside(folder)}",
        f"--username={ADMINISTRATOR}",
        "--auth-local=trust",  # Only the owner can reach the socket.
        "--auth-host=reject",
        "--encoding=UTF8",
        "--locale=C",
        "--locale-provider=builtin",
        "--builtin-locale=C.UTF-8",
        *(f"--set={name}={value}" for name, value in _SETTINGS.items()),
    ]
    for locale in _CHARACTER_LOCALES:
        result = run_as_server([*command, f"--lc-ctype={locale}"], cwd=folder)
        if b"invalid locale name" not in result.stderr:
            break
    if result.returncode:
        raise unavailable(
            f"The embedded database could not be created in {folder.parent}.",
            result.stderr.decode(errors="replace"),
        )


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
