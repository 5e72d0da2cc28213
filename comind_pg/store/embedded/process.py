"""The server's process: launching it, knowing that it lives, and ending it.

postmaster.pid is never trusted. The server's standard output is a locked file, so the kernel holds that
lock for exactly as long as the server or any of its children lives.
"""

import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from comind_pg.store.embedded.account import hand_over, run_as_server, seen_from_inside
from comind_pg.store.embedded.layout import PORT, Layout
from comind_pg.store.embedded.messages import read_log, unavailable

if sys.platform != "win32":
    import fcntl

_PATIENCE_SECONDS = 120  # Crash recovery and the last checkpoint can be slow.
_POLL_SECONDS = 0.02

# The shell exits at once, so the server is nobody's child to wait for. Its pid lands in the locked file.
_DETACH = ["/bin/sh", "-c", '"$@" & echo $!', "sh"]


class ServerProcess:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def holds_data(self) -> bool:
        """Whether the server, or a child that has outlived it, is still at work."""
        try:
            with self._layout.server_lock.open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except FileNotFoundError:
            return False
        except BlockingIOError:
            return True
        return False

    def pid(self) -> int | None:
        """The server's pid, only if that process really is this home's server."""
        if not self.holds_data():
            return None
        recorded = self._layout.server_lock.read_bytes().strip()
        if recorded.isdigit() and self._name_option().encode() in _arguments_of(int(recorded)):
            return int(recorded)
        return None

    def launch(self, binaries: Path) -> None:
        """Start the server in the background. No earlier one may hold the data."""
        layout = self._layout
        hand_over(layout.data)
        self._clear_leftovers()
        command = [
            str(binaries / "postgres"),
            f"-D{seen_from_inside(layout.data)}",
            self._name_option(),
            "--listen_addresses=",
            f"--port={PORT}",
            # Relative to the data folder, so the length of the home's path does not matter.
            f"--unix_socket_directories={layout.socket_folder.name}",
            "--unix_socket_permissions=0700",
        ]
        with layout.server_lock.open("wb") as lock, layout.log.open("ab") as log:
            fcntl.flock(lock, fcntl.LOCK_EX)
            run_as_server([*_DETACH, *command], cwd=layout.data, stdout=lock, stderr=log)

    def stop(self) -> bool:
        """Shut down cleanly, ending open sessions. Returns whether a server was running."""
        pid = self.pid()
        if pid is not None:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGINT)
        self.wait_until(lambda: not self.holds_data(), "its processes to end")
        return pid is not None

    def wait_until(self, done: Callable[[], bool], awaited: str) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not done():
            if time.monotonic() > deadline:
                raise unavailable(
                    f"The embedded database in {self._layout.data} waited {_PATIENCE_SECONDS} seconds "
                    f"for {awaited}. Try again later.",
                    read_log(self._layout.log),
                )
            time.sleep(_POLL_SECONDS)

    def _name_option(self) -> str:
        return f"--cluster_name=comind-pg-{self._layout.server_lock.stat().st_ino}"

    def _clear_leftovers(self) -> None:
        layout = self._layout
        layout.server_lock.touch()
        (layout.data / "postmaster.pid").unlink(missing_ok=True)
        shutil.rmtree(layout.socket_folder, ignore_errors=True)
        layout.socket_folder.mkdir(mode=0o700)
        hand_over(layout.socket_folder)
        with suppress(FileNotFoundError):
            layout.log.replace(layout.log.with_suffix(".previous.log"))


def _arguments_of(pid: int) -> list[bytes]:
    if sys.platform == "linux":
        try:
            return Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")
        except OSError:
            return []
    else:
        listing = subprocess.run(["/bin/ps", "-wwo", "args=", "-p", str(pid)], capture_output=True)
        return listing.stdout.split()
