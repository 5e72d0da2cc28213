"""Where comind-pg keeps its files, when no argument says."""

import os
from pathlib import Path

import platformdirs


def default_home() -> Path:
    """The folder for the embedded data and the audit key."""
    return platformdirs.user_data_path("comind-pg", appauthor=False)


def binaries_cache() -> Path:
    """The folder for the embedded server's programs."""
    if chosen := os.environ.get("COMIND_CACHE"):
        return Path(chosen).expanduser().resolve()
    # Root's own cache is closed to the user that runs the server.
    is_root = os.name == "posix" and os.geteuid() == 0
    return Path("/var/cache/comind-pg") if is_root else platformdirs.user_cache_path("comind-pg")
