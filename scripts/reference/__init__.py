"""The files that `make reference` writes: three pages of the manual."""

from pathlib import Path
from typing import Any

import psycopg

from scripts import ROOT
from scripts.reference import command, python, sql


def files(connection: psycopg.Connection[Any]) -> dict[Path, str]:
    return {
        ROOT / "docs" / "reference" / "python.md": python.page(),
        ROOT / "docs" / "reference" / "sql.md": sql.page(connection),
        ROOT / "docs" / "reference" / "command.md": command.page(),
    }
