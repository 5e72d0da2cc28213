"""What the embedded server tells the user. Stdout belongs to the host program."""

import sys
from pathlib import Path

from comind_pg.errors import DatabaseUnavailableError

_TAIL_LINES = 12


def announce(message: str) -> None:
    if sys.stderr is not None:
        print(message, file=sys.stderr, flush=True)


def unavailable(problem: str, output: str = "") -> DatabaseUnavailableError:
    """An error with the end of a program's output, and the way out that always exists."""
    cause = [f"  {line}" for line in output.strip().splitlines()[-_TAIL_LINES:]]
    way_out = "To use your own PostgreSQL with pgvector instead, set COMIND_DATABASE_URL."
    return DatabaseUnavailableError("\n".join([problem, *cause, way_out]))


def read_log(log: Path) -> str:
    return log.read_text(encoding="utf-8", errors="replace") if log.exists() else ""
