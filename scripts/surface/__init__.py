"""The public surface: all that a user's program may rely on, in a form that two releases can be compared in."""

from typing import Any

import psycopg

from scripts.surface import command, packaging, python, sql
from scripts.surface.contract import Surface


def current_surface(connection: psycopg.Connection[Any]) -> Surface:
    return dict([*python.contracts(), *sql.contracts(connection), *command.contracts(), *packaging.contracts()])
