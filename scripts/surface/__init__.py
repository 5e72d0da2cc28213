"""The public surface: all that a user's program may rely on, in a form that two releases can be compared in."""

from typing import Any

import psycopg

from scripts.surface import command, http, packaging, python, sql
from scripts.surface.contract import Surface


def current_surface(connection: psycopg.Connection[Any]) -> Surface:
    parts = [python.contracts(), sql.contracts(connection), command.contracts()]
    parts += [http.contracts(), packaging.contracts()]
    return {name: contract for part in parts for name, contract in part}
