"""PostgreSQL and pgvector from conda-forge, cached once per user."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from filelock import FileLock
from rich.console import Console
from rich.progress import Progress

from comind_pg.settings import binaries_cache
from comind_pg.store.embedded.account import is_root, run_as_server
from comind_pg.store.embedded.messages import announce, read_log, unavailable

MAJOR_VERSION = "18"
_SCRATCH_PREFIX = ".installing-"


def installation_folder(major: str = MAJOR_VERSION) -> Path:
    return binaries_cache() / f"postgresql-{major}-pgvector-0.8"


def installed_binaries(major: str = MAJOR_VERSION) -> Path:
    """The folder of PostgreSQL's programs, installed first if need be."""
    prefix = installation_folder(major)
    server = prefix / "bin" / "postgres"
    if not server.exists():
        _make_reachable_folder(prefix.parent)
        _require_reachable(prefix.parent)
        with FileLock(prefix.parent / "install.lock", mode=0o600):
            if not server.exists():
                _install(prefix, major)
    return server.parent


def _make_reachable_folder(folder: Path) -> None:
    for path in [*reversed(folder.parents), folder]:
        if not path.exists():
            path.mkdir(exist_ok=True)
            if is_root():
                path.chmod(0o755)  # Whatever the umask.


def _require_reachable(cache: Path) -> None:
    if is_root() and run_as_server(["test", "-x", cache], cwd=Path("/")).returncode:
        raise unavailable(
            f"PostgreSQL runs as 'nobody' in place of root, and that user cannot enter {cache}. "
            "Unset COMIND_CACHE, or set it to a folder that every user can reach."
        )


def _install(prefix: Path, major: str) -> None:
    """Build the prefix aside and rename it, so that it is either whole or absent."""
    for abandoned in prefix.parent.glob(f"{_SCRATCH_PREFIX}*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=_SCRATCH_PREFIX, dir=prefix.parent, ignore_cleanup_errors=True) as scratch:
        built, log = Path(scratch, "prefix"), Path(scratch, "log")
        script = Path(__file__).with_name("download.py")
        with (
            log.open("wb") as errors,
            subprocess.Popen(
                [sys.executable, "-P", script, scratch, built, prefix, "pgvector >=0.8", f"postgresql {major}.*"],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=errors,
                umask=0o022,
            ) as child,
        ):
            try:
                _show_progress(child.stdout or (), major)
            except BaseException:
                child.kill()
                raise
        if child.returncode:
            raise unavailable(
                "PostgreSQL could not be installed from conda-forge. Check the network and try again, "
                "or set COMIND_CONDA_CHANNEL to the URL of a mirror.",
                read_log(log),
            )
        shutil.rmtree(prefix, ignore_errors=True)
        built.rename(prefix)


def _show_progress(shares_done: Iterable[bytes], major: str) -> None:
    title = f"Installing PostgreSQL {major} and pgvector (once)"
    console = Console(stderr=True)
    if not console.is_terminal:
        announce(f"{title}...")
        for _ in shares_done:
            pass
        return
    with Progress(console=console, redirect_stdout=False, redirect_stderr=False) as progress:
        task = progress.add_task(title, total=None)
        for share in shares_done:
            progress.update(task, total=1, completed=float(share))
