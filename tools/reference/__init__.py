"""The files that `make reference` writes: three pages of the manual, and a snapshot of every public name."""

from pathlib import Path
from typing import Any

import psycopg

from tools.freeze_schema import ROOT
from tools.reference import command, python, sql

SNAPSHOT = ROOT / "tests" / "public_surface.txt"


def files(connection: psycopg.Connection[Any]) -> dict[Path, str]:
    surface = [*python.surface(), *sql.surface(connection), *command.surface()]
    return {
        SNAPSHOT: "".join(f"{line}\n" for line in surface),
        ROOT / "docs" / "python.md": python.page(),
        ROOT / "docs" / "sql.md": sql.page(connection),
        ROOT / "docs" / "command.md": command.page(),
    }
